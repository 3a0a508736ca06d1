//! The tracer that is linked into programs: the SDK, the endpoint and their dependencies.
//!
//! Only the compiler that made a Rust library can link it, so the command carries their source. It
//! builds them in the user's cache, once for each compiler and target, and apart from the program's
//! dependencies, flags and profile.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::arguments::Arguments;
use crate::process::{cannot_run, cargo, output};
use crate::project::Project;
use crate::settings::Settings;

/// A Cargo project, as `build.rs` has packed it.
static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/tracer.rs"));
const START: &str = include_str!("start.rs");

/// This file exists if the compiler uses the legacy scheme for symbols when left to itself.
const LEGACY_SYMBOLS: &str = "legacy-symbols";

fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Changes when the tracer's source does.
pub fn stamp() -> String {
    digest((FILES, START))
}

pub fn directory(project: &Project) -> PathBuf {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let cache = named.or_else(|| Some(env::home_dir()?.join(".cache"))).map(|it| it.join("ftrace"));
    let usable = cache.and_then(|it| fs::create_dir_all(&it).and_then(|()| it.canonicalize()).ok());
    let name =
        format!("tracer-{}-{}", env!("CARGO_PKG_VERSION"), digest(&project.compiler_version));
    usable.as_ref().unwrap_or(&project.output).join(name)
}

/// The source of the crate that starts the tracer.
pub fn start_source(tracer: &Path) -> PathBuf {
    tracer.join("source/start.rs")
}

pub fn has_legacy_symbols(tracer: &Path) -> bool {
    tracer.join(LEGACY_SYMBOLS).exists()
}

/// Options that make Cargo write all its files to `directory`, whatever its configuration says.
pub fn directory_options(directory: &Path) -> [OsString; 4] {
    let quoted = serde_json::Value::from(directory.to_string_lossy());
    let build_directory = format!("build.build-dir={quoted}");
    ["--target-dir".into(), directory.into(), "--config".into(), build_directory.into()]
}

/// Builds the tracer for the project's targets, unless it is built.
pub fn build(project: &Project, settings: &Settings, arguments: &Arguments) -> Result<()> {
    let directory = &settings.tracer;
    let is_current = |name: &str| {
        fs::read_to_string(directory.join(name)).is_ok_and(|stamp| stamp == settings.stamp)
    };
    for target in &project.targets {
        let built = format!("{target}.stamp");
        if is_current(&built) && is_current("source/stamp") {
            continue;
        }
        if !arguments.is_quiet {
            say!("building the tracer, once for each compiler, in {}", directory.display());
        }
        if !is_current("source/stamp") {
            unpack(directory, &settings.stamp, || is_current("source/stamp"))
                .with_context(|| format!("cannot write to {}", directory.display()))?;
        }
        note_symbol_scheme(project, directory)?;

        let mut cargo = cargo();
        cargo.current_dir(directory.join("source")).env("RUSTC", &project.compiler);
        cargo.args(["build", "--profile=tracer", "--target", target]);
        cargo.args(directory_options(&directory.join("target")));
        cargo.args(arguments.is_offline.then_some("--offline"));
        cargo.args(arguments.is_quiet.then_some("--quiet"));
        cargo.env("CARGO_ENCODED_RUSTFLAGS", "").env("RUSTC_WORKSPACE_WRAPPER", "");
        settings.apply(&mut cargo)?;
        let status = cargo.status().with_context(|| cannot_run(&cargo))?;
        ensure!(
            status.success(),
            "cannot build the tracer for {target}. It needs Rust {} or later and, the first time, \
             its dependencies from the registry",
            env!("CARGO_PKG_RUST_VERSION")
        );
        fs::write(directory.join(built), &settings.stamp)?;
    }
    Ok(())
}

/// Replaces the source as a whole, since another run of the command may be doing the same.
fn unpack(directory: &Path, stamp: &str, is_done: impl Fn() -> bool) -> std::io::Result<()> {
    fs::create_dir_all(directory)?;
    let draft = tempfile::tempdir_in(directory)?;
    let (new, source) = (draft.path().join("new"), directory.join("source"));
    for (name, bytes) in
        FILES.iter().chain(&[("start.rs", START.as_bytes()), ("stamp", stamp.as_bytes())])
    {
        let path = new.join(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        // A file that is the same keeps its time, so Cargo builds only the crates that have changed.
        let old = source.join(name);
        if !(fs::read(&old).is_ok_and(|old| old == *bytes) && fs::hard_link(&old, &path).is_ok()) {
            fs::write(path, bytes)?;
        }
    }
    if !is_done() {
        // The first time, there is nothing to move away.
        let _ = fs::rename(&source, draft.path().join("old"));
    }
    fs::rename(new, source).or_else(|error| if is_done() { Ok(()) } else { Err(error) })
}

/// `RUSTC_BOOTSTRAP` can change the compiler's default scheme, and with it the text of backtraces.
fn note_symbol_scheme(project: &Project, directory: &Path) -> Result<()> {
    let sample = tempfile::tempdir_in(directory)?;
    let source = sample.path().join("sample.rs");
    fs::write(&source, "pub static SAMPLE: u8 = 0;")?;
    let mut rustc = Command::new(&project.compiler);
    rustc.arg(source).args(["--crate-type=lib", "--emit=llvm-ir", "-o", "-"]);
    if output(rustc.env_remove("RUSTC_BOOTSTRAP").current_dir(sample.path()))?
        .contains("_ZN6sample")
    {
        fs::write(directory.join(LEGACY_SYMBOLS), "")?;
    }
    Ok(())
}
