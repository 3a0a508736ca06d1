//! The limits, made small enough to reach.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use ftrace_sdk::fs;
use ftrace_test_support::wait_until;
use socket2::{Domain, Socket, Type};

use super::*;
use crate::workers::Lane;

const SHORT: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(60);
const LAST_CHUNK: &str = "\r\n0\r\n\r\n";

fn start(adjust: impl FnOnce(&mut Limits)) -> Endpoint {
    let mut limits = Limits { head: 2 * PATIENCE, body: 2 * PATIENCE, ..Limits::default() };
    adjust(&mut limits);
    start_with(Budget::new(limits))
}

fn start_with(budget: Budget) -> Endpoint {
    Endpoint::start(
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Access::loopback(),
        budget,
        crate::routes::Files::Program,
    )
    .unwrap()
}

/// Keeps a lane busy, as a slow call would, until the result is dropped.
fn occupy(budget: &Budget, lane: Lane) -> mpsc::Sender<()> {
    let ((release, released), (start, started)) = (mpsc::channel(), mpsc::channel());
    let call = move || (start.send(()), released.recv());
    let (budget, runtime) = (budget.clone(), runtime::Builder::new_current_thread().build());
    thread::spawn(move || runtime.unwrap().block_on(budget.workers.run(lane, call)));
    started.recv().unwrap();
    release
}

/// The receive buffer is fixed, so that a client which does not read soon holds up the server.
fn send(endpoint: &Endpoint, text: &str) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(128 << 10).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.connect(&endpoint.local_addr().into()).unwrap();
    let mut stream = TcpStream::from(socket);
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

fn get(endpoint: &Endpoint, path: &str) -> TcpStream {
    send(endpoint, &format!("GET /tracing/{path} HTTP/1.1\r\nConnection: close\r\n\r\n"))
}

