//! Numbers as people type them.

use std::num::IntErrorKind;

use crate::error::{Errno, Error, Quoted, Result};

const UNITS: [(&str, u64); 6] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
];

/// A whole number in C's bases: `0x` for sixteen, a leading `0` for eight.
pub fn unsigned(text: &str) -> Result<u64> {
    let text = text.trim();
    let bare = text.strip_prefix('+').unwrap_or(text);
    let (digits, base) = match bare.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&bare[2..], 16),
        [b'0', _, ..] => (&bare[1..], 8),
        _ => (bare, 10),
    };
    match u64::from_str_radix(digits, base) {
        Ok(number) if !digits.starts_with('+') => Ok(number),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => Err(too_large(text)),
        _ if base == 8 && digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            Err(Error::invalid(format!("{} is not an octal number", Quoted(text)))
                .hint("leave out the leading 0 for a decimal one"))
        }
        _ => Err(Error::invalid(format!("{} is not a whole number of 0 or more", Quoted(text)))),
    }
}

/// A decimal time such as `20ms` or `1.5s`, in nanoseconds. Without a unit it counts
/// `bare_unit_nanos` each. Parts of a nanosecond are dropped.
pub fn nanos(text: &str, bare_unit_nanos: u64) -> Result<u64> {
    let text = text.trim();
    let bare = text.strip_prefix('+').unwrap_or(text);
    let digits = bare.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(bare.len());
    let (amount, unit) = bare.split_at(digits);
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    let unit = if unit.is_empty() { Some(bare_unit_nanos) } else { unit_nanos(unit.trim_start()) };
    let well_formed = whole.len() + fraction.len() > 0 && !fraction.contains('.');
    let Some(unit) = unit.filter(|_| well_formed) else {
        return Err(Error::invalid(format!("{} is not a time", Quoted(text)))
            .hint("write a number, alone or with ns, us, ms or s"));
    };
    let value = |digit: u8| u128::from(digit - b'0') * u128::from(unit);
    let parts = fraction.bytes().rev().fold(0, |sum, digit| (sum + value(digit)) / 10);
    let wholes =
        whole.bytes().try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(value(digit)));
    wholes.and_then(|sum| sum.checked_add(parts)?.try_into().ok()).ok_or_else(|| too_large(text))
}

/// How many nanoseconds a unit such as `ms` stands for.
pub fn unit_nanos(unit: &str) -> Option<u64> {
    UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)).map(|&(_, nanos)| nanos)
}

fn too_large(text: &str) -> Error {
    Error::new(Errno::ERANGE, format!("{} does not fit in 64 bits", Quoted(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_come_in_three_bases() {
        for (text, number) in [("10", 10), ("012", 10), ("0XA", 10), (" +10\n", 10), ("000", 0)] {
            assert_eq!(unsigned(text), Ok(number), "{text}");
        }
        for text in ["", "-1", "0x", "0x+1", "++1", "09", "1k", "1 2", "é"] {
            assert_eq!(unsigned(text).unwrap_err().errno(), Errno::EINVAL, "{text}");
        }
        assert_eq!(unsigned("18446744073709551616").unwrap_err().errno(), Errno::ERANGE);
    }

    #[test]
    fn times_are_decimal_and_take_units() {
        for (text, time) in [
            ("010", 10_000),
            ("1.5", 1_500),
            ("20MS", 20_000_000),
            ("1.25 s", 1_250_000_000),
            ("10µs", 10_000),
            (".5us", 500),
            ("1.9ns", 1),
        ] {
            assert_eq!(nanos(text, 1000), Ok(time), "{text}");
        }
        for text in ["", ".", "ms", "1.2.3", "-1", "0x10", "5m", "1 2"] {
            assert_eq!(nanos(text, 1000).unwrap_err().errno(), Errno::EINVAL, "{text}");
        }
        assert_eq!(nanos(&"9".repeat(60), 1).unwrap_err().errno(), Errno::ERANGE);
    }
}
