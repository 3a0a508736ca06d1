//! Whether a crate depends on the SDK or the endpoint, however indirectly.
//!
//! The compiler is told only of direct dependencies. So each library that depends on the SDK gets a
//! note beside its file, which the crates that use it read.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::invocation::Invocation;

const NOTE: &str = "ftrace";

#[derive(Default)]
pub struct Uses {
    /// The library of the program's own `ftrace-sdk`.
    pub sdk: Option<PathBuf>,
    pub has_endpoint: bool,
}

impl Uses {
    /// A crate counts as using itself.
    pub fn of(rustc: &Invocation) -> Result<Self> {
        let mut uses = Self {
            sdk: (rustc.name() == "ftrace_sdk" && !rustc.makes_program())
                .then(|| rustc.output("lib", "rlib")),
            has_endpoint: rustc.name() == "ftrace_http",
        };
        for (_, file) in rustc.externs() {
            let Ok(note) = fs::read(Path::new(file).with_extension(NOTE)) else { continue };
            let (sdk, has_endpoint): (PathBuf, bool) = serde_json::from_slice(&note)?;
            if *uses.sdk.get_or_insert_with(|| sdk.clone()) != sdk {
                bail!(
                    "{} depends on two copies of ftrace-sdk, and a program can have only one tracer; \
                     `cargo tree --duplicates` shows where they come from",
                    rustc.name()
                );
            }
            uses.has_endpoint |= has_endpoint;
        }
        Ok(uses)
    }

    /// Writes the note of the library that `rustc` makes, or removes that of an earlier build.
    pub fn save(&self, rustc: &Invocation) -> Result<()> {
        let path = rustc.output("lib", NOTE);
        match &self.sdk {
            Some(sdk) => Ok(fs::write(path, serde_json::to_vec(&(sdk, self.has_endpoint))?)?),
            None => remove(&path),
        }
    }
}

/// Removes a file, if it exists.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}
