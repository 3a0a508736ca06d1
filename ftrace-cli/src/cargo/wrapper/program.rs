//! Linking the tracer into a binary, an example, a test or a benchmark.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};

use super::{TracerCrate, Unit, Uses, check, sdk};
use crate::process::{cannot_run, exit_code, output};
use crate::tracer;

/// The compiler's errors for a type that it cannot infer. A crate can cause them just by being
/// linked: with `http`, a `u16` can be compared with two types, and `port == text.parse()?` fails.
const AMBIGUOUS: [&str; 3] = ["E0282", "E0283", "E0284"];

pub fn compile(unit: &Unit<'_>, mut command: Command, uses: &Uses) -> Result<ExitCode> {
    let name = env::var("CARGO_BIN_NAME").unwrap_or_else(|_| unit.rustc.name().to_owned());
    let bundled = TracerCrate::load(unit, "ftrace_http")?;
    let (sdk, endpoint) = match &uses.sdk {
        Some(sdk) => (sdk.clone(), Some(sdk::endpoint_for(sdk)).filter(|it| it.exists())),
        None => (TracerCrate::load(unit, "ftrace_sdk")?.library, Some(bundled.library.clone())),
    };
    let scratch = tempfile::tempdir_in(unit.rustc.out_dir())?;
    let library = scratch.path().join("libftrace_start.rlib");
    let start = Start { unit, bundled, sdk, library, serves_by_default: !uses.has_endpoint };
    // `force` links a crate that the source does not mention.
    command.arg("-Zunstable-options").stdout(Stdio::inherit());
    command.arg(format!("--extern=force,nounused:__ftrace_start={}", start.library.display()));

    let mut attempt = |endpoint| -> Result<Output> {
        start.compile(endpoint).context("cannot compile the code that starts the tracer")?;
        command.output().with_context(|| cannot_run(&command))
    };
    let mut compiled = attempt(endpoint.as_deref())?;
    if let Some(place) = ambiguous_place(&compiled.stderr).filter(|_| endpoint.is_some()) {
        compiled = attempt(None)?;
        if compiled.status.success() {
            say!(
                "warning: {name} has no endpoint, so only FTRACE will work. With the endpoint's \
                 crates linked, the compiler cannot infer a type at {place}; name that type"
            );
        }
    }
    io::stderr().write_all(&compiled.stderr)?;
    if !compiled.status.success() {
        return Ok(exit_code(compiled.status));
    }

    unit.depend_on_tracer()?;
    let path = unit.rustc.output("", "");
    let file = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let warning = check::program(&file).with_context(|| format!("{name} cannot be traced"))?;
    warning.inspect(|warning| say!("warning: {name}: {warning}"));
    if uses.has_endpoint && !unit.rustc.has("--test") {
        say!("{name} uses ftrace-http, so it serves only where it or FTRACE_LISTEN says to");
    }
    Ok(ExitCode::SUCCESS)
}

/// The file and line of the first of the compiler's JSON messages that is about an ambiguous type.
fn ambiguous_place(messages: &[u8]) -> Option<String> {
    messages.split(|&byte| byte == b'\n').find_map(|line| {
        let message: serde_json::Value = serde_json::from_slice(line).ok()?;
        AMBIGUOUS.contains(&message["code"]["code"].as_str()?).then_some(())?;
        let span = &message["spans"][0];
        // In a macro such as `assert_eq!`, the user's code is where that is called.
        let calls = std::iter::successors(Some(span), |span| span["expansion"].get("span"));
        let span = calls.last()?;
        Some(format!("{}:{}", span["file_name"].as_str().unwrap_or("?"), span["line_start"]))
    })
}

/// The crate that starts the tracer before `main`.
struct Start<'a> {
    unit: &'a Unit<'a>,
    bundled: TracerCrate,
    sdk: PathBuf,
    library: PathBuf,
    /// Not in a program that has `ftrace-http`, whose own `serve` could find its port taken.
    serves_by_default: bool,
}

impl Start<'_> {
    fn compile(&self, endpoint: Option<&Path>) -> Result<()> {
        let mut command = self.unit.extra_library("ftrace_start");
        command.arg(tracer::start_source(&self.unit.settings.tracer)).arg("-o").arg(&self.library);
        command.args(self.bundled.search_options());
        command.arg(format!("--extern=ftrace_sdk={}", self.sdk.display()));
        if let Some(endpoint) = endpoint {
            command
                .arg("--cfg=endpoint")
                .arg(format!("--extern=ftrace_http={}", endpoint.display()));
        }
        command.args(self.serves_by_default.then_some("--cfg=serves_by_default"));
        output(&mut command).map(drop)
    }
}
