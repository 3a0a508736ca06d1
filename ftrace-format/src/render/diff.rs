//! `ftrace diff`: for each outermost function, the functions in it that changed most.

use super::calls::notes;
use super::json::{self, Object};
use super::line::{Line, Nanos};
use super::output::{Output, note};
use crate::calls::Calls;
use crate::catalog::brief;
use crate::error::Result;
use crate::kept::Selection;
use crate::profile::diff::{Change, Diff, FunctionChange, Group, MIN_CALLS};
use crate::trace::Trace;

const SIDES: [&str; 2] = ["old", "new"];
/// The most functions that the text shows for one outermost function. JSON has them all.
const MAX_ROWS: usize = 30;
const CAPTIONS: &str = "\
#
# --------- SELF BUSY ---------  ---------- WAITING ----------  ---- CALLS ----
#      OLD       NEW     CHANGE       OLD       NEW     CHANGE      OLD      NEW  FUNCTION
";

/// How `new` differs from `old`, as text.
///
/// # Errors
/// If a capture can no longer be read, or the trees do not fit in memory.
pub fn text(old: &Trace, new: &Trace) -> Result<String> {
    report([old, new], write_text)
}

/// As [`text`], but as JSON.
pub fn json(old: &Trace, new: &Trace) -> Result<String> {
    report([old, new], write_json)
}

fn report(
    traces: [&Trace; 2],
    write: fn(&[String], &[Group<'_>], &mut Line<'_>),
) -> Result<String> {
    let [old, new] = traces.map(|trace| trace.with_kept_records(Selection::Typical));
    let traces = [old?, new?];
    let calls = [traces[0].calls()?, traces[1].calls()?];
    let mut notes = Vec::new();
    for (side, calls) in SIDES.iter().zip(&calls) {
        if !calls.trace().view().timebase().tells_time() || calls.trees().next().is_none() {
            let reason = notes::why_empty(calls.trace());
            notes.push(format!("nothing to compare: the {side} trace has no calls: {reason}"));
        }
    }
    if !notes.is_empty() {
        return Ok(Output::of(|line| write(&notes, &[], line))?);
    }
    let diff = Diff::of([&calls[0], &calls[1]])?;
    let notes = notes_on(&calls, &diff);
    Ok(Output::of(|line| write(&notes, &diff.groups, line))?)
}

fn notes_on(calls: &[Calls<'_>; 2], diff: &Diff<'_>) -> Vec<String> {
    let mut notes = vec![
        "means for one outermost call, largest change first; ~ marks one that may be noise".into(),
    ];
    for ((side, calls), left_out) in SIDES.iter().zip(calls).zip(diff.left_out) {
        notes.extend(notes::on_records(calls).iter().map(|note| format!("{side}: {note}")));
        if left_out > 0 {
            notes.push(format!("{side}: trees left out as open or incomplete: {left_out}"));
        }
        if !calls.coverage.has_entries {
            notes.push(format!(
                "{side}: only exits were recorded: short calls and waits are missing"
            ));
        }
    }
    if diff.has_inner_calls {
        notes
            .push("a trace has no whole tree, so the whole calls inside trees are compared".into());
    }
    if diff.groups.iter().all(|group| group.trees.contains(&0)) {
        notes.push("nothing to compare: no outermost function has whole calls in both".into());
    }
    notes
}

/// `new` or `vanished`, for what only one trace has.
fn presence(is_in: [bool; 2]) -> Option<&'static str> {
    match is_in {
        [false, _] => Some("new"),
        [_, false] => Some("vanished"),
        _ => None,
    }
}

fn function_presence(function: &FunctionChange<'_>) -> Option<&'static str> {
    presence([function.calls.old > 0.0, function.calls.new > 0.0])
}

fn has_too_few(group: &Group<'_>) -> bool {
    group.trees.iter().any(|&trees| trees < MIN_CALLS)
}

fn time(nanos: f64) -> String {
    match nanos.round() as u64 {
        0 => "0".into(),
        nanos => Nanos(nanos).to_string(),
    }
}

/// `+1.20 us`, or `~-3 ns` if it may be noise.
fn difference(change: Change) -> String {
    let size = time((change.new - change.old).abs());
    let sign = if change.new < change.old { '-' } else { '+' };
    match (&*size, change.is_clear) {
        ("0", _) => size,
        (_, true) => format!("{sign}{size}"),
        (_, false) => format!("~{sign}{size}"),
    }
}

fn write_text(notes: &[String], groups: &[Group<'_>], line: &mut Line<'_>) {
    notes.iter().for_each(|text| note(text, line));
    line.put(if groups.is_empty() { "" } else { CAPTIONS });
    for group @ Group { label, trees: [old, new], wall, functions } in groups {
        line.put("\n");
        line.escaped(label);
        if let Some(presence) = presence([*old > 0, *new > 0]) {
            let (calls, wall) = (old + new, time(wall.old + wall.new));
            line.format(format_args!(" [{presence}]   {calls} calls   wall {wall}\n"));
            continue;
        }
        let (before, after, change) = (time(wall.old), time(wall.new), difference(*wall));
        line.format(format_args!(
            "   {old} -> {new} calls   wall {before} -> {after} ({change})\n"
        ));
        if has_too_few(group) {
            note(
                &format!("too few calls to tell change from noise: each trace needs {MIN_CALLS}"),
                line,
            );
        }
        for function in functions.iter().take(MAX_ROWS) {
            for change in [function.self_busy, function.waiting] {
                let (old, new) = (time(change.old), time(change.new));
                line.format(format_args!(" {old:>9} {new:>9} {:>10}", difference(change)));
            }
            line.format(format_args!(" {:8.2} {:8.2}  ", function.calls.old, function.calls.new));
            line.escaped(brief(function.name));
            function_presence(function).inspect(|word| line.format(format_args!(" [{word}]")));
            line.put("\n");
        }
        if functions.len() > MAX_ROWS {
            note(&format!("and {} functions that changed less", functions.len() - MAX_ROWS), line);
        }
    }
}

fn write_json(notes: &[String], groups: &[Group<'_>], line: &mut Line<'_>) {
    let change = |change: Change, line: &mut Line<'_>| {
        let mut object = Object::new(line);
        object.key("old").format(format_args!("{:.3}", change.old));
        object.key("new").format(format_args!("{:.3}", change.new));
        object.flag("clear", change.is_clear);
    };
    let mut report = Object::new(line);
    json::list(groups, report.texts("notes", notes).key("roots"), |group, line| {
        line.put("\n");
        let mut object = Object::new(line);
        object.text("name", &group.label);
        object.text("status", presence(group.trees.map(|trees| trees > 0)).unwrap_or("both"));
        object.number("old_calls", group.trees[0]).number("new_calls", group.trees[1]);
        change(group.wall, object.flag("too_few", has_too_few(group)).key("wall_ns"));
        json::list(&group.functions, object.key("functions"), |function, line| {
            let mut object = Object::new(line);
            object.text("name", brief(function.name));
            object.text("status", function_presence(function).unwrap_or("both"));
            change(function.self_busy, object.key("self_ns"));
            change(function.waiting, object.key("waiting_ns"));
            change(function.calls, object.key("calls"));
        });
    });
    drop(report);
    line.put("\n");
}
