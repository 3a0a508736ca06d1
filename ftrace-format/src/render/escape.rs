//! Users' text, kept to one line and to its own order. Characters that could end the line, steer a
//! terminal or reverse the text around them become escapes.

use std::fmt::{self, Write};

/// Writes `text` on one line.
#[inline]
pub fn text(text: &str, out: &mut (impl Write + ?Sized)) -> fmt::Result {
    // Without an early exit, this test of the common case compiles to vector instructions.
    let is_plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if is_plain { out.write_str(text) } else { escaping(text, is_needed, out) }
}

/// Writes bytes that are meant as text on one line. Those that are not UTF-8 become `\xNN`.
pub fn bytes(bytes: &[u8], out: &mut (impl Write + ?Sized)) -> fmt::Result {
    for chunk in bytes.utf8_chunks() {
        text(chunk.valid(), out)?;
        chunk.invalid().iter().try_for_each(|byte| write!(out, "\\x{byte:02x}"))?;
    }
    Ok(())
}

/// Writes `text` on one line between two of `quote`, which it cannot then end early.
pub fn quoted(text: &str, quote: char, out: &mut (impl Write + ?Sized)) -> fmt::Result {
    out.write_char(quote)?;
    escaping(text, |c| c == quote || c == '\\' || is_needed(c), out)?;
    out.write_char(quote)
}

/// Whether `c` is a control character other than tab, a line or paragraph separator, or one that
/// changes the direction of text.
pub fn is_needed(c: char) -> bool {
    let is_directional = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    (c.is_control() && c != '\t') || matches!(c, '\u{2028}' | '\u{2029}') || is_directional
}

fn escaping(
    text: &str,
    needs_escape: impl Fn(char) -> bool,
    out: &mut (impl Write + ?Sized),
) -> fmt::Result {
    for piece in text.split_inclusive(&needs_escape) {
        let mut before = piece.chars();
        let Some(last) = before.next_back().filter(|&last| needs_escape(last)) else {
            return out.write_str(piece);
        };
        out.write_str(before.as_str())?;
        match last {
            '\n' => out.write_str("\\n"),
            '\r' => out.write_str("\\r"),
            ' '..='~' => write!(out, "\\{last}"),
            '\0'..='\x7f' => write!(out, "\\x{:02x}", u32::from(last)),
            _ => write!(out, "\\u{{{:x}}}", u32::from(last)),
        }?;
    }
    Ok(())
}

/// Keeps all that is written through it on one line. A newline at the very end is left out.
pub struct OneLine<'a, W: ?Sized> {
    out: &'a mut W,
    held_newline: bool,
}

impl<'a, W: Write + ?Sized> OneLine<'a, W> {
    pub fn new(out: &'a mut W) -> Self {
        Self { out, held_newline: false }
    }
}

impl<W: Write + ?Sized> Write for OneLine<'_, W> {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if piece.is_empty() {
            return Ok(());
        }
        if self.held_newline {
            text("\n", self.out)?;
        }
        self.held_newline = piece.ends_with('\n');
        text(piece.strip_suffix('\n').unwrap_or(piece), self.out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_break_a_line_or_steer_a_terminal_is_escaped() {
        let mut out = String::new();
        bytes(b"a\tb\\ \n\r\0\x1b[0m\x7f\xff", &mut out).unwrap();
        text("é\u{85}\u{2028}\u{202e}\u{2066}", &mut out).unwrap();
        assert_eq!(out, "a\tb\\ \\n\\r\\x00\\x1b[0m\\x7f\\xffé\\u{85}\\u{2028}\\u{202e}\\u{2066}");
    }

    #[test]
    fn quoted_text_cannot_end_its_quotes() {
        let mut out = String::new();
        quoted("a\"b\\\n'", '"', &mut out).unwrap();
        assert_eq!(out, r#""a\"b\\\n'""#);
    }

    #[test]
    fn only_a_last_newline_is_left_out() {
        let mut out = String::new();
        let mut line = OneLine::new(&mut out);
        ["a\n", "", "b\n\n", ""].iter().for_each(|piece| line.write_str(piece).unwrap());
        assert_eq!(out, r"a\nb\n");
    }
}
