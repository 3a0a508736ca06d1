//! A report that is made whole in memory before any of it is sent.

use std::collections::TryReserveError;
use std::fmt;

use super::line::Line;
use crate::error::Allocated;

/// Text that remembers if it could not grow.
#[derive(Default)]
pub struct Output {
    text: String,
    failure: Option<TryReserveError>,
}

impl Output {
    /// What `write` writes.
    pub fn of(write: impl FnOnce(&mut Line<'_>)) -> Allocated<String> {
        let mut out = Self::default();
        write(&mut Line::new(&mut out));
        out.finish()
    }

    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn finish(self) -> Allocated<String> {
        self.failure.map_or(Ok(self.text), Err)
    }
}

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        match self.text.try_reserve(text.len()) {
            Ok(()) => self.text.push_str(text),
            Err(failure) => self.failure = Some(failure),
        }
        Ok(())
    }
}

/// A line that begins with `#`.
pub fn note(text: &str, line: &mut Line<'_>) {
    line.put("# ");
    line.escaped(text);
    line.put("\n");
}
