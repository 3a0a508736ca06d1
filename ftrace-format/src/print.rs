//! Applies the format of a message or an event to recorded values. Nothing here allocates.
//!
//! A format is a `format!` string whose placeholders give their values by number:
//! `{0:>8.2}`, `{2:1$}`. Two styles are our own, for a number of nanoseconds: `{0:us}` prints whole
//! microseconds, and `{0:s}` seconds with nine places.

use std::fmt::{
    self, Binary, Debug, Display, LowerExp, LowerHex, Octal, UpperExp, UpperHex, Write,
};
use std::time::Duration;

use crate::value::{Kind, Value, Values};

/// The largest width or precision. The standard library panics on very large ones.
pub const MAX_COUNT: usize = 2048;
/// A format stops after this many bytes of text.
const MAX_TEXT: usize = 64 << 10;
/// A fill character cannot be chosen at run time. So padding is done with this noncharacter, and
/// [`Output`] puts the real one in its place.
const FILL: char = '\u{10ffff}';

/// Writes `values` in `format`. `kind_of` gives the declared kind of each value, if it has one.
pub fn write(
    format: &str,
    values: Values<'_>,
    kind_of: impl Fn(usize) -> Kind,
    out: &mut dyn Write,
) -> fmt::Result {
    let (mut rest, mut out) = (format, Output { out, room: MAX_TEXT, fill: FILL });
    while let Some(brace) = rest.find(['{', '}']) {
        let (text, from_brace) = rest.split_at(brace);
        out.write_str(text)?;
        let (brace, after) = from_brace.split_at(1);
        if let Some(after) = after.strip_prefix(brace) {
            out.write_str(brace)?;
            rest = after;
            continue;
        }
        let (placeholder, after) = Placeholder::parse(after, values).ok_or(fmt::Error)?;
        let value = { values }.nth(placeholder.index).ok_or(fmt::Error)?;
        let styled = Styled { value, kind: kind_of(placeholder.index), style: placeholder.style };
        placeholder.write(styled, &mut out)?;
        rest = after;
    }
    out.write_str(rest)
}

struct Placeholder<'a> {
    index: usize,
    fill: char,
    align: Option<char>,
    has_plus: bool,
    is_alternate: bool,
    has_zeros: bool,
    width: usize,
    precision: Option<usize>,
    style: &'a str,
}

impl<'a> Placeholder<'a> {
    /// Reads what follows an opening brace, and gives the text after the closing one.
    fn parse(mut text: &'a str, values: Values<'_>) -> Option<(Self, &'a str)> {
        let text = &mut text;
        let index = number(text)?;
        let (mut fill, mut align) = (' ', None);
        if eat(text, ':') {
            if text.chars().nth(1).is_some_and(|second| "<^>".contains(second)) {
                fill = text.chars().next()?;
                eat(text, fill);
            }
            align = "<^>".chars().find(|&align| eat(text, align));
        }
        let has_plus = eat(text, '+');
        eat(text, '-');
        let is_alternate = eat(text, '#');
        let has_zeros = !text.starts_with("0$") && eat(text, '0');
        let width = count(text, values).unwrap_or(0);
        let precision = eat(text, '.').then(|| count(text, values)).flatten();
        let (style, rest) = text.split_once('}')?;
        let placeholder =
            Self { index, fill, align, has_plus, is_alternate, has_zeros, width, precision, style };
        Some((placeholder, rest))
    }

    /// Flags too are fixed when a format is compiled, so every combination of them is.
    fn write(&self, value: Styled<'_>, out: &mut Output<'_>) -> fmt::Result {
        let (width, precision) = (self.width, self.precision);
        macro_rules! with_flags {
            ([$($chosen:literal)*]) => {
                match precision {
                    None => write!(out, concat!("{0:", $($chosen,)* "1$}"), value, width),
                    Some(precision) => {
                        write!(out, concat!("{0:", $($chosen,)* "1$.2$}"), value, width, precision)
                    }
                }
            };
            ([$($chosen:literal)*] $is_set:ident $flag:literal $($later:tt)*) => {
                if self.$is_set {
                    with_flags!([$($chosen)* $flag] $($later)*)
                } else {
                    with_flags!([$($chosen)*] $($later)*)
                }
            };
        }
        macro_rules! aligned {
            ($($align:literal)?) => {
                with_flags!([$($align)?] has_plus "+" is_alternate "#" has_zeros "0")
            };
        }
        out.fill = if self.align.is_some() { self.fill } else { FILL };
        match self.align {
            None => aligned!(),
            Some('<') => aligned!("\u{10ffff}<"),
            Some('^') => aligned!("\u{10ffff}^"),
            Some(_) => aligned!("\u{10ffff}>"),
        }
    }
}

