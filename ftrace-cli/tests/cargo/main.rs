//! `cargo ftrace`, on a project that knows nothing of tracing. `.ci/steps/whole-program` runs the
//! tests that need the tracer built.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod building;
mod project;
mod running;

const TREE: &str = "\
app::root() {
  app::branch() {
    helper::leaf();
    helper::leaf();
  }
  helper::leaf();
}
";
