//! `ftrace show` and `ftrace extract`: reading the buffer without consuming it.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use ftrace_format::Format;

use crate::endpoint::Endpoint;
use crate::output::Output;
use crate::signals::UntilSignal;

#[derive(clap::Args)]
pub struct Show {
    /// Print the snapshot instead
    #[arg(short, long)]
    snapshot: bool,
    /// Print only this CPU's records
    #[arg(short, long)]
    cpu: Option<usize>,
    /// Print a tree for each outermost call, slowest first
    #[arg(long, conflicts_with = "cpu")]
    calls: bool,
    /// Print JSON: the trees with --calls, or else trace events for Perfetto
    #[arg(long, conflicts_with = "cpu")]
    json: bool,
}

impl Show {
    pub fn run(&self, endpoint: &Endpoint) -> Result<()> {
        let format = match (self.calls, self.json) {
            (false, false) => return print(endpoint, &on_cpu(self.cpu, side(self.snapshot))),
            (false, true) => Format::Json,
            (true, false) => Format::Calls,
            (true, true) => Format::CallsJson,
        };
        print(endpoint, &file_in(format, self.snapshot, endpoint)?)
    }
}

#[derive(clap::Args)]
pub struct Extract {
    /// The file: .ftrace for `ftrace report`, .dat for trace-cmd and KernelShark, .json for
    /// Perfetto, .folded for flame graphs, any other name for text
    #[arg(short, long, value_name = "FILE", default_value = "trace.dat")]
    output: PathBuf,
    /// Save the snapshot instead
    #[arg(short, long)]
    snapshot: bool,
}

impl Extract {
    pub fn run(&self, endpoint: &Endpoint) -> Result<()> {
        let output = Output::new(&self.output)?;
        let file = file_in(output.format(), self.snapshot, endpoint)?;
        let sink = output.open()?;
        endpoint.copy(&file, &mut UntilSignal::any(&sink))?;
        let size = output.finish(sink)?;
        say!("wrote {size} to {output}");
        Ok(())
    }
}

/// The name of the endpoint's file that has the buffer or the snapshot in `format`.
pub fn file_in(format: Format, snapshot: bool, endpoint: &Endpoint) -> Result<String> {
    let file = format!("{}{}", side(snapshot), format.suffix());
    if matches!(format, Format::Capture | Format::CallsJson) {
        endpoint.require(&file, "text, .dat, .json and .folded can still be saved by `extract`")?;
    }
    Ok(file)
}

fn side(snapshot: bool) -> &'static str {
    if snapshot { "snapshot" } else { "trace" }
}

pub fn on_cpu(cpu: Option<usize>, file: &str) -> String {
    cpu.map_or_else(|| file.to_owned(), |cpu| format!("per_cpu/cpu{cpu}/{file}"))
}

pub fn print(endpoint: &Endpoint, file: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    endpoint.copy(file, &mut out)?;
    Ok(out.flush()?)
}