fn eat(text: &mut &str, prefix: char) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

fn number(text: &mut &str) -> Option<usize> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    digits.parse().ok()
}

/// A width or a precision: a number, or `N$` for the value numbered N.
fn count(text: &mut &str, mut values: Values<'_>) -> Option<usize> {
    let number = number(text)?;
    let count = match eat(text, '$').then(|| values.nth(number)) {
        None => number,
        Some(Some(Value::Unsigned(count))) => count.try_into().unwrap_or(usize::MAX),
        // Formatting an earlier value panicked, so this one was not recorded.
        Some(_) => 0,
    };
    Some(count.min(MAX_COUNT))
}

/// Displays a recorded value as its own type would under `style`.
#[derive(Clone, Copy)]
struct Styled<'a> {
    value: Value<'a>,
    kind: Kind,
    style: &'a str,
}

impl Styled<'_> {
    fn plain(&self, value: impl Display + Debug, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.style.ends_with('?') { Debug::fmt(&value, f) } else { Display::fmt(&value, f) }
    }

    fn number<T>(&self, number: T, f: &mut fmt::Formatter<'_>) -> fmt::Result
    where
        T: Display + Debug + LowerExp + UpperExp,
    {
        match self.style {
            "e" => LowerExp::fmt(&number, f),
            "E" => UpperExp::fmt(&number, f),
            _ => self.plain(number, f),
        }
    }

    /// `None` unless the style shows an integer's bits.
    fn bits(&self, bits: u64, f: &mut fmt::Formatter<'_>) -> Option<fmt::Result> {
        Some(match self.style {
            "x" | "x?" => LowerHex::fmt(&bits, f),
            "X" | "X?" => UpperHex::fmt(&bits, f),
            "o" => Octal::fmt(&bits, f),
            "b" => Binary::fmt(&bits, f),
            _ => return None,
        })
    }

    fn bytes(&self, bytes: &[u8], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let styled = |&byte: &u8| Self { value: Value::Unsigned(byte.into()), ..*self };
        f.debug_list().entries(bytes.iter().map(styled)).finish()
    }
}

impl Display for Styled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.value, self.style, self.kind) {
            (Value::Unsigned(nanos), "us", _) => Display::fmt(&(nanos / 1000), f),
            (Value::Unsigned(nanos), "s", _) => {
                write!(f, "{}.{:09}", nanos / 1_000_000_000, nanos % 1_000_000_000)
            }
            (Value::Unsigned(nanos), _, Kind::Time) => Debug::fmt(&Duration::from_nanos(nanos), f),
            (Value::Unsigned(n), ..) => self.bits(n, f).unwrap_or_else(|| self.number(n, f)),
            (Value::Signed(n), _, kind) => {
                let size = if let Kind::Signed(size @ 1..8) = kind { size } else { 8 };
                let bits = n.cast_unsigned() & u64::MAX >> (64 - 8 * size);
                self.bits(bits, f).unwrap_or_else(|| self.number(n, f))
            }
            (Value::F32(n), ..) => self.number(n, f),
            (Value::F64(n), ..) => self.number(n, f),
            (Value::Bool(truth), ..) => self.plain(truth, f),
            (Value::Char(c), ..) => self.plain(c, f),
            (Value::Str(text), ..) => self.plain(text, f),
            // It was formatted when it was recorded, padding and all.
            (Value::Formatted(text), ..) => f.write_str(text),
            (Value::Bytes(bytes), ..) => self.bytes(bytes, f),
            (Value::CutBytes(bytes), ..) => self.bytes(bytes, f).and_then(|()| f.write_str("…")),
        }
    }
}

