//! The names that users choose must be ones that the control files can address.

use syn::{Error, LitStr};

/// The longest name of a directory on common file systems.
const LONGEST_SEGMENT: usize = 255;

/// Checks the name of a function or a scope against the syntax of `set_ftrace_filter`.
pub fn check_site(name: &LitStr) -> syn::Result<()> {
    match site_fault(&name.value()) {
        Some(fault) => Err(Error::new(
            name.span(),
            format!("a filter could not select this name: {fault}; use one like \"db::flush\""),
        )),
        None => Ok(()),
    }
}

fn site_fault(name: &str) -> Option<&'static str> {
    Some(if name.is_empty() {
        "it is empty"
    } else if name.contains(|c: char| c.is_control() || c == '\u{feff}') {
        "it has a control character"
    } else if name.contains(|c: char| c.is_whitespace() || c == ',') {
        "blanks and commas separate names"
    } else if name.split("::").any(|segment| segment.contains(':')) {
        "a single `:` starts a command"
    } else if name.starts_with('!') {
        "a leading `!` removes a name"
    } else if name.starts_with('#') {
        "a leading `#` starts a comment"
    } else if name.contains(['*', '?', '[', '\\']) {
        "`*`, `?`, `[` and `\\` belong to patterns"
    } else if name.bytes().all(|byte| byte.is_ascii_digit()) {
        "a number is an index into the list of functions"
    } else {
        return None;
    })
}

/// Checks the name of a system or an event, which is a directory under `events/`.
pub fn check_segment(name: &LitStr) -> syn::Result<()> {
    match segment_fault(&name.value()) {
        Some(fault) => Err(Error::new(
            name.span(),
            format!("{:?} cannot name a directory under `events/`: {fault}", name.value()),
        )),
        None => Ok(()),
    }
}

fn segment_fault(name: &str) -> Option<&'static str> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    Some(if !name.starts_with(is_word) || !name.chars().all(|c| is_word(c) || c == '-') {
        "use ASCII letters, digits and `_`, and `-` after the first"
    } else if name.len() > LONGEST_SEGMENT {
        "use at most 255 characters"
    } else if ["enable", "filter"].contains(&name) {
        "a control file has that name; choose another"
    } else {
        return None;
    })
}

/// `QueryDone` as `query_done`, and `HTTPError` as `http_error`.
pub fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let ends_word = |before: &char| {
            let starts_word = letters.get(index + 1).is_some_and(|next| next.is_lowercase());
            *before != '_' && (!before.is_uppercase() || starts_word)
        };
        if letter.is_uppercase() && letters[..index].last().is_some_and(ends_word) {
            snake.push('_');
        }
        snake.extend(letter.to_lowercase());
    }
    snake
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_needs_a_name_that_filters_can_address() {
        for good in ["flush", "db::flush", "GET/users", "a!", "a#1", "2nd", "größe", "a.b-c"] {
            assert_eq!(site_fault(good), None, "{good}");
        }
        for bad in ["", "a b", "a,b", "a:b", "a:::b", "!a", "#a", "a\n", "a\0", "12", "a*", "a[0]"]
        {
            assert!(site_fault(bad).is_some(), "{bad}");
        }
    }

    #[test]
    fn an_event_needs_a_name_that_a_directory_can_have() {
        for good in ["db", "query_done", "xhci-hcd", "9p"] {
            assert_eq!(segment_fault(good), None, "{good}");
        }
        for bad in ["", ".", "..", "a/b", "a:b", "a b", "-a", "*", "enable", &"a".repeat(256)] {
            assert!(segment_fault(bad).is_some(), "{bad}");
        }
    }

    #[test]
    fn words_are_split_at_capitals() {
        let snakes = ["QueryDone", "HTTPError", "Utf8Read", "IO", "A_B", "tick"].map(snake_case);
        assert_eq!(snakes, ["query_done", "http_error", "utf8_read", "io", "a_b", "tick"]);
    }
}
