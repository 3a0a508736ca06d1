//! `ftrace record` and `ftrace stream`: consuming records for longer than the buffer holds them.

mod command;
mod dat;
mod drain;
mod pages;
mod progress;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use self::drain::Until;
use self::pages::Pages;
use self::progress::Progress;
use crate::endpoint::{Endpoint, Target};
use crate::output::{Format, Output};
use crate::setup::{Changes, Setup};
use crate::signals;
use crate::sink::Sink;

#[derive(clap::Args)]
pub struct Record {
    /// The file: .dat for trace-cmd and KernelShark, any other name for text; with a command,
    /// also .json and .folded
    #[arg(short, long, value_name = "FILE", default_value = "trace.dat")]
    output: PathBuf,
    /// Stop after so many seconds
    #[arg(long, value_name = "SECONDS", value_parser = seconds, conflicts_with = "command")]
    duration: Option<Duration>,
    /// A program to run and trace from its start, by default with function_graph
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    setup: Setup,
}

#[derive(clap::Args)]
pub struct Stream {
    /// Stop after so many seconds
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    #[command(flatten)]
    setup: Setup,
}

fn seconds(text: &str) -> Result<Duration> {
    let number = text.strip_suffix('s').unwrap_or(text).parse().ok();
    number.and_then(|n| Duration::try_from_secs_f64(n).ok()).context("give seconds, such as 2.5")
}

impl Record {
    pub fn run(&self, target: &Target) -> Result<ExitCode> {
        signals::catch()?;
        let output = Output::new(&self.output)?;
        if let Some((program, arguments)) = self.command.split_first() {
            ensure!(target.instance.is_none(), "a command is traced in the top buffer; drop -B");
            return command::trace(program, arguments, &self.setup, &output);
        }
        if let Format::Json | Format::Folded = output.format() {
            bail!(
                "{0} cannot be streamed; record to a .dat or a text file, or save what the buffer \
                 holds with `ftrace extract -o {output}`, or trace a whole run with \
                 `ftrace record -o {output} -- COMMAND`",
                output.format().suffix()
            );
        }

        let sink = output.open()?;
        let changes = self.setup.apply(target)?;
        let endpoint = changes.endpoint().clone();
        warn_if_idle(&endpoint)?;
        let mut progress = Progress::start(&endpoint, true)?;
        let until = Until { sink: &sink, duration: self.duration, stops_recording: true };
        let mut pages = match output.format() {
            Format::Dat => Some(Pages::new(&endpoint, output.scratch())?),
            _ => None,
        };
        say!("recording to {output}; Ctrl-C stops");
        let drained = match &mut pages {
            Some(pages) => pages.drain(&until, &mut progress),
            None => drain_text(&endpoint, &until, &mut progress),
        };
        let outcome = put_back(changes, drained);
        if outcome.is_err() && (output.is_empty(&sink)? || sink.check_reader().is_err()) {
            return outcome.map(|()| ExitCode::FAILURE);
        }

        // What was drained before a failure is gone from the program, so it is saved regardless.
        if let Some(pages) = pages {
            pages.write(&mut &sink)?;
        }
        let size = output.finish(sink)?;
        // The counts are the program's, so they include records that were read but never arrived.
        let caveat = if outcome.is_ok() { "" } else { " (the last ones may be missing from it)" };
        say!("wrote {size} to {output}: {progress}{caveat}");
        outcome.context("the recording ended early").map(|()| ExitCode::SUCCESS)
    }
}

impl Stream {
    pub fn run(&self, target: &Target) -> Result<()> {
        signals::catch()?;
        // With no flags it only watches, as `cat trace_pipe` does.
        let changes = (!self.setup.is_empty()).then(|| self.setup.apply(target)).transpose()?;
        let endpoint = match &changes {
            Some(changes) => changes.endpoint().clone(),
            None => target.connect()?,
        };
        warn_if_idle(&endpoint)?;
        let mut progress = Progress::start(&endpoint, false)?;
        let sink = Sink::stdout();
        let until =
            Until { sink: &sink, duration: self.duration, stops_recording: changes.is_some() };
        let drained = drain_text(&endpoint, &until, &mut progress);
        let outcome = match changes {
            Some(changes) => put_back(changes, drained),
            None => drained,
        };
        if progress.has_losses() {
            say!("{progress}");
        }
        outcome
    }
}

fn drain_text(endpoint: &Endpoint, until: &Until, progress: &mut Progress) -> Result<()> {
    let mut sink = until.sink;
    let pipe = move || endpoint.copy("trace_pipe", &mut sink);
    drain::run(endpoint, vec![pipe], until, progress, || ())
}

/// Puts the settings back. If both steps have failed, it prints the second error and returns the
/// first.
fn put_back(mut changes: Changes, drained: Result<()>) -> Result<()> {
    match (drained, changes.put_back()) {
        (Err(first), Err(second)) => {
            say!("{second}");
            Err(first)
        }
        (drained, reverted) => drained.and(reverted),
    }
}

fn warn_if_idle(endpoint: &Endpoint) -> Result<()> {
    if endpoint.read("tracing_on")?.trim() == "0" {
        say!("recording is off; `ftrace start` turns it on");
    } else if endpoint.read("current_tracer")?.trim() == "nop"
        && endpoint.read("set_event")?.trim().is_empty()
    {
        say!("no tracer or event is on, so expect only messages; choose with -p or -e");
    }
    Ok(())
}
