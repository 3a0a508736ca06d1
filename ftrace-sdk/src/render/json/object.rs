//! One trace event, on one line.

use std::fmt::{self, Write};

use crate::render::line::Line;
use crate::render::value;
use crate::value::Value;

/// JavaScript reads larger integers wrongly, so they are written as strings.
const MAX_EXACT: u64 = 1 << 53;

/// An event that is being written. Its own members come first, then any arguments.
pub struct Object<'a, 'out> {
    line: &'a mut Line<'out>,
    has_args: bool,
}

impl<'a, 'out> Object<'a, 'out> {
    /// Begins an event that follows another.
    #[inline]
    pub fn begin(line: &'a mut Line<'out>, phase: &str) -> Self {
        line.put(",\n{\"ph\":\"");
        line.put(phase);
        line.put("\"");
        Self { line, has_args: false }
    }

    #[inline]
    pub fn text(&mut self, key: &str, text: &str) -> &mut Self {
        self.written(key, |out| out.write_str(text))
    }

    /// A string that `write` makes.
    #[inline]
    pub fn written(
        &mut self,
        key: &str,
        write: impl FnOnce(&mut Escaped<'_, '_>) -> fmt::Result,
    ) -> &mut Self {
        self.key(key);
        string(self.line, write);
        self
    }

    #[inline]
    pub fn number(&mut self, key: &str, number: u64) -> &mut Self {
        self.key(key);
        self.line.number(number);
        self
    }

    /// Nanoseconds, in the format's unit.
    #[inline]
    pub fn micros(&mut self, key: &str, nanos: u64) -> &mut Self {
        self.number(key, nanos / 1000);
        self.line.put(".");
        self.line.zero_padded(nanos % 1000, 3);
        self
    }

    pub fn arg(&mut self, name: &str, arg: Value<'_>) -> &mut Self {
        self.arg_key(name);
        let line = &mut *self.line;
        match arg {
            Value::Unsigned(number) if number < MAX_EXACT => line.number(number),
            Value::Signed(number) if number.unsigned_abs() < MAX_EXACT => {
                _ = value::bare(arg, line)
            }
            Value::F32(number) if number.is_finite() => _ = value::bare(arg, line),
            Value::F64(number) if number.is_finite() => _ = value::bare(arg, line),
            Value::Bool(_) => _ = value::bare(arg, line),
            Value::Str(text) | Value::Formatted(text) => string(line, |out| out.write_str(text)),
            Value::Char(c) => string(line, |out| out.write_char(c)),
            _ => string(line, |out| value::bare(arg, out)),
        }
        self
    }

    /// An argument that is a list of strings.
    pub fn list_arg<'t>(&mut self, name: &str, texts: impl Iterator<Item = &'t str>) {
        self.arg_key(name);
        self.line.put("[");
        for (index, text) in texts.enumerate() {
            self.line.put(if index == 0 { "" } else { "," });
            string(self.line, |out| out.write_str(text));
        }
        self.line.put("]");
    }

    #[inline]
    fn key(&mut self, key: &str) {
        debug_assert!(!self.has_args);
        self.line.put(",\"");
        self.line.put(key);
        self.line.put("\":");
    }

    fn arg_key(&mut self, name: &str) {
        let is_first = !std::mem::replace(&mut self.has_args, true);
        self.line.put(if is_first { ",\"args\":{" } else { "," });
        string(self.line, |out| out.write_str(name));
        self.line.put(":");
    }
}

impl Drop for Object<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        self.line.put(if self.has_args { "}}" } else { "}" });
    }
}

#[inline]
pub fn string(line: &mut Line<'_>, write: impl FnOnce(&mut Escaped<'_, '_>) -> fmt::Result) {
    line.put("\"");
    // Only a program's own format can fail, and what it has written stands.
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
            _ if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') => {
                write!(self.0, "\\u{:04x}", u32::from(c))
            }
            _ => self.0.write_char(c),
        })
    }
}
