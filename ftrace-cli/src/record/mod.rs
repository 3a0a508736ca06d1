//! `ftrace record` and `ftrace stream`: consuming records for longer than the buffer holds them.

mod command;
mod destination;
mod drain;
mod progress;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ftrace_format::Format;

use self::destination::Destination;
use self::drain::{CAPTURE_PIPE, Drain};
use self::progress::Progress;
use crate::endpoint::{Endpoint, Target};
use crate::output::Output;
use crate::setup::{Changes, Setup};
use crate::signals;
use crate::sink::Sink;

#[derive(clap::Args)]
pub struct Record {
    /// The file: .ftrace for `ftrace report`, .dat for trace-cmd and KernelShark, .json for
    /// Perfetto, .folded for flame graphs, any other name for text
    #[arg(short, long, value_name = "FILE", default_value = "trace.dat")]
    output: PathBuf,
    /// Stop after this many seconds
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
    /// Stop after this many seconds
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
        let is_text = output.format() == Format::Text;
        if !is_text {
            let advice = "record to a text file, or save the buffer with `ftrace extract`";
            target.connect_top()?.require(CAPTURE_PIPE, advice)?;
        }

        let destination = Destination::open(&output)?;
        let changes = self.setup.apply(target)?;
        let endpoint = changes.endpoint().clone();
        warn_if_idle(&endpoint)?;
        let mut progress = Progress::start(&endpoint, true)?;
        let capture = (!is_text).then(|| endpoint.follow(CAPTURE_PIPE)).transpose()?;
        let drain = Drain {
            endpoint: &endpoint,
            sink: destination.sink(),
            duration: self.duration,
            stops_recording: true,
        };
        say!("recording to {output}; Ctrl-C stops");
        let drained = match capture {
            Some(capture) => drain.capture(capture, &mut progress),
            None => drain.text(&mut progress),
        };
        let outcome = restore(changes, drained);
        let sink = destination.sink();
        if outcome.is_err() && (sink.written() == 0 || sink.check_reader().is_err()) {
            return outcome.map(|()| ExitCode::FAILURE);
        }

        // Records that were read before a failure are gone from the program, so save them anyway.
        let saved = destination.finish();
        if let (Err(error), Err(_)) = (&outcome, &saved) {
            say!("the recording ended early: {error:#}");
        }
        let size = saved?;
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
        let drain = Drain {
            endpoint: &endpoint,
            sink: &sink,
            duration: self.duration,
            stops_recording: changes.is_some(),
        };
        let drained = drain.text(&mut progress);
        let outcome = match changes {
            Some(changes) => restore(changes, drained),
            None => drained,
        };
        if progress.has_losses() {
            say!("{progress}");
        }
        outcome
    }
}

/// Restores the settings. If that fails too, it prints the second error and returns the first.
fn restore(mut changes: Changes, drained: Result<()>) -> Result<()> {
    match (drained, changes.restore()) {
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