impl Debug for Styled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// Puts `fill` in place of [`FILL`], and fails once `room` is used up.
struct Output<'a> {
    out: &'a mut dyn Write,
    room: usize,
    fill: char,
}

impl Write for Output<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.room = self.room.checked_sub(text.len()).ok_or(fmt::Error)?;
        if self.fill == FILL {
            return self.out.write_str(text);
        }
        text.chars().try_for_each(|c| self.out.write_char(if c == FILL { self.fill } else { c }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Encoder;

    fn printed(format: &str, values: &[Value<'_>], kind: Kind) -> (String, fmt::Result) {
        let (mut encoder, mut text) = (Encoder::new(values.len(), usize::MAX), String::new());
        values.iter().for_each(|&value| encoder.value(value));
        let result = write(format, Values::new(encoder.encoded()), |_| kind, &mut text);
        (text, result)
    }

    macro_rules! assert_as_compiled {
        ($value:expr, $recorded:expr, $kind:expr, $($format:literal),+) => {$(
            assert_eq!(printed($format, &[$recorded], $kind), (format!($format, $value), Ok(())));
        )+};
    }

    #[test]
    fn a_format_prints_what_the_compiled_one_does() {
        use Value::*;
        assert_as_compiled!(
            42_u8,
            Unsigned(42),
            Kind::Any,
            "a{0}b",
            "{{{0:}}}",
            "{0:+}",
            "{0:#06x}"
        );
        assert_as_compiled!(
            42_u8,
            Unsigned(42),
            Kind::Any,
            "{0:*^7}|",
            "{0:<05}",
            "{0:}>4o}",
            "{0:e}"
        );
        assert_as_compiled!(
            -2_i16,
            Signed(-2),
            Kind::Signed(2),
            "{0:X}",
            "{0:#b}",
            "{0:04}",
            "{0:x?}"
        );
        assert_as_compiled!(1.25_f32, F32(1.25), Kind::Float, "{0:é>+8.1}", "{0:?}", "{0:08.3E}");
        assert_as_compiled!(
            "é\n",
            Str("é\n"),
            Kind::Str,
            "{0:>4}",
            "{0:.1}",
            "{0:-<9?}",
            "{0:04}|"
        );
        assert_as_compiled!('x', Char('x'), Kind::Any, "{0:^4}|", "{0:?}");
        assert_as_compiled!(true, Bool(true), Kind::Bool, "{0:6}|", "{0:?}");
        assert_as_compiled!(
            [1_u8, 200],
            Bytes(&[1, 200]),
            Kind::Bytes,
            "{0:?}",
            "{0:02x?}",
            "{0:#?}"
        );
        let time = Duration::from_micros(1500);
        assert_as_compiled!(time, Unsigned(1_500_000), Kind::Time, "{0:?}", "{0:_>10.3?}");
    }

    #[test]
    fn values_can_give_a_width_and_a_precision() {
        let values = [Value::Unsigned(7), Value::Unsigned(u64::MAX), Value::F64(0.5)];
        assert_eq!(printed("{2:0$}|{2:00$}", &values, Kind::Any).0, "    0.5|00000.5");
        assert_eq!(printed("{2:.1$}", &values, Kind::Any).0.len(), 2 + MAX_COUNT);
    }

    #[test]
    fn nanoseconds_print_in_larger_units() {
        let text = printed("{0:5us}|{0:s}", &[Value::Unsigned(2_000_999)], Kind::Time).0;
        assert_eq!(text, " 2000|0.002000999");
    }

    #[test]
    fn a_damaged_format_stops_where_it_fails() {
        for format in ["a{", "a}", "a{x}", "a{1}", "a{0:"] {
            let expected = ("a".into(), Err(fmt::Error));
            assert_eq!(printed(format, &[Value::Bool(true)], Kind::Any), expected);
        }
        let (text, result) = printed(&"{0:2000}".repeat(999), &[Value::Bool(true)], Kind::Any);
        assert!(result.is_err() && text.len() <= MAX_TEXT);
    }
}
