//! The function profiler's files.

use std::cmp::Reverse;
use std::sync::Arc;

use ftrace_format::Format;
use ftrace_format::render::{json, line};

use crate::control::memory;
use crate::error::{Errno, Error, Result};
use crate::fs::file::File;
use crate::fs::input::Input;
use crate::fs::row::{FileContext, Row, cpus, lines};
use crate::hook::measure::profile::{Figures, Profile, Tally};
use crate::state::thread::MAX_DEPTH;
use crate::state::{clock, site};

/// Room for sites that appear while the profiler runs, as those of `tracing` spans do.
const LATE_SITES: usize = 4096;

pub fn rows() -> Vec<Row> {
    let table = |row: Row, render: fn(&Table) -> Result<File>| {
        row.opens(move |at| {
            let (profile, cpu) = (at.control.profiler.counts.clone(), at.cpu());
            Ok(move || render(&profile.map(|it| Table::of(&it, cpu)).unwrap_or_default()))
        })
    };
    vec![
        Row::top(
            "function_profile_enabled",
            "1 starts counting and timing calls afresh; 0 stops and keeps the figures.",
        )
        .line(|at| u8::from(at.control.profiler.is_on))
        .sets(switch),
        table(
            Row::top(
                "trace_stat/functions",
                "The profile of all CPUs: hits, and the total, p50, p99 and max of busy and of wall time.",
            ),
            |table| table.text(merged),
        ),
        table(
            Row::top("trace_stat/functions.json", "The same as JSON, in nanoseconds."),
            Table::json,
        ),
        table(
            Row::top(
                "trace_stat/function{N}",
                "One CPU's profile of busy time, in the kernel's layout.",
            )
            .each(&[cpus]),
            |table| table.text(of_one_cpu),
        ),
    ]
}

fn switch(at: &mut FileContext<'_>, input: &Input<'_>) -> Result<()> {
    let (on, profiler) = (input.switch()?, &mut at.control.profiler);
    if on && !profiler.is_on {
        let counts = Profile::new(site::count() + LATE_SITES, memory::limit() / 4);
        profiler.counts = Some(Arc::new(
            counts
                .ok_or_else(|| Error::new(Errno::ENOMEM, "there is no memory for the profile"))?,
        ));
    }
    profiler.is_on = on;
    Ok(())
}

/// One function's figures, in microseconds. They are of busy time, unless their names say
/// otherwise.
struct Line {
    name: &'static str,
    hits: u64,
    total: f64,
    own: f64,
    variance: f64,
    /// The median, the 99th percentile and the longest.
    spread: [f64; 3],
    wall_total: f64,
    wall_spread: [f64; 3],
}

impl Line {
    fn new(name: &'static str, Figures { busy: tally, wall }: &Figures) -> Self {
        let micros = |ticks| clock::nanos_in(ticks) as f64 / 1000.0;
        let (hits, total) = (tally.hits as f64, micros(tally.total));
        let squares = tally.squares * (micros(1 << 32) / 2f64.powi(32)).powi(2);
        let variance = if tally.hits > 1 {
            (squares - total * total / hits).max(0.0) / (hits - 1.0)
        } else {
            0.0
        };
        let spread =
            |tally: &Tally| [tally.percentile(50), tally.percentile(99), tally.max].map(micros);
        Self {
            name,
            hits: tally.hits,
            total,
            own: micros(tally.own),
            variance,
            spread: spread(tally),
            wall_total: micros(wall.total),
            wall_spread: spread(wall),
        }
    }

    /// In the order of [`TIMES`].
    fn times(&self) -> [f64; 9] {
        let ([p50, p99, max], [wall_p50, wall_p99, wall_max]) = (self.spread, self.wall_spread);
        [self.total, self.own, p50, p99, max, self.wall_total, wall_p50, wall_p99, wall_max]
    }
}

#[derive(Default)]
struct Table {
    /// The function with the most busy time is first.
    lines: Vec<Line>,
    /// Sentences about calls that were not counted.
    notes: Vec<String>,
}

