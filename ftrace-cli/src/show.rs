//! `ftrace show` and `ftrace extract`: reading the buffer without consuming it.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;

use crate::endpoint::Endpoint;
use crate::output::Output;
use crate::signals;

#[derive(clap::Args)]
pub struct Show {
    /// The snapshot instead
    #[arg(short, long)]
    snapshot: bool,
    /// Only this CPU's records
    #[arg(short, long)]
    cpu: Option<usize>,
}

impl Show {
    pub fn run(&self, endpoint: &Endpoint) -> Result<()> {
        print(endpoint, &on_cpu(self.cpu, side(self.snapshot)))
    }
}

#[derive(clap::Args)]
pub struct Extract {
    /// The file: .dat for trace-cmd and KernelShark, .json for Perfetto, .folded for flame
    /// graphs, any other name for text
    #[arg(short, long, value_name = "FILE", default_value = "trace.dat")]
    output: PathBuf,
    /// The snapshot instead
    #[arg(short, long)]
    snapshot: bool,
}

impl Extract {
    pub fn run(&self, endpoint: &Endpoint) -> Result<()> {
        let output = Output::new(&self.output)?;
        let file = format!("{}{}", side(self.snapshot), output.format().suffix());
        let sink = output.open()?;
        endpoint.copy(&file, &mut UntilSignal(&sink))?;
        let size = output.finish(sink)?;
        say!("wrote {size} to {output}");
        Ok(())
    }
}

/// A writer that fails once a signal has arrived.
struct UntilSignal<W>(W);

impl<W: Write> Write for UntilSignal<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match signals::received() {
            Some(_) => Err(io::Error::other("interrupted")),
            None => self.0.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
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
