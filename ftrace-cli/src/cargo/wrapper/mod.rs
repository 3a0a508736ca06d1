//! This program as Cargo's wrapper of `rustc`.

mod check;
mod invocation;
mod program;
mod sdk;
mod tracer_crate;
mod uses;

use std::ffi::OsString;
use std::io::Write;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::process::hand_over;
use crate::settings::{STAMP, Settings};
use crate::tracer;
use invocation::Invocation;
use tracer_crate::TracerCrate;
use uses::Uses;

/// The crates whose functions are never traced.
const OWN_CRATES: [&str; 4] = ["ftrace_sdk", "ftrace_http", "ftrace_ring", "ftrace_format"];
/// In a debug build, crates borrow instances of generic functions from one another. The program must
/// not borrow the tracer's, which cannot be traced.
const OWN_GENERICS: &str = "-Zshare-generics=no";

/// One run of the compiler for a traced build.
struct Unit<'a> {
    settings: &'a Settings,
    rustc: &'a Invocation,
    target: &'a str,
}

pub fn run(settings: &Settings, words: &[OsString]) -> Result<ExitCode> {
    let words = settings.wrapper.iter().chain(words).cloned().collect();
    let rustc = Invocation::new(words).context("a wrapper's first argument is the compiler")?;
    // A build script may try out the compiler, and must not find unstable features in it.
    let is_for_script = env::var_os("CARGO_CFG_TARGET_ARCH").is_some();
    if is_for_script || rustc.serves_the_build() {
        return hand_over(rustc.command());
    }
    let (named, out_dir) = (rustc.value("--target"), rustc.out_dir());
    // Tests make builds of their own in `CARGO_TARGET_TMPDIR`, which is `tmp` or `TARGET/tmp`.
    let is_traced = !out_dir.starts_with(&settings.tracer)
        && out_dir
            .strip_prefix(&settings.output)
            .is_ok_and(|inside| inside.iter().take(2).all(|part| part != "tmp"));
    match (named, named.or(settings.default_target.as_deref())) {
        (Some(target), _) if out_dir.starts_with(&settings.tracer) => {
            Unit { settings, rustc: &rustc, target }.compile_for_tracer()
        }
        (_, Some(target)) if is_traced => Unit { settings, rustc: &rustc, target }.compile(),
        // Cargo's questions to the compiler, crates for the host, and builds that a test starts.
        _ => hand_over(rustc.command()),
    }
}

impl Unit<'_> {
    /// The command that was asked for, with unstable flags allowed.
    fn command(&self) -> Command {
        let mut command = self.rustc.command();
        command.env("RUSTC_BOOTSTRAP", "1");
        command
    }

    /// A crate of the bundled tracer.
    fn compile_for_tracer(&self) -> Result<ExitCode> {
        let mut command = self.command();
        // The metadata keeps it apart from the program's own copy of the crate. LTO needs the bitcode.
        command.args([OWN_GENERICS, "-Cmetadata=ftrace", "-Cembed-bitcode=yes", "-Awarnings"]);
        if self.rustc.name() == "ftrace_sdk" {
            command.args(sdk::PATCHABLE_ENTRIES);
        }
        if OWN_CRATES.contains(&self.rustc.name()) {
            TracerCrate::save(self)?;
        }
        hand_over(command)
    }

    /// A crate of the program.
    fn compile(&self) -> Result<ExitCode> {
        let (rustc, mut command) = (self.rustc, self.command());
        let uses = Uses::of(rustc)?;
        if uses.sdk.is_some() || rustc.makes_program() {
            // The SDK and what starts it depend on crates of the bundled tracer.
            command.args(TracerCrate::load(self, "ftrace_http")?.search_options());
        }
        if tracer::has_legacy_symbols(&self.settings.tracer)
            && rustc.codegen("symbol-mangling-version").is_none()
            && env::var_os("RUSTC_BOOTSTRAP").is_none()
        {
            command.args(["-Zunstable-options", "-Csymbol-mangling-version=legacy"]);
        }
        if OWN_CRATES.contains(&rustc.name()) {
            command.arg(OWN_GENERICS);
            if rustc.makes_program() {
                return hand_over(command);
            }
        } else {
            // Merged functions would be traced under one another's names.
            command.args(["-Zpatchable-function-entry=5", "-Zmerge-functions=disabled"]);
        }
        if rustc.codegen("strip") == Some("symbols") {
            command.arg("-Cstrip=debuginfo");
        }
        if rustc.makes_program() {
            return program::compile(self, command, &uses);
        }

        // Before compiling, since Cargo starts on the crates that use this one before it is done.
        uses.save(rustc)?;
        if rustc.name() == "ftrace_sdk" {
            return sdk::compile(self, command);
        }
        let is_for_c = rustc.makes("cdylib") || rustc.makes("staticlib");
        if is_for_c && uses.sdk.is_none() && env::var_os("CARGO_PRIMARY_PACKAGE").is_some() {
            say!(
                "warning: the tracer is linked only into programs. For the library {} to be traced \
                 where C loads it, it must call ftrace_sdk::init() itself",
                rustc.name()
            );
        }
        hand_over(command)
    }

    /// The compiler, set to make a library that Cargo knows nothing of.
    fn extra_library(&self, name: &str) -> Command {
        let mut command = self.rustc.compiler();
        command.env("RUSTC_BOOTSTRAP", "1").args(["--crate-name", name, "--target", self.target]);
        command.args(["--crate-type=rlib", "--edition=2024", "--cap-lints=allow"]);
        command.args([OWN_GENERICS, "-Cmetadata=ftrace-extra", "-Cdebug-assertions=no"]);
        command.args(self.rustc.values("-L").flat_map(|path| ["-L", path]));
        command
    }

    /// Has Cargo compile this crate again when the bundled tracer changes.
    fn depend_on_tracer(&self) -> Result<()> {
        let path = self.rustc.output("", "d");
        let line = format!("\n# env-dep:{STAMP}={}\n", self.settings.stamp);
        let written = fs::OpenOptions::new().append(true).open(&path);
        written
            .and_then(|mut file| file.write_all(line.as_bytes()))
            .with_context(|| format!("cannot add to {}", path.display()))
    }
}
