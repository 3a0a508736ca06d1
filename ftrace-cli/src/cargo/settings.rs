//! What the command tells the wrapper, through Cargo's environment.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

const OUTPUT: &str = "CARGO_FTRACE_OUTPUT";
const TRACER: &str = "CARGO_FTRACE_TRACER";
const WRAPPER: &str = "CARGO_FTRACE_WRAPPER";
const DEFAULT_TARGET: &str = "CARGO_FTRACE_DEFAULT_TARGET";
/// Cargo links a program again when this variable changes.
pub const STAMP: &str = "CARGO_FTRACE_STAMP";

pub struct Settings {
    /// The target directory of the traced build.
    pub output: PathBuf,
    /// The directory in which the tracer is built.
    pub tracer: PathBuf,
    /// The user's own wrapper of `rustc`, such as sccache.
    pub wrapper: Option<OsString>,
    /// The host, unless a target was named. Then what is compiled for the host only serves the build.
    pub default_target: Option<String>,
    /// Stands for the tracer's source.
    pub stamp: String,
}

impl Settings {
    /// `None` unless this process descends from the command.
    pub fn from_environment() -> Option<Self> {
        Some(Self {
            output: env::var_os(OUTPUT)?.into(),
            tracer: env::var_os(TRACER)?.into(),
            wrapper: env::var_os(WRAPPER).filter(|wrapper| !wrapper.is_empty()),
            default_target: env::var(DEFAULT_TARGET).ok().filter(|target| !target.is_empty()),
            stamp: env::var(STAMP).ok()?,
        })
    }

    /// Makes `cargo` run this program as its wrapper, with these settings.
    pub fn apply(&self, cargo: &mut Command) -> std::io::Result<()> {
        cargo
            .env("RUSTC_WRAPPER", env::current_exe()?)
            .env(OUTPUT, &self.output)
            .env(TRACER, &self.tracer)
            .env(WRAPPER, self.wrapper.as_deref().unwrap_or_default())
            .env(DEFAULT_TARGET, self.default_target.as_deref().unwrap_or_default())
            .env(STAMP, &self.stamp);
        Ok(())
    }
}
