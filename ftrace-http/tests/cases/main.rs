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

/// Cases that need what is not built yet, by the start of `FILE: NAME`.
const PENDING: &[&str] = &[
    "event-filters.txt",
    "event-triggers.txt",
    "events.txt",
    "hist.txt",
    "profile.txt",
    "stack.txt",
    "function-triggers.txt: event enabling triggers",
    "instances.txt: a new instance",
    "instances.txt: directories elsewhere",
    "instances.txt: instances have separate events and error logs",
    "instances.txt: removing an instance that is in use and making it again",
    "odd-input.txt: CRLF in names",
    "odd-input.txt: CRLF in numbers (adapted)",
    "odd-input.txt: a filter over two lines",
    "odd-input.txt: leading blanks (adapted)",
    "odd-input.txt: tabs and newlines separate words",
    "odd-input.txt: very long words",
    "pids.txt: a thread in each list",
    "pids.txt: the pid lists and markers",
    "pids.txt: the pid lists start empty",
];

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
    let is_chosen = |title: &str| match env::var("FTRACE_CASES") {
        Ok(parts) => parts.split(',').any(|part| title.contains(part)),
        Err(_) => !PENDING.iter().any(|pending| title.starts_with(pending)),
    };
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
