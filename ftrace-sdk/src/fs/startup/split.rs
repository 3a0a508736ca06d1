//! Splitting the variable `FTRACE` into its settings.

use crate::error::{Error, Quoted, Result};
use crate::fs::input::mangled;
use crate::trigger::action;
use crate::trigger::expr::number;

/// `NAME` or `NAME=VALUE`.
pub type Setting<'a> = (&'a str, Option<&'a str>);

/// The settings that need no value.
const FLAGS: [&str; 4] = ["always_on", "stacktrace", "alloc_snapshot", "ftrace_dump_on_oops"];

/// The settings, which have blanks between them. An error ends the list.
pub fn split(variable: &str) -> Vec<Result<Setting<'_>>> {
    let mut rest = variable.trim_start_matches('\u{feff}').trim();
    // An env file of Docker's and `set` on Windows keep the quotes around the whole variable.
    for quote in ['"', '\''] {
        let inner = rest.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote));
        rest = inner.map_or(rest, str::trim);
    }
    let mut settings = Vec::new();
    while !rest.is_empty() {
        match setting(rest) {
            Ok((setting, after)) => {
                settings.push(Ok(setting));
                rest = after.trim_start();
            }
            Err(error) => {
                settings.push(Err(error));
                break;
            }
        }
    }
    settings
}

/// The first setting of `text`, and what follows it.
fn setting(text: &str) -> Result<(Setting<'_>, &str)> {
    let (name, after) =
        text.split_at(text.find(|c: char| c == '=' || c.is_whitespace()).unwrap_or(text.len()));
    let Some(value) = after.trim_start().strip_prefix('=') else {
        return Ok(((name, None), after));
    };
    let value = if begins_setting(value.trim_start()) { value } else { value.trim_start() };
    let (value, after) = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => quoted(&value[1..], quote).ok_or_else(|| {
            let error = Error::invalid(format!("the quote after {} is never closed", Quoted(name)));
            mangled::explain(error, &value.as_bytes()[1..])
        })?,
        // There is no telling where such a value ends, and its pieces must not be taken for
        // settings.
        Some(quote @ ('“' | '”' | '„' | '«' | '‘' | '’')) => {
            let error = Error::invalid(format!("the value of {} is wrongly quoted", Quoted(name)));
            return Err(error.hint(&mangled::typographic(quote).unwrap_or_default()));
        }
        _ => unquoted(value),
    };
    Ok(((name, Some(value)), after))
}

/// Splits `text` at the quote that closes it. The value may have pairs of quotes of its own.
fn quoted(text: &str, quote: char) -> Option<(&str, &str)> {
    let mut candidates = text.match_indices(quote).map(|(at, _)| at).step_by(2);
    let end =
        candidates.find(|at| text[at + 1..].chars().next().is_none_or(char::is_whitespace))?;
    Some((&text[..end], &text[end + 1..]))
}

/// A value ends at a blank, unless what follows plainly belongs to it: a unit, the rest of a list,
/// or a condition. Without that part the value would be accepted, and mean something else.
fn unquoted(text: &str) -> (&str, &str) {
    let (mut end, mut in_condition) = (first_word(text).len(), false);
    loop {
        let (value, rest) = (&text[..end], text[end..].trim_start());
        let word = first_word(rest);
        let in_string = in_condition && value.matches('"').count() % 2 == 1;
        in_condition |= action::split_condition(rest).is_some();
        let is_unit = value.ends_with(|c: char| c.is_ascii_digit()) && number::is_unit(word);
        let belongs = in_condition || is_unit || value.ends_with(',');
        if word.is_empty() || !belongs || begins_setting(rest) && !in_string {
            return text.split_at(end);
        }
        end = text.len() - rest.len() + word.len();
    }
}

fn first_word(text: &str) -> &str {
    &text[..text.find(char::is_whitespace).unwrap_or(text.len())]
}

/// Whether `text` starts with a flag or with `NAME=`, and not with a comparison.
fn begins_setting(text: &str) -> bool {
    let after = text.trim_start_matches(|c: char| c.is_alphanumeric() || "_-/.".contains(c));
    let value = after.trim_start().strip_prefix('=').filter(|_| after.len() < text.len());
    value.is_some_and(|value| !value.starts_with('='))
        || FLAGS.iter().any(|flag| flag.eq_ignore_ascii_case(first_word(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(variable: &str) -> String {
        let settings = split(variable).into_iter().map(|setting| match setting {
            Ok((name, Some(value))) => format!("{name}=[{value}]"),
            Ok((name, None)) => name.to_owned(),
            Err(error) => format!("({error})"),
        });
        settings.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_value_keeps_what_belongs_to_it() {
        for (variable, settings) in [
            ("a=1 z c='x y'\r\n", "a=[1] z c=[x y]"),
            ("a=4096 B", "a=[4096 B]"),
            ("\"a=1 b=2\"", "a=[1] b=[2]"),
            ("a = 1 b= 2 c= d=3", "a=[1] b=[2] c=[] d=[3]"),
            ("a=20 ms b=1.5 MB c=2 x", "a=[20 ms] b=[1.5 MB] c=[2] x"),
            ("a=f, g b=h, stacktrace", "a=[f, g] b=[h,] stacktrace"),
            ("a=f:dump if n >= 1 && m==2 b=1", "a=[f:dump if n >= 1 && m==2] b=[1]"),
            ("a=f:dump if s == \"x y=z\" stacktrace", "a=[f:dump if s == \"x y=z\"] stacktrace"),
            ("a=\"f:dump if s == \"x\" && n\" b", "a=[f:dump if s == \"x\" && n] b"),
        ] {
            assert_eq!(shown(variable), settings, "{variable}");
        }
    }

    #[test]
    fn curly_quotes_are_named() {
        for variable in ["a=1 b=“f:dump if n > 1”", "a=1 b=\"f:dump if n > 1”"] {
            let shown = shown(variable);
            assert!(shown.starts_with("a=[1] (") && shown.contains("is a curly quote"), "{shown}");
        }
    }
}
