//! The text layouts of real calls, read through the files.

#![cfg(not(feature = "off"))]

mod graph;
mod options;
#[path = "../support/mod.rs"]
mod support;

use ftrace_sdk::traced;
use regex::Regex;

#[traced(name = "write_out", args(id, len = buf.len()), ret)]
fn write_out(id: u64, buf: &[u8]) -> usize {
    flush();
    buf.len() + id as usize
}

#[traced(name = "flush")]
fn flush() {}

#[traced(name = "run")]
fn run(body: impl FnOnce()) {
    body();
}

/// Runs `body` on a thread of this name that stays on one CPU, where the system allows that.
fn on_thread(name: &str, body: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        let pinned = || {
            support::cpus::pin_to_first();
            body();
        };
        std::thread::Builder::new().name(name.into()).spawn_scoped(scope, pinned).unwrap();
    });
}

/// Whether some of the trace's lines match `pattern` from end to end.
fn shows(pattern: &str) -> bool {
    Regex::new(&format!("(?m)^{pattern}$")).unwrap().is_match(&support::get("trace"))
}

#[track_caller]
fn assert_shows(pattern: &str) {
    assert!(shows(pattern), "no {pattern} in\n{}", support::get("trace"));
}
