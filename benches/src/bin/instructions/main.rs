//! Counts each case's instructions and stores under callgrind, and compares them with
//! `instructions.txt`. It fails if a count has grown.
//!
//! ```text
//! cargo run --release --package ftrace-benches --bin instructions -- [--update | NAME...]
//! ```

mod callgrind;
mod counts;
mod rseq;

use std::error::Error;
use std::process::ExitCode;

use ftrace_benches::cases::{Mode, select};

use crate::counts::{Change, Counts};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const COMMITTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/instructions.txt");
const UPDATE: &str = "cargo run --release --package ftrace-benches --bin instructions -- --update";

/// All that the counts depend on, apart from this project and its lock file.
fn machine() -> Result<String> {
    const CLOCK: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    let clock = std::fs::read_to_string(CLOCK).unwrap_or_else(|_| "unknown".into());
    let ask = |program: &str, question: &str| {
        let answer = std::process::Command::new(program).arg(question).output();
        answer.map(|answer| String::from_utf8_lossy(&answer.stdout).trim().to_owned())
    };
    Ok(format!(
        "{}; {}; {}; clock {}",
        ask("rustc", "--version").map_err(|error| format!("cannot run rustc: {error}"))?,
        std::env::consts::ARCH,
        ask("getconf", "GNU_LIBC_VERSION").unwrap_or_default(),
        clock.trim()
    ))
}

fn count(words: &[String]) -> Result<Counts> {
    if cfg!(debug_assertions) {
        return Err("the counts are those of an optimised build: add --release".into());
    }
    let cases = select(words)?;
    let mut rows = Vec::new();
    // Each of two threads runs the same instructions as one does.
    for mode in [Mode::OneThread, Mode::Portable] {
        let names = cases.iter().filter(|case| case.mode == mode).map(|case| case.name);
        rows.extend(callgrind::count(&names.collect::<Vec<_>>())?);
    }
    Ok(Counts { machine: machine()?, rows })
}

fn check(words: &[String]) -> Result<()> {
    let committed = std::fs::read_to_string(COMMITTED)?.parse::<Counts>()?;
    if committed.machine != machine()? {
        println!("SKIPPED: the counts hold for another compiler or kind of machine.");
        println!("  counted with: {}\n  here:         {}", committed.machine, machine()?);
        println!("To count here: {UPDATE}");
        return Ok(());
    }
    let mut changes = Vec::new();
    println!("{:32} {:>20} {:>20}", "for each call", "instructions (was)", "stores (was)");
    for (name, now) in count(words)?.rows {
        let was = committed.of(&name);
        let change = was.map_or(Change::New, |was| now.change_from(was));
        let was = was.unwrap_or_default();
        let cell = |now: f64, was: f64| format!("{now:.1} ({was:.1})");
        let (instructions, stores) =
            (cell(now.instructions, was.instructions), cell(now.stores, was.stores));
        println!("{name:32} {instructions:>20} {stores:>20}  {change}");
        changes.push(change);
    }
    if changes.contains(&Change::Grew) || changes.contains(&Change::New) {
        return Err(format!("A count has grown or is new. If that is meant, run:\n{UPDATE}").into());
    }
    if changes.contains(&Change::Fell) {
        println!("A count has fallen. To keep the gain, run:\n{UPDATE}");
    }
    Ok(())
}

fn update() -> Result<()> {
    let text = count(&[])?.to_string();
    print!("{text}");
    Ok(std::fs::write(COMMITTED, text)?)
}

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match words.split_first() {
        Some((flag, names)) if flag == callgrind::INSIDE => callgrind::run_inside(names),
        Some((flag, [])) if flag == "--update" => update(),
        _ if words.iter().any(|word| word.starts_with('-')) => {
            Err("usage: instructions [--update | NAME...]".into())
        }
        _ => check(&words),
    };
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
