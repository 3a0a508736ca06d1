//! What keeping requests adds to `function_graph`, and whether long requests stay whole under load.

use std::hint::black_box;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use ftrace_benches::ratios::{in_turns, least};
use ftrace_benches::subjects::{call, floor};
use ftrace_sdk::{fs, traced};

/// The time between the requests of each of two threads. With 26 records for each, that is the
/// example service at its full load.
const FULL_LOAD: Duration = Duration::from_micros(22);
const LONG_REQUESTS: u64 = 100;
/// A long request takes 5 s, in so many polls that are so far apart.
const LONG_POLLS: (u64, Duration) = (51, Duration::from_millis(100));

fn set(path: &str, value: &str) {
    fs::write(path, value).expect("the setting is valid");
}

async fn suspend() {
    let mut has_waited = false;
    let poll = |_: &mut Context<'_>| match std::mem::replace(&mut has_waited, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    };
    std::future::poll_fn(poll).await;
}

fn is_done(future: Pin<&mut (impl Future + ?Sized)>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

#[traced(root)]
#[inline(never)]
fn plain_root(n: u64) -> u64 {
    black_box(n)
}

#[traced(root)]
async fn async_root(calls: u64) {
    suspend().await;
    (0..calls).for_each(|n| _ = call(n));
}

#[traced(root, by = route)]
async fn split_root(route: &str, calls: u64) {
    suspend().await;
    (0..calls).for_each(|n| _ = call(n));
}

#[traced(root)]
async fn spawning_root(calls: u64) {
    suspend().await;
    ftrace_sdk::linked_fn(|| (1..calls).for_each(|n| _ = call(n)))();
}

fn complete(request: impl Future) {
    let mut request = pin!(request);
    while !is_done(request.as_mut()) {}
}

#[inline(never)]
fn request(calls: u64) {
    complete(async_root(calls));
}

#[inline(never)]
fn split_request(calls: u64) {
    complete(split_root(black_box("GET /orders/{id}"), calls));
}

fn spawning_request(calls: u64) {
    complete(spawning_root(calls));
}

/// Few requests of one label and length are kept as trees, so these are split into 50 labels.
#[traced(root, by = number % 50)]
async fn long_request(number: u64) {
    for _ in 1..LONG_POLLS.0 {
        call(number);
        suspend().await;
    }
}

/// Makes so many calls.
type Run = fn(u64);

fn costs() {
    let subjects: [(&str, Run); 5] = [
        ("floor", |count| (0..count).for_each(|n| _ = floor(n))),
        ("a call that is not a root", |count| (0..count).for_each(|n| _ = call(n))),
        ("a plain root", |count| (0..count).for_each(|n| _ = plain_root(n))),
        ("an async root of two polls", |count| (0..count).for_each(|_| request(0))),
        ("the same, with `by`", |count| (0..count).for_each(|_| split_request(0))),
    ];
    let cases: Vec<(Run, &str)> =
        subjects.iter().flat_map(|&(_, run)| [(run, "0"), (run, "1")]).collect();
    let nanos = in_turns(&cases, 15, |&(run, is_on)| {
        set("kept/enable", is_on);
        least(run)
    });
    println!("| ns in the hooks | function_graph | and keeping | more |\n|---|---|---|---|");
    for ((name, _), pair) in subjects.iter().zip(nanos.chunks(2)) {
        println!("| {name} | {:.1} | {:.1} | {:+.1} |", pair[0], pair[1], pair[1] - pair[0]);
    }
}

/// Makes a request in each `pace` until `stop`, and gives their number. It never leaves its CPU.
fn load(pace: Duration, request: Run, stop: &AtomicBool) -> u64 {
    let mut count = 0;
    while !stop.load(Relaxed) {
        let next = Instant::now() + pace;
        request(11);
        count += 1;
        while Instant::now() < next {}
    }
    count
}

/// Polls the long requests, each of which begins a millisecond after the last.
fn long_requests() {
    let mut requests: Vec<_> = (0..LONG_REQUESTS).map(|n| Box::pin(long_request(n))).collect();
    for _ in 0..LONG_POLLS.0 {
        for request in &mut requests {
            is_done(request.as_mut());
            std::thread::sleep(LONG_POLLS.1 / LONG_REQUESTS as u32);
        }
    }
}

/// The CPU time of the tracer's background thread, where the system tells it.
fn worker_nanos() -> Option<u64> {
    let read =
        |task: &std::fs::DirEntry, file| std::fs::read_to_string(task.path().join(file)).ok();
    let mut tasks = std::fs::read_dir("/proc/self/task").ok()?.flatten();
    let worker = tasks.find(|task| read(task, "comm").is_some_and(|it| it == "ftrace-worker\n"))?;
    read(&worker, "schedstat")?.split(' ').next()?.parse().ok()
}

/// Runs `during` while two threads make requests, and prints what the background thread took.
fn under_load(pace: Duration, request: Run, during: impl FnOnce()) {
    let (stop, began, before) = (AtomicBool::new(false), Instant::now(), worker_nanos());
    let requests: u64 = std::thread::scope(|scope| {
        let loads: Vec<_> = (0..2).map(|_| scope.spawn(|| load(pace, request, &stop))).collect();
        during();
        stop.store(true, Relaxed);
        loads.into_iter().map(|load| load.join().expect("it does not panic")).sum()
    });
    print!("{:.0} requests a second", requests as f64 / began.elapsed().as_secs_f64());
    if let Some((after, before)) = worker_nanos().zip(before) {
        print!(
            "; the background thread takes {:.0} ns for each",
            (after - before) as f64 / requests as f64
        );
    }
    println!();
}

fn whole_long_requests() -> usize {
    let report = fs::read("kept/calls.json?root=*long_request").expect("the file exists");
    let report: serde_json::Value = serde_json::from_slice(&report).expect("it is JSON");
    let is_whole = |tree: &&serde_json::Value| {
        tree["lost_polls"] == 0
            && tree["cut_records"] == 0
            && tree["lines"][0]["polls"] == LONG_POLLS.0
    };
    report["trees"].as_array().into_iter().flatten().filter(is_whole).count()
}

fn main() {
    ftrace_sdk::always_on();
    // The governor would mute the calls, and it shares the background thread.
    set("overhead_budget", "0");
    costs();
    println!();
    let loads: [(&str, Run); 3] =
        [("", request), (", with `by`", split_request), (", with linked work", spawning_request)];
    for (name, request) in loads {
        set("kept/index", "");
        print!("Full load{name}: ");
        under_load(FULL_LOAD, request, || std::thread::sleep(Duration::from_secs(10)));
    }
    for (name, pace) in [("The same", FULL_LOAD), ("Twice that", FULL_LOAD / 2)] {
        set("kept/index", "");
        print!("{name}, and long requests: ");
        under_load(pace, request, long_requests);
        println!("  {} of {LONG_REQUESTS} requests of 5 s are kept whole", whole_long_requests());
    }
}
