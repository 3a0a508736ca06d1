//! `trace_pipe`.

use ftrace_sdk::fs;

use crate::curl::{Follower, Instance, assert_refused, curl};
use crate::support::wait_until;

/// A client that is known to hold the pipe, which is empty.
fn follow(instance: &Instance) -> Follower {
    let mut follower = Follower::new(&instance.url("trace_pipe"));
    instance.mark("hello");
    follower.read_through("hello");
    follower
}

#[test]
fn records_arrive_as_they_are_written_whatever_is_switched() {
    let instance = Instance::new("live");
    let mut follower = follow(&instance);
    for (file, value) in [("tracing_on", "0"), ("tracing_on", "1"), ("current_tracer", "function")]
    {
        assert!(curl(&["-d", value, &instance.url(file)]).is_success());
    }
    instance.mark("still here");
    follower.read_through("still here");
}

#[test]
fn nonblock_ends_when_the_pipe_is_empty() {
    let instance = Instance::new("nonblock");
    instance.mark("once");
    assert!(curl(&[&instance.url("trace_pipe?nonblock")]).body.ends_with(": once\n"));
    let again = curl(&[&instance.url("trace_pipe?nonblock")]);
    assert_eq!((again.status, &*again.body), (200, ""));
}

#[test]
fn head_takes_nothing_and_minds_no_reader() {
    let instance = Instance::new("head");
    instance.mark("kept");
    assert_eq!(curl(&["--head", &instance.url("trace_pipe")]).status, 200);
    assert!(instance.read("trace_pipe").ends_with(": kept\n"));
    let _follower = follow(&instance);
    assert_eq!(curl(&["--head", &instance.url("trace_pipe")]).status, 200);
}

#[test]
fn a_pipe_is_busy_until_its_idle_client_leaves() {
    let instance = Instance::new("busy");
    let follower = follow(&instance);
    assert_refused(&curl(&[&instance.url("trace_pipe")]), 409, "EBUSY");
    drop(follower);
    wait_until("the pipe is free", || fs::open(&instance.path("trace_pipe")).is_ok());
}

#[test]
fn a_stalled_client_holds_up_no_writer_and_is_told_its_loss() {
    const RECORDS: usize = 20_000;
    let instance = Instance::new("stalled");
    let mut follower = follow(&instance);
    // Far more than the ring and the sockets hold together.
    let text = "x".repeat(3000);
    (0..RECORDS).for_each(|_| instance.mark(&text));

    let (mut received, mut lost) = (0, 0);
    while received + lost < RECORDS {
        let line = follower.read_through("\n");
        match line.split_once("[LOST ") {
            Some((_, rest)) => lost += rest.split(' ').next().unwrap().parse::<usize>().unwrap(),
            None => received += 1,
        }
    }
    assert_eq!(received + lost, RECORDS);
    assert!(lost > 0, "the endpoint kept {received} records for a client that took none");
}
