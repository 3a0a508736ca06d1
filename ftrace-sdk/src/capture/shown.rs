//! A message's values, read back for its format.

use std::fmt::{self, Binary, Debug, Display, LowerExp, LowerHex, Octal, UpperExp, UpperHex};

use crate::value::{Value, Values};

/// The most that an argument can set a width or a precision to: as much as a record holds. The
/// standard library panics on very large ones, and a reader must not.
const MAX_COUNT: usize = 2048;

/// A width or a precision that an argument gives.
#[inline]
pub fn count(count: &usize) -> usize {
    MAX_COUNT.min(*count)
}

/// Reads a width or a precision.
pub fn next_count(values: &mut Values<'_>) -> Result<usize, fmt::Error> {
    match values.next() {
        Some(Value::Unsigned(n)) => Ok(count(&(n as usize))),
        // The formatting of a value before this one panicked.
        Some(_) => Ok(0),
        None => Err(fmt::Error),
    }
}

/// Reads the value of a placeholder.
pub fn next_shown<'a>(values: &mut Values<'a>) -> Result<Shown<'a>, fmt::Error> {
    values.next().map(Shown).ok_or(fmt::Error)
}

/// Formats a raw value as its own type would. Text that was formatted in place stands as it is.
pub struct Shown<'a>(Value<'a>);

macro_rules! styles {
    ($($($style:ident),+ => $variants:tt;)*) => {$($(styles!($style $variants);)+)*};
    ($style:ident [$($variant:ident),*]) => {
        impl $style for Shown<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $(Value::$variant(value) => $style::fmt(&value, f),)*
                    Value::Formatted(text) => f.write_str(text),
                    _ => Err(fmt::Error),
                }
            }
        }
    };
}
styles! {
    Display, Debug => [Unsigned, Signed, F32, F64, Bool, Char, Str];
    LowerExp, UpperExp => [Unsigned, Signed, F32, F64];
    Binary, Octal, LowerHex, UpperHex => [Unsigned];
}
