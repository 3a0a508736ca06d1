//! `error_log`: the latest errors of an instance's files.

use std::collections::VecDeque;

use ftrace_format::render::escape;

use crate::error::Error;
use crate::state::clock::Clock;

const ENTRIES: usize = 8;
/// Characters of a command that are shown on each side of the caret.
const CONTEXT: usize = 120;

#[derive(Default)]
pub struct ErrorLog(VecDeque<String>);

impl ErrorLog {
    /// Shows `input` as the command, unless the error names the part of it that failed.
    pub fn add(&mut self, file: &str, input: &str, error: &Error) {
        let (command, offset) =
            error.position().map_or((input.trim(), 0), |at| (&at.command, at.offset));
        let (before, after) = command.split_at_checked(offset).unwrap_or(("", command));
        // One column for each character, so that the caret lands under the right one.
        let printable = |c: char| if c == '\t' || escape::is_needed(c) { ' ' } else { c };
        let before: String = before
            .chars()
            .skip(before.chars().count().saturating_sub(CONTEXT))
            .map(printable)
            .collect();
        let after: String = after.chars().take(CONTEXT).map(printable).collect();
        let message: String = error.to_string().chars().map(printable).collect();
        let micros = Clock::Mono.now() / 1000;
        let (seconds, micros, column) =
            (micros / 1_000_000, micros % 1_000_000, before.chars().count());
        if self.0.len() == ENTRIES {
            self.0.pop_front();
        }
        self.0.push_back(format!(
            "[{seconds:5}.{micros:06}] {file}: error: {message}\n  Command: {before}{after}\n           {:column$}^\n", ""
        ));
    }

    pub fn text(&self) -> String {
        self.0.iter().map(String::as_str).collect()
    }
}

#[test]
fn a_command_cannot_break_its_line_or_reverse_it() {
    let mut log = ErrorLog::default();
    log.add("filter", "a\u{202e}b\u{2028}c\td", &Error::invalid("no \u{2066}field"));
    let text = log.text();
    assert!(text.is_ascii() && text.contains("Command: a b c d\n"), "{text:?}");
}
