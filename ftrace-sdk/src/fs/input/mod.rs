//! Parsing what was written to a file, in the forms that people really type.

pub mod mangled;

use crate::error::{Errno, Error, Quoted, Result};
use crate::trigger::expr::number;

/// The hint for input that looks like several lines run together.
pub const JOINED_LINES: &str =
    "if this was several lines, note that `curl -d` strips newlines: use `--data-binary`";

pub struct Input<'a> {
    pub bytes: &'a [u8],
    /// `>>`, not `>`.
    pub append: bool,
}

impl<'a> Input<'a> {
    /// All of it, less a byte-order mark and the blanks at both ends.
    pub fn text(&self) -> Result<&'a str> {
        if self.bytes.starts_with(b"\xff\xfe")
            || self.bytes.starts_with(b"\xfe\xff")
            || self.bytes.contains(&0)
        {
            return Err(Error::invalid("the input is UTF-16 or binary; write it as UTF-8 text"));
        }
        let text = str::from_utf8(self.bytes).map_err(|error| {
            Error::invalid(format!(
                "the input is not UTF-8 text, from byte {} on",
                error.valid_up_to()
            ))
        })?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).trim();
        // Skipping this as a comment would empty a filter that the user meant to restore.
        if self.is_one_bare_line() && text.starts_with('#') && !text.ends_with("####") {
            return Err(Error::invalid(
                "the input is one line that starts with #, so all of it is a comment",
            )
            .hint(JOINED_LINES));
        }
        Ok(text)
    }

    /// Whether it has no newline at all, as after `curl -d`.
    pub fn is_one_bare_line(&self) -> bool {
        !self.bytes.contains(&b'\n') && !self.bytes.contains(&b'\r')
    }

    /// The lines that are neither blank nor comments, trimmed.
    pub fn lines(&self) -> Result<impl Iterator<Item = &'a str> + use<'a>> {
        Ok(self.lines_and_comments()?.filter(|line| !line.starts_with('#')))
    }

    /// The lines that are not blank, trimmed.
    pub fn lines_and_comments(&self) -> Result<impl Iterator<Item = &'a str> + use<'a>> {
        Ok(self.text()?.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()))
    }

    /// The items of a list.
    pub fn words(&self) -> Result<impl Iterator<Item = &'a str> + use<'a>> {
        Ok(self.lines()?.flat_map(|line| line.split(is_separator)).filter(|word| !word.is_empty()))
    }

    /// The one value. `wanted` says what it should be, as in "a number".
    pub fn value(&self, wanted: &str) -> Result<&'a str> {
        let mut lines = self.lines()?;
        match (lines.next(), lines.next()) {
            (Some(value), None) => Ok(value),
            (None, _) => Err(Error::invalid(format!("nothing was written; write {wanted}"))),
            (_, Some(extra)) => Err(Error::invalid(format!(
                "{} is one value too many; write {wanted}",
                Quoted(extra)
            ))
            .at_part(self.text()?, extra)),
        }
    }

    /// A decimal number.
    pub fn number(&self) -> Result<u64> {
        decimal(self.value("a number")?)
    }

    /// A decimal number that is at most `max`.
    pub fn number_up_to(&self, max: u64) -> Result<u64> {
        at_most(self.number()?, max)
    }

    /// A whole percentage, with or without its sign.
    pub fn percent(&self) -> Result<u64> {
        let value = self.value("a percentage")?;
        at_most(decimal(value.strip_suffix('%').map_or(value, str::trim_end))?, 100)
    }

    /// A percentage up to 100 that may have a fraction, in thousandths of a percent.
    pub fn thousandths_of_percent(&self) -> Result<u32> {
        let value = self.value("a percentage, such as 3 or 0.5%")?;
        match number::thousandths_of_percent(value)? {
            0 if value.contains(|c| ('1'..='9').contains(&c)) => {
                Err(Error::invalid(format!("{} is too small; the least is 0.001", Quoted(value))))
            }
            thousandths @ 0..=100_000 => Ok(thousandths as u32),
            _ => Err(Error::invalid(format!("{} is too large; the most is 100", Quoted(value)))),
        }
    }

    /// A size in bytes. A number without a unit counts `bare_unit_bytes` each.
    pub fn size(&self, bare_unit_bytes: u64) -> Result<u64> {
        number::bytes(self.value("a size, such as 8M")?, bare_unit_bytes)
    }

    /// `0` or `1`.
    pub fn bit(&self) -> Result<bool> {
        let value = self.value("0 or 1")?;
        match decimal(value) {
            Ok(bit @ (0 | 1)) => Ok(bit == 1),
            _ => Err(Error::invalid(format!("{} is not 0 or 1", Quoted(value)))),
        }
    }

    /// `0` for off, and any other number for on.
    pub fn switch(&self) -> Result<bool> {
        decimal(self.value("0 or 1")?)
            .map(|number| number != 0)
            .map_err(|error| error.hint("write 0 or 1"))
    }
}

fn at_most(number: u64, max: u64) -> Result<u64> {
    if number > max {
        return Err(Error::invalid(format!("{number} is too large; the most is {max}")));
    }
    Ok(number)
}

pub fn is_separator(c: char) -> bool {
    c.is_whitespace() || c == ','
}

pub fn decimal(word: &str) -> Result<u64> {
    let digits = number::without_underscores(word.strip_prefix('+').unwrap_or(word));
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(number::refuse(word, "a whole number of 0 or more", ""));
    }
    digits
        .parse()
        .map_err(|_| Error::new(Errno::ERANGE, format!("{} is too large a number", Quoted(word))))
}

/// The one of `choices` that `word` names, in any case. `what` is its kind, as in "a tracer".
pub fn choose<T>(
    word: &str,
    what: &str,
    choices: impl Iterator<Item = (T, &'static str)>,
) -> Result<T> {
    let mut names = Vec::new();
    for (choice, name) in choices {
        if name.eq_ignore_ascii_case(word) {
            return Ok(choice);
        }
        names.push(name);
    }
    Err(Error::invalid(format!("{} is not {what}; choose from {}", Quoted(word), names.join(", "))))
}
