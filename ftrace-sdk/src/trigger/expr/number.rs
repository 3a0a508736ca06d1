//! Numbers as people type them.

use std::borrow::Cow;
use std::num::IntErrorKind;

use crate::error::{Errno, Error, Quoted, Result};

/// Each unit's spellings, and how many of the smallest unit it stands for.
type Units = [(&'static [&'static str], u64)];

/// A bare `m` is left out: it could mean minutes or milliseconds.
const TIME_UNITS: &Units = &[
    (&["ns", "nsec", "nano", "nanosecond"], 1),
    (&["us", "usec", "micro", "microsecond"], 1_000),
    (&["\u{b5}s", "\u{3bc}s", "\u{b5}sec", "\u{3bc}sec"], 1_000),
    (&["ms", "msec", "milli", "millisecond"], 1_000_000),
    (&["s", "sec", "second"], 1_000_000_000),
    (&["min", "minute"], 60_000_000_000),
    (&["h", "hr", "hour"], 3_600_000_000_000),
];

/// Powers of 1024 however they are spelt, as in the kernel.
const SIZE_UNITS: &Units = &[
    (&["b", "byte"], 1),
    (&["k", "kb", "ki", "kib", "kilobyte"], 1 << 10),
    (&["m", "mb", "mi", "mib", "megabyte"], 1 << 20),
    (&["g", "gb", "gi", "gib", "gigabyte"], 1 << 30),
];

const PERCENT_UNITS: &Units = &[(&["%", "percent"], 1_000)];

/// A whole number in C's bases: `0x` for sixteen, a leading `0` for eight.
pub fn unsigned(text: &str) -> Result<u64> {
    let text = text.trim();
    let bare = without_underscores(text.strip_prefix('+').unwrap_or(text));
    let (digits, base) = match bare.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&bare[2..], 16),
        [b'0', _, ..] => (&bare[1..], 8),
        _ => (&*bare, 10),
    };
    match u64::from_str_radix(digits, base) {
        Ok(number) if !digits.starts_with('+') => Ok(number),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => Err(too_large(text)),
        _ if base == 8 && digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            Err(Error::invalid(format!("{} is not an octal number", Quoted(text)))
                .hint("leave out the leading 0 for a decimal one"))
        }
        _ => Err(refuse(text, "a whole number of 0 or more", "")),
    }
}

/// A decimal time such as `20ms` or `1.5 sec`, in nanoseconds. Without a unit it counts
/// `bare_unit_nanos` each. Parts of a nanosecond are dropped.
pub fn nanos(text: &str, bare_unit_nanos: u64) -> Result<u64> {
    let refusal = || refuse(text, "a time", "write a number, alone or with ns, us, ms, s or min");
    scaled(text, TIME_UNITS, bare_unit_nanos).ok_or_else(refusal)?
}

/// A decimal size such as `8M` or `1.5 MiB`, in bytes. Without a unit it is a whole number, and
/// counts `bare_unit_bytes` each.
pub fn bytes(text: &str, bare_unit_bytes: u64) -> Result<u64> {
    // `1.408` is how much of the world writes 1408.
    let is_bare_fraction = text.contains('.') && !text.contains(char::is_alphabetic);
    let refusal = || refuse(text, "a size", "write a whole number, or one with K, M or G: 1.5M");
    scaled(text, SIZE_UNITS, bare_unit_bytes).filter(|_| !is_bare_fraction).ok_or_else(refusal)?
}

/// A decimal percentage such as `3` or `0.5%`, in thousandths of a percent.
pub fn thousandths_of_percent(text: &str) -> Result<u64> {
    let refusal = || {
        refuse(
            text,
            "a percentage",
            "write a number from 0 to 100, such as 3 or 0.5%; 0 is no limit",
        )
    };
    scaled(text, PERCENT_UNITS, 1_000).ok_or_else(refusal)?
}

