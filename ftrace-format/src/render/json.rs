//! Writes JSON straight into a [`Line`], with no tree of values in between.

use std::fmt::{self, Write};

use super::line::Line;
use super::{escape, value};
use crate::value::Value;

/// JavaScript reads larger integers wrongly, so they are written as strings.
const MAX_EXACT: u64 = 1 << 53;

/// An object that is being written. Dropping it closes it.
pub struct Object<'a, 'out> {
    line: &'a mut Line<'out>,
    is_empty: bool,
}

impl<'a, 'out> Object<'a, 'out> {
    #[inline]
    pub fn new(line: &'a mut Line<'out>) -> Self {
        line.put("{");
        Self { line, is_empty: true }
    }

    /// Begins a member, whose value the caller writes. `key` needs no escapes.
    #[inline]
    pub fn key(&mut self, key: &str) -> &mut Line<'out> {
        self.line.put(if std::mem::take(&mut self.is_empty) { "\"" } else { ",\"" });
        self.line.put(key);
        self.line.put("\":");
        self.line
    }

    /// As [`Self::key`], for a name that the traced program chose.
    pub fn escaped_key(&mut self, key: &str) -> &mut Line<'out> {
        self.line.put(if std::mem::take(&mut self.is_empty) { "" } else { "," });
        text(key, self.line);
        self.line.put(":");
        self.line
    }

    #[inline]
    pub fn text(&mut self, key: &str, value: &str) -> &mut Self {
        text(value, self.key(key));
        self
    }

    /// A string of what `value` displays.
    pub fn display(&mut self, key: &str, value: impl fmt::Display) -> &mut Self {
        string(self.key(key), |out| write!(out, "{value}"));
        self
    }

    #[inline]
    pub fn number(&mut self, key: &str, number: impl Into<u64>) -> &mut Self {
        self.key(key).number(number.into());
        self
    }

    pub fn flag(&mut self, key: &str, is_set: bool) -> &mut Self {
        self.key(key).put(if is_set { "true" } else { "false" });
        self
    }

    pub fn texts(&mut self, key: &str, texts: impl IntoIterator<Item: AsRef<str>>) -> &mut Self {
        list(texts, self.key(key), |item, line| text(item.as_ref(), line));
        self
    }
}

impl Drop for Object<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        self.line.put("}");
    }
}

/// An array with what `write` makes of each of `items`.
pub fn list<T>(
    items: impl IntoIterator<Item = T>,
    line: &mut Line<'_>,
    mut write: impl FnMut(T, &mut Line<'_>),
) {
    line.put("[");
    for (index, item) in items.into_iter().enumerate() {
        line.put(if index == 0 { "" } else { "," });
        write(item, line);
    }
    line.put("]");
}

/// A recorded value, as a number or a boolean where JSON can hold it exactly, else as a string.
pub fn value(recorded: Value<'_>, line: &mut Line<'_>) {
    match recorded {
        Value::Unsigned(number) if number < MAX_EXACT => line.number(number),
        Value::Signed(number) if number.unsigned_abs() < MAX_EXACT => {
            _ = value::bare(recorded, line)
        }
        Value::F32(number) if number.is_finite() => _ = value::bare(recorded, line),
        Value::F64(number) if number.is_finite() => _ = value::bare(recorded, line),
        Value::Bool(_) => _ = value::bare(recorded, line),
        Value::Str(string) | Value::Formatted(string) => text(string, line),
        Value::Char(c) => string(line, |out| out.write_char(c)),
        _ => string(line, |out| value::bare(recorded, out)),
    }
}

#[inline]
pub fn text(text: &str, line: &mut Line<'_>) {
    string(line, |out| out.write_str(text));
}

/// A string of what `write` writes.
#[inline]
pub fn string(line: &mut Line<'_>, write: impl FnOnce(&mut Escaped<'_, '_>) -> fmt::Result) {
    line.put("\"");
    // Only a damaged format can fail, and what it has written stands.
    let _ = write(&mut Escaped(line));
    line.put("\"");
}

/// The inside of a string.
pub struct Escaped<'a, 'out>(&'a mut Line<'out>);

impl Write for Escaped<'_, '_> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let is_plain = |byte| matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\');
        if text.bytes().fold(true, |plain, byte| plain & is_plain(byte)) {
            return self.0.write_str(text);
        }
        text.chars().try_for_each(|c| match c {
            '"' | '\\' => write!(self.0, "\\{c}"),
            '\n' => self.0.write_str("\\n"),
            _ if c == '\t' || escape::is_needed(c) => write!(self.0, "\\u{:04x}", u32::from(c)),
            _ => self.0.write_char(c),
        })
    }
}
