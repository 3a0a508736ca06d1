//! How `cargo ftrace` builds, and what it says when it cannot.

use crate::TREE;
use crate::project::{Project, refusal, succeed, text};

#[test]
fn help_and_mistakes_need_no_build() {
    let project = Project::new();
    for line in ["ftrace --help", "ftrace help", "ftrace run --release -h"] {
        assert!(
            text(&succeed(&mut project.cargo(line)).stdout).contains("FTRACE_LISTEN"),
            "{line}"
        );
    }
    for (line, expected) in [
        ("ftrace", "Usage: cargo ftrace <COMMAND>"),
        ("ftrace tset", "'test'"),
        ("ftrace build --target wasm32-wasip1", "programs for wasm32-wasip1 cannot be traced"),
        ("ftrace run --config build.target='aarch64-apple-darwin'", "needs Linux on x86-64"),
        ("ftrace build --manifest-path nowhere/Cargo.toml", "does not exist"),
    ] {
        let said = refusal(&mut project.cargo(line));
        assert!(said.contains(expected), "{line}: {said}");
    }
}

#[test]
#[ignore = "builds the tracer"]
fn the_users_flags_wrapper_and_directory_are_kept() {
    let project = Project::new();
    project.script("tools/wrapper", "echo \"$RUSTC_BOOTSTRAP $*\" >> \"$0.log\"; exec \"$@\"");
    project.write(
        ".cargo/config.toml",
        "[build]\nrustc-wrapper = 'tools/wrapper'\nrustflags = ['--cfg', 'flagged']\n\
         target-dir = 'out'\ntarget = 'x86_64-unknown-linux-gnu'\n",
    );
    let mut run = project.ftrace("run flags");
    let printed = succeed(run.current_dir(project.root.join("src"))).stdout;
    assert_eq!(text(&printed), "true Err(NotPresent)\n");
    assert!(project.root.join("out/ftrace/x86_64-unknown-linux-gnu/debug/app").exists());
    let log = project.read("tools/wrapper.log");
    for (name, is_traced) in [("app", true), ("helper", true), ("macros", false), ("build_", false)]
    {
        let line = log.lines().find(|line| line.contains(&format!("--crate-name {name}"))).unwrap();
        assert_eq!([line.starts_with('1'), line.contains("patchable")], [is_traced; 2], "{line}");
    }

    let again = succeed(&mut project.ftrace("build --bin app"));
    assert!(!text(&again.stderr).contains("Compiling"), "{}", text(&again.stderr));
}

#[test]
#[ignore = "builds the tracer"]
fn a_program_that_cannot_be_traced_fails_with_the_cause() {
    let project = Project::new();
    project.write(
        "drop.ld",
        "SECTIONS { /DISCARD/ : { *(__patchable_function_entries) } } INSERT AFTER .text;",
    );
    let script = format!("-Wl,-T,{}", project.root.join("drop.ld").display());
    for (flag, expected) in [("-s", "it is stripped"), (&script, "has dropped its table")] {
        // For the program alone, so that its dependencies are built once.
        project.write(
            "build.rs",
            &format!("fn main() {{ println!(\"cargo::rustc-link-arg={flag}\") }}"),
        );
        let said = refusal(&mut project.ftrace("run"));
        assert!(said.contains("app cannot be traced") && said.contains(expected), "{said}");
    }
    project.write("build.rs", "fn main() { println!(\"cargo::rustc-link-arg=-fuse-ld=bfd\") }");
    assert_eq!(project.graph(&mut project.ftrace("run tree"), "app::root"), TREE);

    project.write("src/main.rs", "fn main() { let _: u8 = \"\"; }");
    assert!(refusal(&mut project.ftrace("run")).contains("error[E0308]: mismatched types"));
}

#[test]
#[ignore = "builds the tracer"]
fn code_that_the_endpoints_crates_would_break_is_built_without_them() {
    let project = Project::new();
    let said = text(&succeed(&mut project.ftrace("build --bin ambiguous")).stderr);
    assert!(said.contains("has no endpoint") && said.contains("ambiguous.rs:4"), "{said}");
    let mut run = project.ftrace("run --bin ambiguous");
    assert_eq!(project.graph(&mut run, "helper::leaf"), "helper::leaf();\n");
}

#[test]
#[ignore = "builds the tracer"]
fn an_sdk_of_another_release_is_refused() {
    let project = Project::new();
    project.write("old/Cargo.toml", "[package]\nname = 'ftrace-sdk'\nedition = '2021'\n");
    project.write("old/src/lib.rs", "");
    let manifest = project.read("helper/Cargo.toml");
    project
        .write("helper/Cargo.toml", &(manifest + "[dependencies]\nftrace-sdk.path = '../old'\n"));
    let said = refusal(&mut project.ftrace("build -p helper"));
    assert!(said.contains("cargo update ftrace-sdk"), "{said}");
}
