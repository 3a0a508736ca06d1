//! How much a recording has saved and lost so far.

use std::fmt;
use std::io::{self, IsTerminal};
use std::time::Instant;

use anyhow::Result;

use crate::counts::Counts;
use crate::endpoint::Endpoint;
use crate::output::Size;
use crate::sink::write_stderr;

/// Returns to the start of the line and erases it.
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    endpoint: Endpoint,
    start: Instant,
    at_start: Counts,
    counts: Counts,
    /// False if the program went away before the last count.
    is_final: bool,
    is_shown: bool,
}

impl Progress {
    /// If `shown`, a line on the terminal is kept up to date.
    pub fn start(endpoint: &Endpoint, shown: bool) -> Result<Self> {
        Ok(Self {
            endpoint: endpoint.clone(),
            start: Instant::now(),
            at_start: Counts::fetch(endpoint)?,
            counts: Counts::default(),
            is_final: false,
            is_shown: shown && io::stderr().is_terminal(),
        })
    }

    pub fn has_losses(&self) -> bool {
        self.counts.lost > 0
    }

    /// `saved` is the number of bytes written so far.
    pub fn update(&mut self, saved: u64) -> Result<()> {
        self.count()?;
        let Counts { read, lost, .. } = self.counts;
        let seconds = self.start.elapsed().as_secs();
        self.show(&format!("{seconds} s, {}, {read} records, {lost} lost ", Size(saved)));
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        let counted = self.count();
        self.is_final = counted.is_ok();
        self.show("");
        counted
    }

    fn count(&mut self) -> Result<()> {
        self.counts = Counts::fetch(&self.endpoint)?.since(self.at_start);
        Ok(())
    }

    fn show(&self, line: &str) {
        if self.is_shown {
            write_stderr(format!("{ERASE_LINE}{line}"));
        }
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Counts { read, lost, .. } = self.counts;
        write!(f, "{read} records, {lost} lost")?;
        if !self.is_final {
            f.write_str(" when last counted")?;
        }
        if lost > 0 {
            f.write_str("; enlarge the buffer with -b, or trace less")?;
        }
        Ok(())
    }
}
