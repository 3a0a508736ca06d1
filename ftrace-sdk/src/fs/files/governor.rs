//! `overhead_budget` and `muted_functions`: the governor.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::control::governor::Governor;
use crate::control::governor::policy::{LEAST_LOAD, Part, Report};
use crate::error::Result;
use crate::fs::file::File;
use crate::fs::row::{FileContext, Row};
use crate::state::site;

pub fn rows() -> Vec<Row> {
    vec![
        Row::top(
            "overhead_budget",
            "The percentage of the program's CPU time that tracing may cost, or 0 for no limit.",
        )
        .line(|at| budget(&at.control.governor))
        .sets(|at, input| at.control.governor.set_budget(input.thousandths_of_percent()?)),
        Row::top(
            "muted_functions",
            "The estimated cost of tracing, and the functions that are muted to keep it in budget.",
        )
        .opens(open),
    ]
}

/// In percent.
fn budget(governor: &Governor) -> f64 {
    f64::from(governor.budget()) / f64::from(Governor::WHOLE / 100)
}

fn open(at: &FileContext<'_>) -> Result<impl FnOnce() -> Result<File> + use<>> {
    let governor = &at.control.governor;
    let (budget, record_nanos) = (budget(governor), governor.record_nanos());
    let report = governor.report().ok_or("overhead_budget is 0");
    let report = report.and_then(|report| at.control.governs().map(|()| report));
    Ok(move || {
        File::text(match report {
            Err(reason) => format!("# nothing is muted: {reason}\n"),
            Ok(report) => costs(&report, budget, record_nanos) + &functions(&report),
        })
    })
}

fn describe(part: Part) -> &'static str {
    match part {
        Part::Callees => "functions that could be muted",
        Part::Rotation => "muted functions, in their turns",
        Part::Roots => "roots and linked tasks, which are never muted",
        Part::Spared => "functions that are named, have a trigger or are wanted by something else",
        Part::Other => "events, and async calls that began before they were muted",
        Part::Worker => "the background thread (measured)",
    }
}

fn costs(report: &Report, budget: f64, record_nanos: Option<f64>) -> String {
    let mut text = format!("# budget: {budget}% of the program's CPU time");
    if report.is_load_low {
        let _ = write!(text, ", which counts as {LEAST_LOAD} CPUs while it is less");
    }
    text += "\n";
    if report.is_blind {
        text += "# nothing is measured or changed while tracing is off or the buffer takes no records\n";
    }
    let Some(nanos) = record_nanos.filter(|_| !report.costs.is_empty()) else {
        return text + "# no estimate of the cost: nothing has been recorded lately\n";
    };
    let total = 100.0 * report.costs.iter().map(|cost| cost.1).sum::<f64>();
    let _ = writeln!(
        text,
        "# estimated cost: {total:.2}%, from a sample of the records, at {nanos:.0} ns for a plain one"
    );
    for &(part, share) in report.costs.iter().filter(|cost| cost.1 >= 0.000_05) {
        let _ = writeln!(text, "# {:6.2}%  {}", 100.0 * share, describe(part));
    }
    if let Some(share) = report.unavoidable {
        let _ = writeln!(
            text,
            "# the budget cannot be met: what cannot be muted costs about {:.2}%, and rare calls and \
             turns are recorded beside that",
            100.0 * share
        );
    }
    text
}

/// The sums over a function's muted sites.
#[derive(Default)]
struct Sums {
    calls: f64,
    /// The calls whose length is known, and the time that they take, for each second.
    timed: f64,
    wall: f64,
    share: f64,
    is_slow: bool,
}

fn functions(report: &Report) -> String {
    let mut functions = BTreeMap::<&str, Sums>::new();
    for muted in &report.muted {
        let Some(listed) = site::get(muted.site) else { continue };
        let sums = functions.entry(listed.name).or_default();
        sums.calls += muted.calls_per_second;
        sums.timed += muted.mean_wall.map_or(0.0, |_| muted.calls_per_second);
        sums.wall += muted.mean_wall.unwrap_or(0.0) * muted.calls_per_second;
        sums.share += muted.share;
        sums.is_slow |= muted.is_slow;
    }
    let mut text = format!("# muted functions: {}\n", functions.len());
    if !functions.is_empty() {
        text += "#\n#    CALLS/S      MEAN US  COST IF ON  FUNCTION\n";
    }
    let mut functions = Vec::from_iter(functions);
    functions.sort_by(|a, b| b.1.share.total_cmp(&a.1.share));
    for (name, Sums { calls, timed, wall, share, is_slow }) in functions {
        let mean = if timed > 0.0 { format!("{:.3}", 1e6 * wall / timed) } else { "-".into() };
        let slow = if is_slow { "  # has taken 1 ms lately" } else { "" };
        let _ = writeln!(text, "{calls:12.0} {mean:>12} {:10.2}%  {name}{slow}", 100.0 * share);
    }
    text
}
