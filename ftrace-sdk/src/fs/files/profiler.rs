//! The function profiler's files.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::clock;
use crate::error::{Errno, Error, Result};
use crate::fs::file::File;
use crate::fs::input::Input;
use crate::fs::row::{At, Row, cpus, lines};
use crate::hook::profile::{Profile, Tally};
use crate::instance::memory;
use crate::site;
use crate::thread::MAX_DEPTH;

/// Room for sites that appear while the profiler runs, as those of `tracing` spans do.
const LATE_SITES: usize = 4096;

pub fn rows() -> Vec<Row> {
    let table = |row: Row, render: fn(&[Line]) -> String| {
        row.opens(move |at| {
            let (profile, cpu) = (at.control.profiler.counts.clone(), at.cpu());
            Ok(move || {
                File::text(
                    profile.map_or_else(|| render(&[]), |profile| text(&profile, cpu, render)),
                )
            })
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
                "The profile of all CPUs: hits, total and self time, p50, p99 and max.",
            ),
            merged,
        ),
        table(
            Row::top("trace_stat/function{N}", "One CPU's profile, in the kernel's layout.")
                .each(&[cpus]),
            of_one_cpu,
        ),
    ]
}

fn switch(at: &mut At<'_>, input: &Input<'_>) -> Result<()> {
    let (on, profiler) = (input.switch()?, &mut at.control.profiler);
    if on && !profiler.is_on {
        let counts = Profile::new(site::count() + LATE_SITES, memory::limit() / 4);
        profiler.counts = Some(Arc::new(
            counts
                .ok_or_else(|| Error::new(Errno::ENOMEM, "there is no memory for the profile"))?,
        ));
        clock::calibrate();
    }
    profiler.is_on = on;
    Ok(())
}

/// One function's figures, in microseconds.
struct Line {
    name: &'static str,
    hits: u64,
    total: f64,
    own: f64,
    variance: f64,
    /// The median, the 99th percentile and the longest.
    spread: [f64; 3],
}

impl Line {
    fn new(name: &'static str, tally: &Tally) -> Self {
        let micros = |ticks| clock::nanos_in(ticks) as f64 / 1000.0;
        let (hits, total) = (tally.hits as f64, micros(tally.total));
        let squares = tally.squares * (micros(1 << 32) / 2f64.powi(32)).powi(2);
        let variance = if tally.hits > 1 {
            (squares - total * total / hits).max(0.0) / (hits - 1.0)
        } else {
            0.0
        };
        let spread = [tally.percentile(50), tally.percentile(99), tally.max].map(micros);
        Self { name, hits: tally.hits, total, own: micros(tally.own), variance, spread }
    }
}

fn text(profile: &Profile, cpu: Option<usize>, render: fn(&[Line]) -> String) -> String {
    let mut table: Vec<Line> = site::functions()
        .filter_map(|function| Some(Line::new(function.name, &profile.of(function.id, cpu)?)))
        .collect();
    table.sort_by_key(|line| Reverse(line.total.to_bits()));
    let uncounted = [
        (profile.missed(cpu), "the profile is full; narrow set_ftrace_filter".to_owned()),
        (profile.too_deep(cpu), format!("they were nested more than {MAX_DEPTH} deep")),
    ];
    let notes = uncounted.iter().filter(|(calls, _)| *calls > 0);
    render(&table)
        + &lines(notes.map(|(calls, why)| format!("# {calls} calls were not counted, as {why}")))
}

/// Eight characters where they suffice, as the kernel has it.
fn brief(micros: f64) -> String {
    let text = format!("{micros:.3}");
    let whole = text.len() - ".000".len();
    format!("{} us", text[..text.len().min(whole.max(8))].trim_end_matches('.'))
}

fn of_one_cpu(table: &[Line]) -> String {
    let heading = "  Function                               Hit    Time            Avg             s^2\n  \
                   --------                               ---    ----            ---             ---\n";
    heading.to_owned()
        + &lines(table.iter().map(|line| {
            let [total, average, variance] =
                [line.total, line.total / line.hits.max(1) as f64, line.variance].map(brief);
            format!(
                "  {:<30}  {:>10}    {total:<15} {average:<15} {variance:<12}",
                line.name, line.hits
            )
        }))
}

fn merged(table: &[Line]) -> String {
    let width = table.iter().map(|line| line.name.chars().count()).max().unwrap_or(0).clamp(30, 80);
    let row = |name: &str, hits: &str, [total, own, p50, p99, max]: [String; 5]| {
        format!(
            "  {name:<width$}  {hits:>10}  {total:>17}  {own:>17}  {p50:>14}  {p99:>14}  {max:>14}"
        )
    };
    let titles = ["Total", "Self", "p50", "p99", "Max"];
    let heading = [
        row("Function", "Hit", titles.map(str::to_owned)),
        row("--------", "---", titles.map(|title| "-".repeat(title.len()))),
    ];
    lines(heading.into_iter().chain(table.iter().map(|line| {
        let [p50, p99, max] = line.spread;
        row(
            line.name,
            &line.hits.to_string(),
            [line.total, line.own, p50, p99, max].map(|micros| format!("{micros:.3} us")),
        )
    })))
}
