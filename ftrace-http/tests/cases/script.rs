//! The format of the case files: one step a line, where leading and trailing blanks matter.
//!
//! | Line | Meaning |
//! |---|---|
//! | `== NAME` | Starts a case. `(adapted)` marks a result that departs from Linux 6.12's. |
//! | `> FILE TEXT`, `>> FILE TEXT` | Writes or appends TEXT and a newline; `\n \r \t \\` are escapes. |
//! | `mkdir PATH`, `rmdir PATH` | Makes or removes a directory. |
//! | `! ERRNO` | The step above is refused. |
//! | `< FILE` | The file is exactly the lines that follow, each behind `\| `. |
//! | `<~ FILE` | The same, in any order. |
//! | `<? FILE`, `<! FILE` | Each regex that follows matches some line, or none does. |
//!
//! `$TID` is a live thread's id. `$INDEX(f)` is f's line number in `available_filter_functions`.

use std::fs;
use std::path::Path;

pub struct Case {
    /// `FILE: NAME`.
    pub title: String,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub line: usize,
    pub path: String,
    pub action: Action,
}

pub enum Action {
    Change { method: &'static str, body: String, errno: Option<String> },
    Read { check: Check, lines: Vec<String> },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    Exactly,
    AnyOrder,
    Matches,
    NeverMatches,
}

pub fn cases() -> Vec<Case> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let mut cases = Vec::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let file = entry.file_name().into_string().unwrap();
        if file.ends_with(".txt") {
            for (line, number) in fs::read_to_string(entry.path()).unwrap().lines().zip(1..) {
                add_line(&mut cases, &file, line, number)
                    .unwrap_or_else(|| panic!("{file}:{number} is malformed"));
            }
        }
    }
    cases
}

fn add_line(cases: &mut Vec<Case>, file: &str, line: &str, number: usize) -> Option<()> {
    let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
    match verb {
        "" => {}
        "==" => {
            let title = format!("{file}: {rest}");
            cases.iter().all(|case| case.title != title).then_some(())?;
            cases.push(Case { title, steps: Vec::new() });
        }
        "!" | "|" => match (verb, &mut cases.last_mut()?.steps.last_mut()?.action) {
            ("!", Action::Change { errno, .. }) => *errno = Some(rest.to_owned()),
            ("|", Action::Read { lines, .. }) => lines.push(rest.to_owned()),
            _ => return None,
        },
        _ => {
            let (path, text) = rest.split_once(' ').unwrap_or((rest, ""));
            let step = Step { line: number, path: path.to_owned(), action: action(verb, text)? };
            cases.last_mut()?.steps.push(step);
        }
    }
    Some(())
}

fn action(verb: &str, text: &str) -> Option<Action> {
    let change = |method, body| Action::Change { method, body, errno: None };
    let read = |check| Action::Read { check, lines: Vec::new() };
    Some(match verb {
        ">" => change("POST", unescape(text) + "\n"),
        ">>" => change("PATCH", unescape(text) + "\n"),
        "mkdir" => change("PUT", String::new()),
        "rmdir" => change("DELETE", String::new()),
        "<" => read(Check::Exactly),
        "<~" => read(Check::AnyOrder),
        "<?" => read(Check::Matches),
        "<!" => read(Check::NeverMatches),
        _ => return None,
    })
}

fn unescape(text: &str) -> String {
    let plain = |part: &str| part.replace(r"\n", "\n").replace(r"\r", "\r").replace(r"\t", "\t");
    text.split(r"\\").map(plain).collect::<Vec<_>>().join(r"\")
}
