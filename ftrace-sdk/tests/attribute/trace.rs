//! Runs code under a tracer, and gives what a user would read. The tracer is global, so every call
//! of a traced function in these tests happens inside one of these functions.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use crate::support;

/// The lines of `trace` after `settings` are written and `work` has run.
pub fn lines(settings: &[(&str, &str)], work: impl FnOnce()) -> Vec<String> {
    let _tracer = support::fresh();
    // A call that moves to another CPU takes two lines.
    support::cpus::pin(*support::cpus::allowed().last().unwrap());
    for (file, value) in settings {
        support::set(file, value);
    }
    work();
    let trace = support::get("trace");
    trace.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
}

/// The call graph of `work`, without its columns, its indentation and the tests' module paths.
pub fn graph(work: impl FnOnce()) -> Vec<String> {
    let path = regex::Regex::new(r"attribute::\w+::").unwrap();
    let lines = lines(&[("current_tracer", "function_graph")], work);
    let calls = lines.iter().filter_map(|line| line.split_once('|'));
    calls.map(|(_, call)| path.replace_all(call.trim(), "").into_owned()).collect()
}

/// The functions that `work` calls, in order, without the tests' module paths.
pub fn calls(work: impl FnOnce()) -> Vec<String> {
    let call = regex::Regex::new(r"\d: (?:attribute::\w+::)?([^ (]+)").unwrap();
    let lines = lines(&[("current_tracer", "function")], work);
    lines.iter().map(|line| call.captures(line).unwrap()[1].to_owned()).collect()
}

/// What follows the timestamp in each line.
pub fn texts(settings: &[(&str, &str)], work: impl FnOnce()) -> Vec<String> {
    lines(settings, work).iter().map(|line| line.split_once(": ").unwrap().1.to_owned()).collect()
}

/// Runs `work` while nothing is traced.
pub fn untraced(work: impl FnOnce()) {
    assert_eq!(lines(&[], work), [""; 0]);
}

/// The listed functions of a module of these tests, without its path.
pub fn listed(module: &str) -> Vec<String> {
    let all = support::get("available_filter_functions");
    let prefix = format!("{module}::");
    let names = all.lines().filter_map(|line| line.split(' ').next()?.strip_prefix(&prefix));
    names.map(str::to_owned).collect()
}

pub fn poll<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = poll(future.as_mut()) {
            return output;
        }
    }
}

/// Is pending once.
pub fn pause() -> impl Future<Output = ()> {
    let mut has_paused = false;
    std::future::poll_fn(move |_| {
        if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }
    })
}
