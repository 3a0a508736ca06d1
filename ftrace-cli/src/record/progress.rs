//! How much a recording has saved and lost so far.

use std::fmt;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::Result;

use crate::endpoint::Endpoint;
use crate::output::Size;
use crate::sink::write_stderr;
use crate::tally::Tally;

/// Returns to the start of the line and wipes it.
const WIPE: &str = "\r\x1b[K";

pub struct Progress {
    endpoint: Endpoint,
    start: Instant,
    at_start: Tally,
    tally: Tally,
    /// False if the program went away before the last count.
    is_final: bool,
    bytes: Arc<AtomicU64>,
    is_shown: bool,
}

impl Progress {
    /// If `shown`, a line on the terminal is kept up to date.
    pub fn start(endpoint: &Endpoint, shown: bool) -> Result<Self> {
        Ok(Self {
            endpoint: endpoint.clone(),
            start: Instant::now(),
            at_start: Tally::fetch(endpoint)?,
            tally: Tally::default(),
            is_final: false,
            bytes: Arc::default(),
            is_shown: shown && io::stderr().is_terminal(),
        })
    }

    /// The count of bytes saved, for readers to add to.
    pub fn bytes(&self) -> Arc<AtomicU64> {
        Arc::clone(&self.bytes)
    }

    pub fn has_losses(&self) -> bool {
        self.tally.lost > 0
    }

    pub fn update(&mut self) -> Result<()> {
        self.tally = Tally::fetch(&self.endpoint)?.since(self.at_start);
        let Tally { read, lost, .. } = self.tally;
        let seconds = self.start.elapsed().as_secs();
        let size = Size(self.bytes.load(Ordering::Relaxed));
        self.show(&format!("{seconds} s, {size}, {read} records, {lost} lost "));
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        let counted = self.update();
        self.is_final = counted.is_ok();
        self.show("");
        counted
    }

    fn show(&self, line: &str) {
        if self.is_shown {
            write_stderr(format!("{WIPE}{line}"));
        }
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally { read, lost, .. } = self.tally;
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
