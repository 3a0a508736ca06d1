//! `trace_profile`: a line for each function, with the sums of its calls.

use super::calls::notes;
use super::json::{self, Object};
use super::line::{Line, Nanos};
use super::output::{Output, note};
use super::{Document, finished};
use crate::calls::Calls;
use crate::error::Result;
use crate::profile::{FunctionTimes, Profile};
use crate::trace::Trace;

const CAPTIONS: &str = "\
#
#            ---------- SUM OF ALL CALLS ---------   ---- WALL OF ONE CALL -----
#    CALLS      WALL      BUSY SELF BUSY   WAITING       P50       P99       MAX  FUNCTION
";

pub fn text_document(trace: Trace) -> Result<Box<dyn Document>> {
    report(&trace, text)
}

pub fn json_document(trace: Trace) -> Result<Box<dyn Document>> {
    report(&trace, json)
}

fn report(
    trace: &Trace,
    write: fn(&Trace, &[String], &[FunctionTimes<'_>], &mut Line<'_>),
) -> Result<Box<dyn Document>> {
    let tells_time = trace.view().timebase().tells_time();
    let calls = tells_time.then(|| Calls::with_roots(trace, Default::default())).transpose()?;
    let profile = calls.as_ref().map(Profile::of).transpose()?.unwrap_or_default();
    let notes = match &calls {
        Some(calls) if !profile.functions.is_empty() => notes_on(calls, &profile),
        _ => vec![format!("no calls: {}", notes::why_empty(trace))],
    };
    Ok(finished(Output::of(|line| write(trace, &notes, &profile.functions, line))?))
}

fn notes_on(calls: &Calls<'_>, profile: &Profile<'_>) -> Vec<String> {
    let mut notes = vec![format!("functions: {}, most self time first", profile.functions.len())];
    notes.extend(notes::on_records(calls));
    if let count @ 1.. = profile.inexact {
        let what = "calls whose start or end is not known, in the sums but not in P50 and P99";
        notes.push(format!("{what}: {count}"));
    }
    if let count @ 1.. = profile.incomplete {
        notes.push(format!("calls that lack records, and add no self time or waiting: {count}"));
    }
    if !calls.coverage.has_entries
        && profile.inexact < profile.functions.iter().map(|it| it.calls).sum()
    {
        let effect = "short calls count as their callers' self time, and waits are missing";
        notes.push(format!("only exits were recorded, as under tracing_thresh: {effect}"));
    }
    notes
}

fn text(trace: &Trace, notes: &[String], functions: &[FunctionTimes<'_>], line: &mut Line<'_>) {
    note(&format!("tracer: {}", trace.tracer()), line);
    line.put("#\n");
    notes.iter().for_each(|text| note(text, line));
    line.put(if functions.is_empty() { "" } else { CAPTIONS });
    for function in functions {
        line.right(function.calls, 10);
        let sums = [function.wall, function.busy, function.self_busy, function.waiting].map(Some);
        let [p50, p99] = [50.0, 99.0].map(|percent| function.exact.percentile(percent));
        for nanos in sums.into_iter().chain([p50, p99, Some(function.max)]) {
            match nanos {
                None => line.format(format_args!("{:>10}", "-")),
                Some(0) => line.right(0, 10),
                Some(nanos) => line.format(format_args!(" {:9}", Nanos(nanos))),
            }
        }
        line.put("  ");
        line.escaped(function.name);
        line.put("\n");
    }
}

fn json(trace: &Trace, notes: &[String], functions: &[FunctionTimes<'_>], line: &mut Line<'_>) {
    let mut report = Object::new(line);
    report.text("tracer", trace.tracer()).texts("notes", notes);
    json::list(functions, report.key("functions"), |function, line| {
        line.put("\n");
        let mut object = Object::new(line);
        object.text("name", function.name).number("calls", function.calls);
        object.number("failures", function.exact.failures);
        object.number("wall_ns", function.wall).number("busy_ns", function.busy);
        object.number("self_ns", function.self_busy).number("waiting_ns", function.waiting);
        for (key, percent) in [("wall_p50_ns", 50.0), ("wall_p99_ns", 99.0)] {
            function.exact.percentile(percent).inspect(|&nanos| _ = object.number(key, nanos));
        }
        object.number("wall_max_ns", function.max);
    });
    drop(report);
    line.put("\n");
}
