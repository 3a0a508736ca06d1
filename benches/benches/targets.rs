//! Every recording case as a ratio to the floor, beside its target.
//!
//! `cargo bench --bench targets -- NAME...` times only those cases, and the ones that they are
//! compared with. A part of a name will do.

use std::error::Error;
use std::process::{Command, ExitCode};

use ftrace_benches::cases::{BARE, CASES, Case, FLOOR, Mode, Target, select};
use ftrace_benches::ratios::{in_turns, least, least_on_two_cpus};
use ftrace_sdk::fs;

const ROUNDS: usize = 15;
/// Makes glibc leave restartable sequences off, so that the ring takes its portable writer.
const NO_RSEQ: (&str, &str) = ("GLIBC_TUNABLES", "glibc.pthread.rseq=0");

fn verdict(value: f64, limit: f64, unit: &str) -> String {
    format!(
        "{value:.2} of at most {limit} {unit}: {}",
        if value <= limit { "met" } else { "MISSED" }
    )
}

fn measure(case: &Case) -> f64 {
    case.prepare();
    match case.mode {
        Mode::TwoThreads => least_on_two_cpus(case.run).unwrap_or(f64::INFINITY),
        Mode::OneThread | Mode::Portable => least(case.run),
    }
}

/// Times `wanted`, in turns with the cases that they are compared with.
fn print_table(wanted: &[&Case], writer: &str) {
    let is_needed = |case: &&Case| {
        wanted.iter().any(|wanted| wanted.name == case.name || wanted.is_compared_with(case.name))
    };
    let cases: Vec<&Case> = CASES.iter().filter(is_needed).collect();
    let nanos = in_turns(&cases, ROUNDS, |case| measure(case));
    let of =
        |name| cases.iter().position(|case| case.name == name).map_or(f64::NAN, |at| nanos[at]);
    let floor = of(FLOOR);

    println!("\n{:32} {:>6} {:>8}", format!("ring_mode is {writer}"), "ns", "x floor");
    for (case, &nanos) in cases.iter().zip(&nanos) {
        if nanos.is_infinite() {
            println!("{:32} needs two CPUs", case.name);
            continue;
        }
        let target = match case.target {
            Target::None => String::new(),
            Target::OverBare(limit) => verdict(nanos - of(BARE), limit, "ns over a bare call"),
            Target::Floors(limit) => verdict(nanos / floor, limit, "x floor"),
            Target::Over(base, limit) => {
                verdict((nanos - of(base)) / floor, limit, &format!("x floor over \"{base}\""))
            }
            Target::Times { base, limit, control } => format!(
                "{} (the floor's own ratio is {:.2})",
                verdict(nanos / of(base), limit, &format!("x \"{base}\"")),
                of(control) / floor
            ),
        };
        println!("{:32} {nanos:6.1} {:8.2}  {target}", case.name, nanos / floor);
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let words: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let writer = fs::read_to_string("ring_mode")?;
    let (elsewhere, here): (Vec<&Case>, Vec<&Case>) = select(&words)?
        .into_iter()
        .partition(|case| case.mode == Mode::Portable && writer.trim() != "atomic");
    if !here.is_empty() {
        print_table(&here, writer.trim());
    }
    if elsewhere.is_empty() {
        return Ok(());
    }
    if std::env::var(NO_RSEQ.0).is_ok_and(|value| value == NO_RSEQ.1) {
        return Err(format!("{} did not select the portable writer", NO_RSEQ.0).into());
    }
    let status = Command::new(std::env::current_exe()?)
        .args(elsewhere.iter().map(|case| case.name))
        .env(NO_RSEQ.0, NO_RSEQ.1)
        .status()?;
    if status.success() { Ok(()) } else { Err("the portable writer's process failed".into()) }
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
