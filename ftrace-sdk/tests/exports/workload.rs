//! What the tests trace, and what `trace` says of it.

use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use ftrace_sdk::{Event, fs, trace_event, trace_printk, traced};
use regex::Regex;

pub use crate::support::set;
use crate::support::stat;

/// Text that is hard on every format.
pub const AWKWARD: &str = "a \"b\" \\ %s\n\u{1b}é";

#[derive(Event)]
#[event(system = "db")]
pub struct QueryDone<'a> {
    pub table: &'a str,
    pub rows: u64,
    pub drift: i8,
    pub offset: i32,
    pub cached: bool,
    pub ratio: f64,
    pub key: &'a [u8],
}

/// Starts `tracer`, with the event on.
pub fn start(tracer: &str) {
    set("events/db/query_done/enable", "1");
    set("current_tracer", tracer);
}

#[traced(args(id, path), ret)]
pub fn request(id: u64, path: &str) -> usize {
    query(id);
    trace_printk!("served {id}");
    leaf();
    path.len()
}

#[traced]
fn query(rows: u64) {
    leaf();
    let key = &[0, 0xab][..];
    trace_event!(QueryDone {
        table: "users",
        rows,
        drift: -3,
        offset: -70000,
        cached: true,
        ratio: 0.25,
        key
    });
}

#[traced]
pub fn leaf() {
    black_box(());
}

#[traced]
pub fn around(inside: &dyn Fn()) {
    inside();
}

/// A tree of calls whose shape depends on `seed` alone.
#[traced]
pub fn tree(seed: u64, height: u32) {
    let mut seed = seed;
    for _ in 0..3 {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        match (seed >> 60) % 4 {
            0 | 1 if height > 0 => tree(seed, height - 1),
            2 => _ = request(seed >> 50, "/"),
            _ => leaf(),
        }
    }
}

/// Three threads, each inside one call from start to end, that move between two CPUs.
pub fn forest(seed: u64, trees: u64) {
    let allowed = ftrace_test_support::cpus::allowed();
    let move_to =
        |n: u64| ftrace_test_support::cpus::pin(allowed[n as usize % allowed.len().min(2)]);
    let work = |thread: u64| {
        move_to(thread);
        around(&|| {
            for n in 0..trees {
                move_to(thread + n);
                tree(seed << 32 | thread << 16 | n, 5);
            }
        });
    };
    std::thread::scope(|scope| {
        for thread in 0..3 {
            let builder = std::thread::Builder::new().name(format!("worker {thread}"));
            builder.spawn_scoped(scope, move || work(thread)).unwrap();
        }
    });
}

/// Is pending once.
#[traced]
pub async fn fetch() {
    let mut is_ready = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut is_ready, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    leaf();
}

/// Polls `future` so many times, and drops it.
pub fn poll(future: impl Future, times: usize) {
    let mut future = pin!(future);
    for _ in 0..times {
        let _ = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    }
}

/// The last segment of a function's name.
pub fn short(name: &str) -> &str {
    name.rsplit("::").next().unwrap()
}

/// The function and the nanoseconds of each exit in `trace`, sorted.
pub fn durations_in_trace() -> Vec<(String, u64)> {
    set("options/funcgraph-tail", "1");
    let exit = Regex::new(r"(\d+)\.(\d*) +us +\| +(?:\} /\* )?([\w:]+)").unwrap();
    let text = fs::read_to_string("trace").unwrap();
    let mut calls: Vec<_> =
        exit.captures_iter(&text).map(|c| (c[3].to_owned(), nanos(&c[1], &c[2]))).collect();
    calls.sort();
    calls
}

pub fn nanos(micros: &str, fraction: &str) -> u64 {
    format!("{micros}{fraction:0<3}").parse().unwrap()
}

/// Whether `shown` is `nanos` in a graph's column, which has room for seven digits.
pub fn is_shown_as(nanos: u64, shown: u64) -> bool {
    let unit = 10_u64.pow(nanos.max(1).ilog10().saturating_sub(6).min(3));
    nanos / unit == shown / unit
}

pub fn entries() -> u64 {
    stat("", "entries")
}

pub fn lost_records() -> u64 {
    stat("", "overrun") + stat("", "dropped events")
}

/// `cpu0` and so on, by number.
pub fn cpus() -> Vec<String> {
    (0..fs::list("per_cpu").unwrap().len()).map(|cpu| format!("cpu{cpu}")).collect()
}