impl Table {
    fn of(profile: &Profile, cpu: Option<usize>) -> Self {
        let mut lines: Vec<Line> = site::functions()
            .filter_map(|function| Some(Line::new(function.name, &profile.of(function.id, cpu)?)))
            .collect();
        lines.sort_by_key(|line| Reverse(line.total.to_bits()));
        let uncounted = [
            (profile.missed(cpu), "the profile is full; narrow set_ftrace_filter".to_owned()),
            (profile.too_deep(cpu), format!("they were nested more than {MAX_DEPTH} deep")),
        ];
        let notes = uncounted.iter().filter(|(calls, _)| *calls > 0);
        let notes = notes.map(|(calls, why)| format!("{calls} calls were not counted, as {why}"));
        Self { lines, notes: notes.collect() }
    }

    fn text(&self, layout: fn(&[Line]) -> String) -> Result<File> {
        File::text(layout(&self.lines) + &lines(self.notes.iter().map(|note| format!("# {note}"))))
    }

    fn json(&self) -> Result<File> {
        let mut text = String::new();
        {
            let mut out = line::Line::new(&mut text);
            let mut table = json::Object::new(&mut out);
            table.texts("notes", &self.notes);
            json::list(&self.lines, table.key("functions"), |line, out| {
                let mut function = json::Object::new(out);
                function.text("name", line.name).number("calls", line.hits);
                for (micros, (_, _, key)) in line.times().into_iter().zip(TIMES) {
                    function.number(key, (micros * 1000.0).round() as u64);
                }
            });
        }
        File::of_type(Format::Json.content_type(), text + "\n")
    }
}

/// Cuts the fraction so that the number has at most eight characters, as the kernel does.
fn brief(micros: f64) -> String {
    let text = format!("{micros:.3}");
    let whole = text.len() - ".000".len();
    format!("{} us", text[..text.len().min(whole.max(8))].trim_end_matches('.'))
}

fn of_one_cpu(table: &[Line]) -> String {
    let heading = "  Function                               Hit    Time            Avg             s^2\n  \
                   --------                               ---    ----            ---             ---\n";
    let note = match table.iter().any(|line| line.wall_total > line.total) {
        true => "# These times leave out what async calls waited; trace_stat/functions has both.\n",
        false => "",
    };
    heading.to_owned()
        + &lines(table.iter().map(|line| {
            let [total, average, variance] =
                [line.total, line.total / line.hits.max(1) as f64, line.variance].map(brief);
            format!(
                "  {:<30}  {:>10}    {total:<15} {average:<15} {variance:<12}",
                line.name, line.hits
            )
        }))
        + note
}

/// Each time in `trace_stat/functions`: its column's title and width, and its key in JSON.
const TIMES: [(&str, usize, &str); 9] = [
    ("Total busy", 17, "busy_ns"),
    ("Self busy", 17, "self_ns"),
    ("p50 busy", 13, "busy_p50_ns"),
    ("p99 busy", 13, "busy_p99_ns"),
    ("Max busy", 14, "busy_max_ns"),
    ("Total wall", 17, "wall_ns"),
    ("p50 wall", 13, "wall_p50_ns"),
    ("p99 wall", 13, "wall_p99_ns"),
    ("Max wall", 14, "wall_max_ns"),
];

fn merged(table: &[Line]) -> String {
    let width = table.iter().map(|line| line.name.chars().count()).max().unwrap_or(0).clamp(30, 80);
    let row = |name: &str, hits: &str, times: [String; 9]| {
        let cells =
            times.iter().zip(TIMES).map(|(time, (_, width, _))| format!("  {time:>width$}"));
        format!("  {name:<width$}  {hits:>10}{}", cells.collect::<String>())
    };
    let heading = [
        row("Function", "Hit", TIMES.map(|(title, ..)| title.to_owned())),
        row("--------", "---", TIMES.map(|(title, ..)| "-".repeat(title.len()))),
    ];
    lines(heading.into_iter().chain(table.iter().map(|line| {
        row(line.name, &line.hits.to_string(), line.times().map(|micros| format!("{micros:.3} us")))
    })))
}
