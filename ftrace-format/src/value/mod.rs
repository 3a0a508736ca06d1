//! The values that records carry: arguments, results, events' fields and messages' parts.

// Each is stored as a word of a 4-bit tag and 28 bits of small number or length, then any more
// words that it needs.

mod decode;
mod encode;
#[doc(hidden)]
pub mod words;

pub use decode::Values;
#[doc(hidden)]
pub use encode::{ARGUMENT_TEXT, Encoder};

/// One value, borrowed from the program or from a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// Any unsigned integer of up to 64 bits.
    Unsigned(u64),
    /// Any signed integer of up to 64 bits.
    Signed(i64),
    /// Kept apart from `F64`, because widening would change its printed digits.
    F32(f32),
    /// A double-precision number.
    F64(f64),
    /// True or false.
    Bool(bool),
    /// A character.
    Char(char),
    /// A string. One that was cut ends in `…`.
    Str(&'a str),
    /// What a value's `Debug` wrote, to be shown without quotes. Cut like a string.
    Formatted(&'a str),
    /// A byte slice.
    Bytes(&'a [u8]),
    /// The start of a byte slice that was too long.
    CutBytes(&'a [u8]),
}

/// What a field holds, so that filters, histograms and formats can be checked when written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An unsigned integer of this many bytes.
    Unsigned(u8),
    /// A signed integer of this many bytes.
    Signed(u8),
    /// A floating-point number.
    Float,
    /// True or false.
    Bool,
    /// A string.
    Str,
    /// A byte slice.
    Bytes,
    /// Unsigned nanoseconds. Only these fields take units in expressions.
    Time,
    /// Known only when recorded, as a function's arguments are.
    Any,
}

/// A named value of an event or a call.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// The name in filters and traces.
    pub name: &'static str,
    /// What it holds.
    pub kind: Kind,
}

mod tag {
    pub const SMALL_UNSIGNED: u32 = 0;
    pub const SMALL_SIGNED: u32 = 1;
    pub const UNSIGNED: u32 = 2;
    pub const SIGNED: u32 = 3;
    pub const F32: u32 = 4;
    pub const F64: u32 = 5;
    pub const BOOL: u32 = 6;
    pub const CHAR: u32 = 7;
    pub const STR: u32 = 8;
    pub const FORMATTED: u32 = 9;
    pub const BYTES: u32 = 10;
    pub const CUT_BYTES: u32 = 11;
    pub const BITS: u32 = 4;
}
