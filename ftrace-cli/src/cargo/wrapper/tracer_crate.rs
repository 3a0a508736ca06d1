//! Where a crate of the bundled tracer is, and what it was compiled from.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Unit;

pub struct TracerCrate {
    pub library: PathBuf,
    pub source: PathBuf,
    /// The name and the file of each dependency.
    pub externs: Vec<(String, String)>,
    search_paths: Vec<String>,
}

fn path(unit: &Unit<'_>, name: &str) -> PathBuf {
    unit.settings.tracer.join(format!("target/{}/{name}.json", unit.target))
}

impl TracerCrate {
    /// Notes the crate that `unit` compiles.
    pub fn save(unit: &Unit<'_>) -> Result<()> {
        let rustc = unit.rustc;
        let source = std::path::absolute(rustc.source().context("the compiler has no source")?)?;
        let externs: Vec<_> = rustc.externs().collect();
        let search_paths: Vec<_> = rustc.values("-L").collect();
        let fields = (rustc.output("lib", "rlib"), source, externs, search_paths);
        Ok(fs::write(path(unit, rustc.name()), serde_json::to_vec(&fields)?)?)
    }

    pub fn load(unit: &Unit<'_>, name: &str) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path(unit, name))?)?);
        let (library, source, externs, search_paths) = read().with_context(|| {
            let directory = unit.settings.tracer.display();
            format!("the tracer is not built for {}; remove {directory} and try again", unit.target)
        })?;
        Ok(Self { library, source, externs, search_paths })
    }

    /// The options with which the compiler finds the crate's dependencies.
    pub fn search_options(&self) -> impl Iterator<Item = &str> {
        self.search_paths.iter().flat_map(|path| ["-L", path])
    }
}
