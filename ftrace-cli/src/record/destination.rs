//! Where a recording is written while it runs, and how it then becomes the output file.
//!
//! Text and captures go straight to the output. Any other format needs all the records first, so
//! they are saved as a temporary capture and converted at the end.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use ftrace_format::{Format, Trace};

use crate::capture;
use crate::output::{Output, Size};
use crate::signals::UntilSignal;
use crate::sink::Sink;

pub struct Destination<'a> {
    output: &'a Output,
    output_sink: Sink,
    /// The temporary capture, if the output's format needs one.
    spool: Option<(PathBuf, Sink)>,
}

impl<'a> Destination<'a> {
    pub fn open(output: &'a Output) -> Result<Self> {
        let mut destination = Self { output, output_sink: output.open()?, spool: None };
        if !matches!(output.format(), Format::Text | Format::Capture) {
            let path = output.scratch().join("recording.ftrace");
            let sink = Sink::open(&path, format!("the temporary file for {output}"))?;
            destination.spool = Some((path, sink));
        }
        Ok(destination)
    }

    /// Where the records go as they arrive.
    pub fn sink(&self) -> &Sink {
        self.spool.as_ref().map_or(&self.output_sink, |(_, sink)| sink)
    }

    /// Completes the output. If the conversion fails, as on a full disk, the capture is kept.
    pub fn finish(self) -> Result<Size> {
        let Self { output, output_sink, spool } = self;
        let Some((path, spool_sink)) = spool else { return output.finish(output_sink) };
        spool_sink.finish()?;
        let trace = Trace::open(File::open(&path)?)
            .map_err(|error| anyhow!("nothing can be saved to {output}, because {error}"))?;
        let rendered = capture::render(&trace, output.format(), UntilSignal::next(&output_sink));
        drop(trace);
        rendered
            .and_then(|()| output.finish(output_sink))
            .map_err(|error| keep(output, &path, &error))
    }
}

/// Keeps the capture at `path`, and returns an error that says where it is.
fn keep(output: &Output, path: &Path, error: &anyhow::Error) -> anyhow::Error {
    // The half-written draft goes first, to make room.
    let _ = std::fs::remove_file(output.draft());
    match output.keep_capture(path) {
        Ok(kept) => anyhow!(
            "{error:#}. The records are saved in {0}; convert them with `ftrace report {0} -o {output}`",
            kept.display()
        ),
        Err(second) => anyhow!("{error:#}. The records could not be kept either: {second}"),
    }
}
