//! What Cargo's configuration says about the user's build.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::arguments::Arguments;
use crate::process::{cargo, output};
use crate::settings::Settings;

pub struct Project {
    /// `ftrace` in the target directory. Cargo does not know of the wrapper's flags, and so would
    /// take a traced build for an ordinary one if they shared a directory.
    pub output: PathBuf,
    pub compiler: OsString,
    /// All that `rustc -vV` prints.
    pub compiler_version: String,
    pub wrapper: Option<OsString>,
    /// The host, unless a target was named.
    pub default_target: Option<String>,
    pub targets: Vec<String>,
}

impl Project {
    pub fn find(arguments: &Arguments) -> Result<Self> {
        let target_directory = target_directory(arguments)?;
        let config = Config::read(arguments)?;
        let compiler = config.tool("rustc")?.map_or_else(default_compiler, Ok)?;
        let compiler_version = output(std::process::Command::new(&compiler).arg("-vV"))?;
        let host = compiler_version.lines().find_map(|line| line.strip_prefix("host: "));
        let host = host.context("the compiler does not say what its host is")?.to_owned();

        let named = Some(arguments.targets.clone()).filter(|targets| !targets.is_empty());
        let mut targets = named.unwrap_or_else(|| config.targets());
        let default_target = targets.is_empty().then(|| host.clone());
        targets.extend(default_target.clone());
        for target in &mut targets {
            if target == "host-tuple" {
                target.clone_from(&host);
            }
            ensure!(
                matches!(&**target, "x86_64-unknown-linux-gnu" | "x86_64-unknown-linux-musl"),
                "programs for {target} cannot be traced whole: that needs Linux on x86-64, as in \
                 --target x86_64-unknown-linux-gnu. #[traced] works on other targets too"
            );
        }

        let is_nested = env::var_os("RUSTC_WRAPPER") == Some(env::current_exe()?.into());
        let wrapper = match Settings::from_environment() {
            Some(outer) if is_nested => outer.wrapper,
            _ => config.tool("rustc-wrapper")?,
        };
        let output = target_directory.join("ftrace");
        let output = fs::create_dir_all(&output)
            .and_then(|()| output.canonicalize())
            .with_context(|| format!("cannot make {}", output.display()))?;
        Ok(Self { output, compiler, compiler_version, wrapper, default_target, targets })
    }
}

/// The compiler that `rustc` stands for here. In the tracer's directory, rustup might choose another.
fn default_compiler() -> Result<OsString> {
    let sysroot = output(std::process::Command::new("rustc").arg("--print=sysroot"))?;
    let compiler = Path::new(sysroot.trim_end()).join("bin/rustc");
    Ok(if compiler.is_file() { compiler.into() } else { "rustc".into() })
}

fn target_directory(arguments: &Arguments) -> Result<PathBuf> {
    let mut metadata = cargo();
    metadata.args(["metadata", "--no-deps", "--format-version=1"]).args(arguments.config_options());
    metadata.args(arguments.manifest_path.iter().flat_map(|path| ["--manifest-path", path]));
    let metadata: Value = serde_json::from_str(&output(&mut metadata)?)?;
    let directory = arguments.target_dir.as_deref().or(metadata["target_directory"].as_str());
    Ok(directory.context("Cargo does not say where the target directory is")?.into())
}

/// The table `build` of Cargo's configuration.
struct Config<'a> {
    arguments: &'a Arguments,
    table: Value,
}

impl<'a> Config<'a> {
    fn read(arguments: &'a Arguments) -> Result<Self> {
        let table = match Self::get(arguments, ["build", "--format=json-value"]) {
            Err(error) if error.to_string().contains("is not set") => Value::Null,
            text => serde_json::from_str(&text.context("cannot read Cargo's configuration")?)?,
        };
        Ok(Self { arguments, table })
    }

    fn get(arguments: &Arguments, query: [&str; 2]) -> Result<String> {
        // `cargo config` is unstable. It compiles nothing.
        let mut get = cargo();
        get.env("RUSTC_BOOTSTRAP", "1").args(["-Zunstable-options", "config", "get"]);
        output(get.args(query).args(arguments.config_options()))
    }

    fn targets(&self) -> Vec<String> {
        let configured = &self.table["target"];
        let list = configured.as_array().map_or(std::slice::from_ref(configured), Vec::as_slice);
        let list = list.iter().filter_map(Value::as_str).map(str::to_owned);
        env::var("CARGO_BUILD_TARGET").map_or_else(|_| list.collect(), |target| vec![target])
    }

    /// The program that `key` or its variables name, as a path that is good in any directory.
    fn tool(&self, key: &str) -> Result<Option<OsString>> {
        let variable = key.to_uppercase().replace('-', "_");
        let set = env::var_os(&variable).or_else(|| env::var_os(format!("CARGO_BUILD_{variable}")));
        let is_configured = set.is_none();
        let Some(tool) = set.or_else(|| self.table[key].as_str().map(Into::into)) else {
            return Ok(None);
        };
        let path = Path::new(&tool);
        if path.is_absolute() || path.components().count() < 2 {
            return Ok(Some(tool).filter(|tool| !tool.is_empty()));
        }
        let mut base = env::current_dir()?;
        if is_configured {
            // A path in a file is relative to the directory that holds `.cargo`.
            let line = Self::get(self.arguments, [&format!("build.{key}"), "--show-origin"])?;
            let origin = Path::new(line.trim_end().split_once("\" # ").map_or("", |it| it.1));
            base.extend(origin.ancestors().nth(2).filter(|_| origin.is_file()));
        }
        Ok(Some(base.join(path).into()))
    }
}
