//! Every case as the least of many batches taken in turns, in Markdown.
//!
//! `cargo bench --bench table -- WORD` times only the rows whose names hold WORD.

use ftrace_benches::ratios::{in_turns, least, least_on_two_cpus};
use ftrace_peers::cases::{Case, Mode, Row, checked_rows};

const ROUNDS: usize = 7;

fn measure(case: &Case) -> f64 {
    case.prepare();
    let nanos = match case.mode {
        Mode::TwoThreads => least_on_two_cpus(case.run).unwrap_or(f64::INFINITY),
        _ => least(case.run),
    };
    (case.collect)();
    nanos
}

fn print(row: &Row, nanos: &[f64]) {
    let [_bare, floor, ours, peers @ ..] = nanos else { return };
    if ours.is_infinite() {
        return println!("| {} | needs two CPUs |", row.name);
    }
    let nearest = peers.iter().copied().fold(f64::INFINITY, f64::min);
    let ratios = match row.mode {
        Mode::Off => "|".to_owned(),
        _ => format!("{:.2} | {:.1}", ours / floor, nearest / ours),
    };
    let cells: Vec<String> = nanos.iter().map(|nanos| format!("{nanos:.1}")).collect();
    println!("| {} | {} | {ratios} |", row.name, cells.join(" | "));
}

fn main() -> Result<(), String> {
    let word = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let mut rows = checked_rows()?;
    let tracers = rows[0].cases.each_ref().map(|case| case.tracer);
    rows.retain(|row| word.as_ref().is_none_or(|word| row.name.contains(word)));
    let cases: Vec<&Case> = rows.iter().flat_map(|row| &row.cases).collect();
    let nanos = in_turns(&cases, ROUNDS, |case| measure(case));

    println!("| ns | {} | × floor | Lead |", tracers.join(" | "));
    println!("{}|", "|---".repeat(tracers.len() + 3));
    rows.iter().zip(nanos.chunks(tracers.len())).for_each(|(row, nanos)| print(row, nanos));
    Ok(())
}
