//! A [`Value`] as text on one line. Nothing here allocates.

use std::fmt::{self, Write};

use super::escape;
use crate::value::Value;

/// Writes a value as an event's field shows it: text is bare, and bytes are hexadecimal digits.
pub fn bare(value: Value<'_>, out: &mut (impl Write + ?Sized)) -> fmt::Result {
    match value {
        Value::Unsigned(number) => write!(out, "{number}"),
        Value::Signed(number) => write!(out, "{number}"),
        // `Display` would spell out all the zeros of 1e300.
        Value::F32(number) => write!(out, "{number:?}"),
        Value::F64(number) => write!(out, "{number:?}"),
        Value::Bool(truth) => write!(out, "{truth}"),
        Value::Char(c) => escape::text(c.encode_utf8(&mut [0; 4]), out),
        Value::Str(text) | Value::Formatted(text) => escape::text(text, out),
        Value::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}")),
        Value::CutBytes(bytes) => bare(Value::Bytes(bytes), out).and_then(|()| out.write_char('…')),
    }
}

/// Writes a value as an argument or a result shows it: text is quoted, and bytes are in brackets.
pub fn quoted(value: Value<'_>, out: &mut (impl Write + ?Sized)) -> fmt::Result {
    match value {
        Value::Char(c) => escape::quoted(c.encode_utf8(&mut [0; 4]), '\'', out),
        Value::Str(text) => escape::quoted(text, '"', out),
        Value::Bytes(_) | Value::CutBytes(_) => {
            out.write_char('[')?;
            bare(value, out)?;
            out.write_char(']')
        }
        _ => bare(value, out),
    }
}

/// As [`quoted`], but with integers in hexadecimal.
pub fn hexadecimal(value: Value<'_>, out: &mut (impl Write + ?Sized)) -> fmt::Result {
    match value {
        Value::Unsigned(number) => write!(out, "{number:#x}"),
        Value::Signed(number) => write!(out, "{number:#x}"),
        _ => quoted(value, out),
    }
}
