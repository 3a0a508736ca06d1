//! Naming the cause when a write was changed on its way here: by a word processor, an HTTP client
//! or a shell.

use crate::error::{Errno, Error};

/// Only the start of a long write is looked at.
const MAX_BYTES: usize = 1 << 16;

const SEND_RAW: &str = "send the text as it is, with `curl --data-binary`";

/// Adds to `error` what has happened to `bytes`, the refused write, if that can be told.
pub fn explain(error: Error, bytes: &[u8]) -> Error {
    if ![Errno::EINVAL, Errno::ENOENT, Errno::ENODEV].contains(&error.errno()) {
        return error;
    }
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BYTES)]);
    // An error past the first word means that the word was valid, so it is not a form field's name.
    let is_at_start = error.position().is_none_or(|at| at.offset == 0);
    match cause(text.trim_start_matches('\u{feff}').trim(), is_at_start) {
        Some(cause) => error.hint(&cause),
        None => error,
    }
}

fn cause(text: &str, is_at_start: bool) -> Option<String> {
    let code = code_of(text);
    if text.starts_with("--") && text.to_ascii_lowercase().contains("content-disposition:") {
        Some(format!("the input is a multipart form, as from `curl -F`: {SEND_RAW}"))
    } else if is_url_encoded(&code) {
        Some(format!("the input looks URL-encoded (form-encoded): {SEND_RAW}"))
    } else if let Some(cause) = code.chars().find_map(typographic) {
        Some(cause)
    } else if code.contains("\x1b[") {
        Some("the input has a terminal's colour codes: use --color=never".to_owned())
    } else if ["&gt;", "&lt;", "&amp;", "&quot;"].iter().any(|entity| code.contains(entity)) {
        Some("the input has HTML entities: write >, <, & and \" themselves".to_owned())
    } else if !is_at_start {
        None
    } else if is_form_field(text) {
        Some("the input looks form-encoded, as NAME=VALUE: send the value alone".to_owned())
    } else if text.starts_with('{') && text.ends_with('}') || text.starts_with("[\"") {
        Some("the input looks like JSON: send the value alone, as plain text".to_owned())
    } else if text.starts_with(['"', '\'']) {
        Some("the quotes arrived as part of the input: leave them out".to_owned())
    } else {
        None
    }
}

/// `text` without its comments and the strings in its conditions, which may hold anything.
fn code_of(text: &str) -> String {
    let mut code = String::new();
    for mut rest in text.split(['\n', '\r']).filter(|line| !line.trim_start().starts_with('#')) {
        while let Some(at) = rest.find(['"', '\'']) {
            let (before, after) = (&rest[..at], &rest[at + 1..]);
            code.push_str(before);
            rest = after.split_once(&rest[at..=at]).map_or(after, |(_, after)| after);
        }
        code.extend([rest, "\n"]);
    }
    code
}

/// Whether it has the escape of a blank or a punctuation mark, or `+` where a blank belongs.
fn is_url_encoded(code: &str) -> bool {
    let is_escape = |bytes: &[u8]| matches!(bytes, [b'%', b'0' | b'2' | b'3' | b'5' | b'7', low] if low.is_ascii_hexdigit());
    let is_blank = |bytes: &[u8]| {
        matches!(bytes, [before, b'+', after]
            if before.is_ascii_alphanumeric() && after.is_ascii_alphabetic())
    };
    let has_blanks = code.contains(' ');
    code.as_bytes().windows(3).any(|bytes| is_escape(bytes) || !has_blanks && is_blank(bytes))
}

fn is_form_field(text: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    text.split_once('=').is_some_and(|(name, value)| is_name(name) && !value.starts_with('='))
}

/// The hint for a character that editors and web pages put in place of a plain one.
pub fn typographic(character: char) -> Option<String> {
    let (what, plain) = match character {
        '“' | '”' | '„' | '‟' | '«' | '»' => ("a curly quote", "a straight \""),
        '‘' | '’' | '‚' | '‛' => ("a curly quote", "a straight '"),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => ("a typographic dash", "-"),
        '≥' => ("a mathematical sign", ">="),
        '≤' => ("a mathematical sign", "<="),
        '≠' => ("a mathematical sign", "!="),
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {
            let code = u32::from(character);
            return Some(format!("the input has the invisible character U+{code:04X}: delete it"));
        }
        '\u{ff01}'..='\u{ff5e}' => ("a full-width character", "its ASCII form"),
        _ => return None,
    };
    Some(format!("{character} is {what}: write {plain}"))
}