/// `None` unless `text` is a decimal number, alone or with one of `units`.
fn scaled(text: &str, units: &Units, bare_unit: u64) -> Option<Result<u64>> {
    let bare = without_underscores(text.trim());
    let bare = bare.strip_prefix('+').unwrap_or(&bare);
    let digits = bare.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(bare.len());
    let (amount, unit) = bare.split_at(digits);
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    let unit = if unit.is_empty() { bare_unit } else { find_unit(unit.trim_start(), units)? };
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return None;
    }
    let value = |digit: u8| u128::from(digit - b'0') * u128::from(unit);
    let parts = fraction.bytes().rev().fold(0, |sum, digit| (sum + value(digit)) / 10);
    let wholes =
        whole.bytes().try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(value(digit)));
    let sum = wholes.and_then(|sum| sum.checked_add(parts)?.try_into().ok());
    Some(sum.ok_or_else(|| too_large(text.trim())))
}

/// Ignores case, and accepts the plural of a name that has three letters or more.
fn find_unit(word: &str, units: &Units) -> Option<u64> {
    let singular = word.strip_suffix(['s', 'S']).filter(|singular| singular.len() >= 3);
    let is_it = |name: &&str| {
        [Some(word), singular].iter().flatten().any(|word| name.eq_ignore_ascii_case(word))
    };
    units.iter().find(|(names, _)| names.iter().any(is_it)).map(|&(_, size)| size)
}

pub fn is_time_unit(word: &str) -> bool {
    find_unit(word, TIME_UNITS).is_some()
}

/// Whether `word` is a unit of time or of size, or a percent sign.
pub fn is_unit(word: &str) -> bool {
    is_time_unit(word) || find_unit(word, SIZE_UNITS).or(find_unit(word, PERCENT_UNITS)).is_some()
}

/// `text` without the `_` that Rust allows between digits.
pub fn without_underscores(text: &str) -> Cow<'_, str> {
    let is_digit = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_hexdigit);
    let bytes = text.as_bytes();
    let is_between = |(at, _): (usize, &str)| {
        is_digit(bytes.get(at.wrapping_sub(1))) && is_digit(bytes.get(at + 1))
    };
    match text.contains('_') && text.match_indices('_').all(is_between) {
        true => text.replace('_', "").into(),
        false => text.into(),
    }
}

/// The error that `text` is not `what`. It adds `hint`, or a hint about commas if one is the cause.
pub fn refuse(text: &str, what: &str, hint: &str) -> Error {
    let is_in_number = |bytes: &[u8]| matches!(bytes, [b'0'..=b'9', b',', b'0'..=b'9']);
    let error = Error::invalid(format!("{} is not {what}", Quoted(text.trim())));
    match text.as_bytes().windows(3).any(is_in_number) {
        true => error.hint("a number has no comma, and its decimal mark is a point"),
        false if hint.is_empty() => error,
        false => error.hint(hint),
    }
}

fn too_large(text: &str) -> Error {
    Error::new(Errno::ERANGE, format!("{} does not fit in 64 bits", Quoted(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_come_in_three_bases() {
        for (text, number) in
            [("10", 10), ("012", 10), ("0XA", 10), (" +10\n", 10), ("000", 0), ("1_000", 1000)]
        {
            assert_eq!(unsigned(text), Ok(number), "{text}");
        }
        for text in ["", "-1", "0x", "0x+1", "++1", "09", "1k", "1 2", "é", "_1", "1__0"] {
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
            ("20sec", 20_000_000_000),
            ("2 Seconds", 2_000_000_000),
            ("1_500 millis", 1_500_000_000),
            ("1.5\u{a0}min", 90_000_000_000),
        ] {
            assert_eq!(nanos(text, 1000), Ok(time), "{text}");
        }
        for text in ["", ".", "ms", "1.2.3", "-1", "0x10", "5m", "1 2", "1,5s", "1ss", "1M"] {
            assert_eq!(nanos(text, 1000).unwrap_err().errno(), Errno::EINVAL, "{text}");
        }
        assert_eq!(nanos(&"9".repeat(60), 1).unwrap_err().errno(), Errno::ERANGE);
    }

    #[test]
    fn sizes_take_fractions_only_with_a_unit() {
        for (text, size) in [("3", 3072), ("1.5M", 3 << 19), ("2 MiB", 2 << 20), ("7 bytes", 7)] {
            assert_eq!(bytes(text, 1024), Ok(size), "{text}");
        }
        for text in ["", "M", "1.408", "1,5M", "8ms", "-1"] {
            assert_eq!(bytes(text, 1024).unwrap_err().errno(), Errno::EINVAL, "{text}");
        }
    }
}
