//! The governor. A loop of empty calls exceeds any budget on any machine, so these wait for what
//! it must then do. How soon and how exactly it does that is tested by simulation, beside the policy.

#![cfg(not(feature = "off"))]

mod exempt;
mod files;
#[cfg(target_os = "linux")]
mod forks;
mod open_calls;
mod readers;
mod spans;
#[path = "../support/mod.rs"]
mod support;
mod switching;

use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use ftrace_sdk::traced;

use crate::support::{get, set};

/// The least budget, of which the rotation's part pays for one turn in many seconds.
const LEAST: &str = "0.001";

fn governed(budget: &str) -> MutexGuard<'static, ()> {
    let turn = support::fresh();
    set("overhead_budget", budget);
    set("current_tracer", "function_graph");
    turn
}

#[traced]
fn hot() {}

#[traced]
fn also_hot() {}

#[traced(root)]
fn request() {
    (0..50).for_each(|_| (hot(), also_hot()).0);
}

/// The names in `muted_functions`, without their modules.
fn muted() -> Vec<String> {
    let text = get("muted_functions");
    let rows = text.lines().filter(|line| !line.starts_with('#'));
    let name = |row: &str| Some(row.split_whitespace().nth(3)?.rsplit("::").next()?.to_owned());
    let mut names: Vec<_> = rows.map(|row| name(row).unwrap()).collect();
    names.sort();
    names
}

fn is_muted(name: &str) -> bool {
    muted().iter().any(|muted| muted == name)
}

/// Repeats `work` without a pause, until `is_done`.
#[track_caller]
fn work_until(what: &str, mut work: impl FnMut(), mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        let report = || get("muted_functions");
        assert!(start.elapsed() < Duration::from_secs(60), "never: {what}\n{}", report());
        let batch = Instant::now();
        while batch.elapsed() < Duration::from_millis(5) {
            work();
        }
    }
}

#[track_caller]
fn mute_both() {
    work_until("both are muted", request, || muted() == ["also_hot", "hot"]);
}

/// How many calls of `name` are recorded while `work` runs.
fn recorded(name: &str, work: impl FnOnce()) -> usize {
    set("trace", "");
    work();
    let call = format!("{name}(");
    support::records("trace").iter().filter(|line| line.trim_start().starts_with(&call)).count()
}

/// Does nothing until the governor has unmuted all and gone to sleep.
fn idle() {
    support::wait_until("the governor sleeps", || {
        // Even a read may count as work, so none is made for longer than the governor waits.
        std::thread::sleep(Duration::from_millis(1300));
        get("muted_functions").contains("nothing has been recorded lately")
    });
}

/// Waits out any turn in the rotation.
#[track_caller]
fn await_silence(name: &str, work: fn()) {
    work_until("its calls are not recorded", work, || recorded(name, work) == 0);
}