fn status(stream: &mut TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

fn wait_until_served(endpoint: &Endpoint, path: &str) {
    wait_until(&format!("{path} is served"), || status(&mut get(endpoint, path)) == 200);
}

/// Makes an instance whose trace is larger, as text, than a socket's buffers.
fn fill(instance: &str) {
    fs::mkdir(instance).unwrap();
    fs::write(&format!("{instance}/buffer_size_kb"), "4096").unwrap();
    for _ in 0..800 {
        fs::write(&format!("{instance}/trace_marker"), [1; 3000]).unwrap();
    }
}

#[test]
fn a_connection_past_the_limit_is_told_so() {
    let endpoint = start(|limits| limits.connections = 2);
    let open = [send(&endpoint, ""), send(&endpoint, "")];
    let refusal = rest(get(&endpoint, "tracing_on"));
    assert!(refusal.starts_with("HTTP/1.1 429 "), "{refusal}");
    assert!(refusal.contains("Ftrace-Errno: EAGAIN") && refusal.contains("2 connections"));
    drop(open);
    wait_until_served(&endpoint, "tracing_on");
}

#[test]
fn an_idle_connection_is_closed_without_a_word() {
    let endpoint = start(|limits| limits.head = SHORT);
    assert_eq!(rest(send(&endpoint, "")), "");
    let used_once = rest(send(&endpoint, "GET /tracing/tracing_on HTTP/1.1\r\n\r\n"));
    assert!(used_once.ends_with("\r\n\r\n1\n"), "{used_once}");
}

#[test]
fn unfinished_headers_time_out() {
    let endpoint = start(|limits| limits.head = 5 * SHORT);
    let refusal = rest(send(&endpoint, "GET /tracing/tracing_on HTTP/1.1\r\nAcc"));
    assert!(refusal.starts_with("HTTP/1.1 408 ") && refusal.contains("ETIMEDOUT"), "{refusal}");
}

#[test]
fn an_unfinished_body_writes_nothing() {
    let endpoint = start(|limits| limits.body = SHORT);
    let part = "POST /tracing/tracing_on HTTP/1.1\r\nContent-Length: 2\r\n\r\n0";
    let refusal = rest(send(&endpoint, part));
    assert!(refusal.starts_with("HTTP/1.1 408 ") && refusal.contains("ETIMEDOUT"), "{refusal}");

    let cut_off = send(&endpoint, part);
    cut_off.shutdown(std::net::Shutdown::Write).unwrap();
    assert!(!rest(cut_off).starts_with("HTTP/1.1 2"));
    assert_eq!(fs::read_to_string("tracing_on").unwrap(), "1\n");
}

#[test]
fn large_transfers_are_few_and_hold_up_no_small_one() {
    fill("instances/few");
    let endpoint = start(|limits| limits.large_transfers = 1);
    let mut slow = get(&endpoint, "instances/few/trace");
    assert_eq!(status(&mut slow), 200);

    assert_eq!(status(&mut get(&endpoint, "instances/few/trace")), 429);
    let upload = "POST /tracing/set_ftrace_filter HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n";
    assert_eq!(status(&mut send(&endpoint, upload)), 429);
    assert_eq!(status(&mut get(&endpoint, "tracing_on")), 200);

    assert!(rest(slow).ends_with(LAST_CHUNK));
    assert_eq!(status(&mut get(&endpoint, "instances/few/trace")), 200);
}

#[test]
fn a_file_that_is_made_whole_is_a_large_transfer_until_it_is_sent() {
    let hist = "instances/whole/events/ftrace/print/hist";
    fs::mkdir("instances/whole").unwrap();
    fs::write("instances/whole/events/ftrace/print/trigger", "hist:keys=buf:size=8192").unwrap();
    for key in 0..7000 {
        fs::write("instances/whole/trace_marker", format!("{key:\x01<380}")).unwrap();
    }
    let endpoint = start(|limits| limits.large_transfers = 1);
    let mut slow = get(&endpoint, hist);
    assert_eq!(status(&mut slow), 200);
    assert_eq!(status(&mut get(&endpoint, hist)), 429);
    assert!(rest(slow).ends_with(LAST_CHUNK));
}

#[test]
fn a_stalled_reader_is_cut_off_and_can_tell() {
    fill("instances/stall");
    let endpoint = start(|limits| {
        (limits.connections, limits.large_transfers, limits.stall) = (1, 1, SHORT);
    });
    let mut stalled = get(&endpoint, "instances/stall/trace");
    assert_eq!(status(&mut stalled), 200);
    wait_until_served(&endpoint, "instances/stall/trace");
    assert!(!rest(stalled).ends_with(LAST_CHUNK));
}

#[test]
fn a_pipe_outlasts_every_time_out() {
    fill("instances/patient");
    let endpoint = start(|limits| (limits.head, limits.stall) = (5 * SHORT, SHORT));
    let mut stalled = get(&endpoint, "instances/patient/trace_pipe?nonblock");
    assert_eq!(status(&mut stalled), 200);
    // A connection made later has timed out by the end of this.
    assert_eq!(rest(send(&endpoint, "")), "");
    assert!(rest(stalled).ends_with(LAST_CHUNK));
}

#[test]
fn the_connection_of_a_finished_pipe_is_not_offered_for_another_request() {
    fs::mkdir("instances/finished").unwrap();
    let endpoint = start(|_| ());
    let request = "GET /tracing/instances/finished/trace_pipe.ftrace HTTP/1.1\r\n\r\n";
    let (mut stream, mut response) = (send(&endpoint, request), Vec::new());
    assert_eq!(status(&mut stream), 200);
    fs::write("instances/finished/trace_pipe.ftrace", "finish").unwrap();
    stream.read_to_end(&mut response).unwrap();
    let response = String::from_utf8_lossy(&response);
    assert!(response.contains("\r\nConnection: close\r\n") && response.ends_with(LAST_CHUNK));
}

#[test]
fn writes_wait_for_no_read_and_settings_for_no_slow_read() {
    fs::mkdir("instances/lanes").unwrap();
    let budget = Budget::new(Limits::default());
    let endpoint = start_with(budget.clone());
    let slow_read = occupy(&budget, Lane::SlowRead);
    let readers: Vec<_> = (0..20).map(|_| get(&endpoint, "instances/lanes/trace")).collect();
    for quick in ["", "tracing_on", "per_cpu/cpu0/stats", "trace_pipe?nonblock"] {
        let response = rest(get(&endpoint, &format!("instances/lanes/{quick}")));
        assert!(response.starts_with("HTTP/1.1 200"), "{response}");
    }

    let quick_read = occupy(&budget, Lane::QuickRead);
    let write =
        "POST /tracing/instances/lanes/trace_marker HTTP/1.1\r\nContent-Length: 5\r\n\r\nfirst";
    assert_eq!(status(&mut send(&endpoint, write)), 204);
    drop((slow_read, quick_read));
    // The write overtook every one of the earlier reads.
    assert!(readers.into_iter().all(|reader| rest(reader).contains(": first")));
}

#[test]
fn pipelined_writes_are_applied_after_their_client_has_left() {
    fs::mkdir("instances/left").unwrap();
    let budget = Budget::new(Limits::default());
    let endpoint = start_with(budget.clone());
    let slow_write = occupy(&budget, Lane::Write);
    let write = |n| {
        format!(
            "POST /tracing/instances/left/trace_marker HTTP/1.1\r\nContent-Length: 1\r\n\r\n{n}"
        )
    };
    drop(send(&endpoint, &(0..10).map(write).collect::<String>()));
    drop(slow_write);
    wait_until("all writes are applied", || {
        fs::read_to_string("instances/left/trace").unwrap().matches("write: ").count() >= 10
    });
}

#[test]
fn a_call_that_panics_fails_alone() {
    let workers = Budget::new(Limits::default()).workers;
    runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        assert!(workers.run(Lane::Write, || panic!("on purpose")).await.is_err());
        assert_eq!(workers.run(Lane::Write, || 7).await.unwrap(), 7);
    });
}
