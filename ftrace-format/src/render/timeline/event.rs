//! One trace event, on a line of its own.

use std::fmt;

use crate::render::json::{self, Escaped};
use crate::render::line::Line;
use crate::value::Value;

/// An event that is being written. Its own members come first, and then any arguments.
pub struct TraceEvent<'a, 'out> {
    line: &'a mut Line<'out>,
    has_args: bool,
}

impl<'a, 'out> TraceEvent<'a, 'out> {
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
        json::text(text, self.key(key));
        self
    }

    /// A string that `write` makes.
    #[inline]
    pub fn written(
        &mut self,
        key: &str,
        write: impl FnOnce(&mut Escaped<'_, '_>) -> fmt::Result,
    ) -> &mut Self {
        json::string(self.key(key), write);
        self
    }

    #[inline]
    pub fn number(&mut self, key: &str, number: u64) -> &mut Self {
        self.key(key).number(number);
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
        json::value(arg, self.arg_key(name));
        self
    }

    /// An argument that is a list of strings.
    pub fn list_arg<'t>(&mut self, name: &str, texts: impl Iterator<Item = &'t str>) {
        json::list(texts, self.arg_key(name), json::text);
    }

    #[inline]
    fn key(&mut self, key: &str) -> &mut Line<'out> {
        debug_assert!(!self.has_args);
        self.line.put(",\"");
        self.line.put(key);
        self.line.put("\":");
        self.line
    }

    fn arg_key(&mut self, name: &str) -> &mut Line<'out> {
        let is_first = !std::mem::replace(&mut self.has_args, true);
        self.line.put(if is_first { ",\"args\":{" } else { "," });
        json::text(name, self.line);
        self.line.put(":");
        self.line
    }
}

impl Drop for TraceEvent<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        self.line.put(if self.has_args { "}}" } else { "}" });
    }
}
