//! Runs the cases in this directory's `.txt` files over HTTP, each in a fresh process.
//!
//! `FTRACE_CASES=filter.txt,snapshot` runs only the cases whose `FILE: NAME` holds one of those.
//! The format is described in `script`.

mod cpus;
mod fixture;
mod script;
mod step;
#[path = "../support/mod.rs"]
mod support;

use std::sync::Mutex;
use std::{env, thread};

use script::Case;
use support::child;
use support::client::Tracing;

#[test]
fn cases() {
    match child::job() {
        Some(title) => run_here(&script::cases().into_iter().find(|c| c.title == title).unwrap()),
        None => run_each_in_a_child(),
    }
}

fn run_here(case: &Case) {
    let tracing = Tracing(ftrace_http::serve("127.0.0.1:0").unwrap().local_addr());
    let runner = step::Runner::new(tracing);
    if !runner.cpus.suffice_for(case) {
        return;
    }
    for step in &case.steps {
        if let Err(fault) = runner.run(step) {
            eprintln!("line {}, {}: {fault}", step.line, step.path);
            std::process::exit(1);
        }
    }
}

fn run_each_in_a_child() {
    let wanted = env::var("FTRACE_CASES").unwrap_or_default();
    let is_chosen = |title: &str| wanted.split(',').any(|part| title.contains(part));
    let chosen: Vec<_> = script::cases().into_iter().filter(|c| is_chosen(&c.title)).collect();
    assert!(!chosen.is_empty(), "FTRACE_CASES matches no case");

    let (queue, failures) = (Mutex::new(chosen.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while let Some(Case { title, .. }) = next() {
                    if let Err(printed) = child::run(&mut child::command("cases", title)) {
                        let printed = printed.replace("\nrunning 1 test\n", "");
                        failures.lock().unwrap().push(format!("== {title}\n{printed}"));
                    }
                }
            });
        }
    });
    let mut failures = failures.into_inner().unwrap();
    failures.sort();
    let (failed, run) = (failures.len(), chosen.len());
    assert!(failed == 0, "\n{}\n{failed} of {run} cases failed", failures.join("\n"));
}
