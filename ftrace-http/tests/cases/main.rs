//! Runs the cases in this directory's `.txt` files over HTTP, each in a fresh process.
//!
//! Each case is a test named `FILE: NAME`, so `cargo test --test cases hist.txt` runs one file's.
//! The format is described in `script`.

mod cpus;
mod fixture;
mod script;
mod step;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};

use cpus::Cpus;
use script::Case;
use support::child;
use support::client::Tracing;

/// What a child prints once every step has passed.
const PASSED: &str = "all steps passed";

fn main() -> ExitCode {
    let cases = script::cases();
    if let Some(title) = child::job() {
        return run_here(cases.iter().find(|case| case.title == title).unwrap());
    }
    let cpus = Cpus(ftrace_sdk::fs::list("per_cpu").unwrap().len());
    let trial = |case: Case| {
        let lacks_cpus = !cpus.suffice_for(&case);
        Trial::test(case.title.clone(), move || run_in_a_child(&case)).with_ignored_flag(lacks_cpus)
    };
    let mut trials: Vec<_> = cases.into_iter().map(trial).collect();
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    trials.push(Trial::test("cpus::masks_follow_the_number_of_cpus", || {
        cpus::masks_follow_the_number_of_cpus();
        Ok(())
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn run_in_a_child(case: &Case) -> Result<(), Failed> {
    let output = child::command(&case.title, &case.title).output()?;
    if output.status.success() && String::from_utf8_lossy(&output.stdout).contains(PASSED) {
        return Ok(());
    }
    Err(format!("{}({})", String::from_utf8_lossy(&output.stderr), output.status).into())
}

fn run_here(case: &Case) -> ExitCode {
    let tracing = Tracing(ftrace_http::serve("127.0.0.1:0").unwrap().local_addr());
    let runner = step::Runner::new(tracing);
    for step in &case.steps {
        if let Err(fault) = runner.run(step) {
            eprintln!("line {}, {}: {fault}", step.line, step.path);
            return ExitCode::FAILURE;
        }
    }
    println!("{PASSED}");
    ExitCode::SUCCESS
}
