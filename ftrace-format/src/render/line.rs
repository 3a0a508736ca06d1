//! Columns of text, gathered on the stack and written without `fmt`'s machinery.

use std::fmt::{self, Write};

use super::escape;

const CAPACITY: usize = 256;
/// The deepest level that is shown by indentation alone.
const MAX_INDENT: usize = 64;
const BLANKS: &str = "                                ";

/// Text on its way to a writer, which has all of it once this is dropped.
///
/// The writer's errors are passed over: a trace has nowhere else to go.
pub struct Line<'a> {
    bytes: [u8; CAPACITY],
    len: usize,
    /// How many bytes have gone to `out`.
    passed: usize,
    out: &'a mut dyn Write,
}

impl<'a> Line<'a> {
    #[inline]
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { bytes: [0; CAPACITY], len: 0, passed: 0, out }
    }

    /// How many bytes it has been given in all.
    pub fn written(&self) -> usize {
        self.passed.saturating_add(self.len)
    }

    /// Adds text of our own.
    #[inline(always)]
    pub fn put(&mut self, text: &str) {
        match self.bytes.get_mut(self.len..self.len + text.len()) {
            Some(place) => {
                place.copy_from_slice(text.as_bytes());
                self.len += text.len();
            }
            None => self.spill(text),
        }
    }

    /// Adds users' text.
    #[inline]
    pub fn escaped(&mut self, text: &str) {
        let _ = escape::text(text, self);
    }

    /// Adds formatted text, where speed is of no account.
    pub fn format(&mut self, text: fmt::Arguments<'_>) {
        let _ = self.write_fmt(text);
    }

    #[inline]
    pub fn blanks(&mut self, mut count: usize) {
        while count > 0 {
            // Copying a fixed length and keeping a part of it is quicker than copying that part.
            let kept = count.min(BLANKS.len());
            self.make_room(BLANKS.len());
            self.put(BLANKS);
            self.len -= BLANKS.len() - kept;
            count -= kept;
        }
    }

    /// Adds two blanks for each level. Past a limit it gives the depth as a number instead, so that
    /// the text of a runaway recursion does not grow with the square of its depth.
    #[inline]
    pub fn indent(&mut self, depth: usize) {
        self.blanks(2 * depth.min(MAX_INDENT));
        if depth > MAX_INDENT {
            self.format(format_args!("[{depth}] "));
        }
    }

    /// Adds a number, with zeros before it up to `width`.
    #[inline]
    pub fn zero_padded(&mut self, mut number: u64, width: usize) {
        let len = digits(number).max(width);
        self.make_room(len);
        for byte in self.bytes.iter_mut().skip(self.len).take(len).rev() {
            *byte = b'0' + (number % 10) as u8;
            number /= 10;
        }
        self.len = CAPACITY.min(self.len + len);
    }

    #[inline]
    pub fn number(&mut self, number: u64) {
        self.zero_padded(number, 0);
    }

    /// Adds a number, with blanks before it up to `width`.
    #[inline]
    pub fn right(&mut self, number: u64, width: usize) {
        self.blanks(width.saturating_sub(digits(number)));
        self.number(number);
    }

    /// Adds a number, with blanks after it up to `width`.
    #[inline]
    pub fn left(&mut self, number: u64, width: usize) {
        self.number(number);
        self.blanks(width.saturating_sub(digits(number)));
    }

    #[inline]
    fn make_room(&mut self, bytes: usize) {
        if self.len + bytes > CAPACITY {
            self.flush();
        }
    }

    #[cold]
    fn spill(&mut self, text: &str) {
        self.flush();
        self.passed = self.passed.saturating_add(text.len());
        let _ = self.out.write_str(text);
    }

    fn flush(&mut self) {
        self.passed = self.written();
        let gathered = self.bytes.get(..std::mem::take(&mut self.len)).unwrap_or_default();
        // Only whole strings and digits are gathered.
        let _ = self.out.write_str(str::from_utf8(gathered).unwrap_or_default());
    }
}

impl Write for Line<'_> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text);
        Ok(())
    }
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}

/// How many decimal digits `number` has.
#[inline]
pub fn digits(number: u64) -> usize {
    number.checked_ilog10().map_or(1, |log| log as usize + 1)
}

/// Lets text be written to a document's bytes.
pub struct Bytes<'a>(pub &'a mut Vec<u8>);

impl Write for Bytes<'_> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

/// A duration to three digits, in the unit that suits it: `850 ns`, `50.1 ms`.
///
/// It pads on the left to a width that the format gives.
#[derive(Clone, Copy)]
pub struct Nanos(pub u64);

impl fmt::Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (per_unit, unit) = match self.0 {
            0..1_000 => (1, "ns"),
            1_000..1_000_000 => (1_000, "us"),
            1_000_000..1_000_000_000 => (1_000_000, "ms"),
            _ => (1_000_000_000, "s"),
        };
        let whole = self.0 / per_unit;
        let places = if per_unit == 1 { 0 } else { 3_usize.saturating_sub(digits(whole)) };
        let len = digits(whole) + places + usize::from(places > 0) + 1 + unit.len();
        write!(f, "{:1$}{whole}", "", f.width().unwrap_or(0).saturating_sub(len))?;
        if places > 0 {
            write!(f, ".{:01$}", self.0 % per_unit * 10_u64.pow(places as u32) / per_unit, places)?;
        }
        write!(f, " {unit}")
    }
}

/// A time of the trace's clock, as `trace` shows it: `812.796601`.
pub struct Seconds(pub u64);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = self.0.saturating_add(500) / 1000;
        write!(f, "{}.{:06}", micros / 1_000_000, micros % 1_000_000)
    }
}

/// A count with its thousands set apart: `4,113,220`.
pub struct Count(pub u64);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0..1000 => write!(f, "{}", self.0),
            _ => write!(f, "{},{:03}", Self(self.0 / 1000), self.0 % 1000),
        }
    }
}

/// `1 request`, or `2,051 requests`.
pub fn plural(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Count(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_come_out_whole_wherever_the_buffer_fills() {
        for before in 0..2 * CAPACITY {
            let mut out = String::new();
            let mut line = Line::new(&mut out);
            line.blanks(before);
            line.put("é");
            line.right(42, 5);
            line.zero_padded(7, 3);
            line.left(u64::MAX, 22);
            drop(line);
            assert_eq!(out, format!("{:before$}é   42007{}  ", "", u64::MAX));
        }
    }

    #[test]
    fn durations_keep_three_digits() {
        let spans = [0, 999, 1_005, 50_190_000, 999_999_999, 7_200_000_000_000];
        let shown = spans.map(|nanos| format!("{:7}", Nanos(nanos)));
        assert_eq!(shown, ["   0 ns", " 999 ns", "1.00 us", "50.1 ms", " 999 ms", " 7200 s"]);
    }
}
