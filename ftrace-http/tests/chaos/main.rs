//! A loaded service, while seeded random clients write every control file, make and remove
//! instances, read, stall and disconnect. The service's answers stay right, nothing panics or
//! hangs, and memory returns to its level.
//!
//! `FTRACE_CHAOS_SECONDS` sets the length (5), and `FTRACE_CHAOS_SEED` the clients' choices (1).

mod memory;
mod operator;
mod service;
#[path = "../support/mod.rs"]
mod support;
mod values;

use std::collections::VecDeque;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, panic, process, thread};

use memory::Memory;
use operator::{Operator, Tally};
use service::Service;
use support::client::Tracing;
use support::{child, wait_until};

const OPERATORS: u64 = 4;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// Runs in a child, since dump triggers fill stderr. Only its last lines are kept.
#[test]
fn chaos() {
    if child::job().is_some() {
        return run();
    }
    let mut child = child::command("chaos", "chaos").stderr(Stdio::piped()).spawn().unwrap();
    let mut last = VecDeque::new();
    for line in BufReader::new(child.stderr.take().unwrap()).split(b'\n') {
        last.push_back(String::from_utf8_lossy(&line.unwrap()).into_owned());
        last.drain(..last.len().saturating_sub(150));
    }
    let status = child.wait().unwrap();
    assert!(status.success(), "{}\n{status}", Vec::from(last).join("\n"));
}

fn run() {
    // A panic fails the test on whichever thread it happens, even where it would be caught.
    panic::set_hook(Box::new(|panic| {
        println!("{panic}\n{}", std::backtrace::Backtrace::capture());
        process::exit(1);
    }));
    let length = Duration::from_secs(setting("FTRACE_CHAOS_SECONDS", 5));
    let mut seeds = fastrand::Rng::with_seed(setting("FTRACE_CHAOS_SEED", 1));
    let tracing = Tracing(ftrace_http::serve("127.0.0.1:0").unwrap().local_addr());
    let service = Service::start();
    println!("at the start: {:?}", Memory::now());

    // The level is taken once threads, pools and the symbol cache have come into being.
    trace_a_request(tracing, &service);
    storm(tracing, &service, &mut seeds, length / 4);
    let level = Memory::now();
    let tally = storm(tracing, &service, &mut seeds, length * 3 / 4);
    println!("{tally:?}, {} answers, {level:?} then {:?}", service.answers(), Memory::now());
    wait_until("memory is back at its level", || Memory::now().is_near(&level));
    assert!(tally.accepted > 0 && tally.refused > 0, "{tally:?}");
    trace_a_request(tracing, &service);
}

/// Writes to every file once, acts at random for the rest of `length`, and restores the defaults.
fn storm(
    tracing: Tracing,
    service: &Service,
    seeds: &mut fastrand::Rng,
    length: Duration,
) -> Tally {
    let (end, answers) = (Instant::now() + length, service.answers());
    let operators: Vec<_> = (0..OPERATORS)
        .map(|number| {
            let operator = Operator::new(tracing, seeds.fork());
            thread::spawn(move || operator.run(number as usize, OPERATORS as usize, end))
        })
        .collect();
    let tally = operators
        .into_iter()
        .map(|thread| thread.join().unwrap())
        .fold(Tally::default(), Tally::plus);
    assert!(service.answers() > answers, "the service stood still");
    reset(tracing);
    tally
}

/// An instance stays busy until the endpoint has seen the reader of its pipe leave.
fn reset(tracing: Tracing) {
    for name in tracing.read("instances").body.lines() {
        let remove = || tracing.request("DELETE", &format!("instances/{name}"), b"").is_success();
        wait_until("the instance is removed", remove);
    }
    wait_until("the reset is done", || tracing.request("POST", "reset", b"1").is_success());
}

/// Shows that the tracer works.
fn trace_a_request(tracing: Tracing, service: &Service) {
    for (file, value) in [("current_tracer", "function"), ("set_ftrace_filter", "mix:stacktrace")] {
        let reply = tracing.request("POST", file, value.as_bytes());
        assert!(reply.is_success(), "{reply:?}");
    }
    let answers = service.answers();
    wait_until("the service answers", || service.answers() > answers + 10);
    let mut trace = String::new();
    wait_until("a call and its stack are traced", || {
        // The service's stacks are cut before their roots. This one reaches the C library, whose
        // symbols then join the cache.
        let shallow = thread::Builder::new().name("shallow".into()).spawn(|| service::mix(0));
        shallow.unwrap().join().unwrap();
        trace += &tracing.read("trace_pipe").body;
        let is_its_stack =
            |line: &str| line.contains("shallow-") && line.ends_with("<stack trace>");
        trace.contains("::descend <-") && trace.lines().any(is_its_stack)
    });
    reset(tracing);
}
