//! The columns that the layouts have in common.

use std::fmt::{self, Write};

use crate::render::View;
use crate::render::line::{Line, digits};

/// A thread's id and its escaped name.
#[derive(Clone, Copy)]
pub struct Task {
    tid: Option<u32>,
    /// A name has 15 bytes at most, and an escape makes four of one.
    name: [u8; 60],
    len: usize,
}

impl Default for Task {
    fn default() -> Self {
        Self { tid: None, name: [0; 60], len: 0 }
    }
}

impl Write for Task {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let place = self.name.get_mut(self.len..self.len + text.len()).ok_or(fmt::Error)?;
        place.copy_from_slice(text.as_bytes());
        self.len += text.len();
        Ok(())
    }
}

impl Task {
    /// Thread `tid`'s name, cut to `width` characters, and how many those are.
    fn name(&mut self, view: &View<'_>, tid: u32, width: usize) -> (&str, usize) {
        if self.tid != Some(tid) {
            (self.tid, self.len) = (Some(tid), 0);
            view.thread_name(tid, self);
        }
        let name = self.name.get(..self.len).and_then(|name| str::from_utf8(name).ok());
        let name = name.unwrap_or_default();
        if name.len() <= width && name.is_ascii() {
            return (name, name.len());
        }
        let end = name.char_indices().nth(width).map_or(name.len(), |(end, _)| end);
        let name = name.get(..end).unwrap_or_default();
        (name, name.chars().count())
    }

    /// `name-tid`, lined up on the dash, with the name cut to `limit` and padded to `width`.
    pub fn aligned(
        &mut self,
        view: &View<'_>,
        tid: u32,
        width: usize,
        limit: usize,
        line: &mut Line<'_>,
    ) {
        let (name, len) = self.name(view, tid, limit);
        // A line that begins with `#` would pass for a comment.
        line.blanks(width.saturating_sub(len).max(name.starts_with('#').into()));
        line.put(name);
        line.put("-");
        line.left(tid.into(), 7);
    }

    /// `name-tid` in the middle of a graph's column.
    pub fn centred(&mut self, view: &View<'_>, tid: u32, line: &mut Line<'_>) {
        let (name, len) = self.name(view, tid, 7);
        let blanks = 14_usize.saturating_sub(len + 1 + digits(tid.into()));
        line.blanks((blanks / 2).max(name.starts_with('#').into()));
        line.put(name);
        line.put("-");
        line.number(tid.into());
        line.blanks(blanks - blanks / 2);
    }
}

/// Seconds with six places.
#[inline]
pub fn seconds(micros: u64, line: &mut Line<'_>) {
    line.right(micros / 1_000_000, 5);
    line.put(".");
    line.zero_padded(micros % 1_000_000, 6);
}

/// The sign that draws the eye to a long time.
#[inline]
pub fn mark(nanos: u64) -> &'static str {
    match nanos {
        0..=10_000 => " ",
        10_001..=100_000 => "+",
        100_001..=1_000_000 => "!",
        1_000_001..=10_000_000 => "#",
        10_000_001..=100_000_000 => "*",
        100_000_001..=1_000_000_000 => "@",
        _ => "$",
    }
}
