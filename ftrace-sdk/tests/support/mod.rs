//! What the test binaries share. The tracer is the whole process's, so tests take turns.

#![allow(dead_code, unused_imports, reason = "no test binary uses all of it")]

use std::sync::{Mutex, MutexGuard, PoisonError};

use ftrace_sdk::fs;
pub use ftrace_test_support::child::{in_child, passes_in_child};
pub use ftrace_test_support::{cpus, needs, wait_until};

/// The tracer in its default state, to this test alone until the guard is dropped.
pub fn fresh() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    set("reset", "1");
    turn
}

#[track_caller]
pub fn set(path: &str, value: &str) {
    if let Err(error) = fs::write(path, format!("{value}\n")) {
        panic!("writing {value:?} to {path}: {error}");
    }
}

#[track_caller]
pub fn get(path: &str) -> String {
    match fs::read_to_string(path) {
        Ok(text) => text,
        Err(error) => panic!("reading {path}: {error}"),
    }
}

/// The records of a trace file, without the columns that differ from run to run, and with names
/// cut to their last segments: `outer() {`, `  inner();`, `inner <-outer`.
#[track_caller]
pub fn records(path: &str) -> Vec<String> {
    static PATTERNS: std::sync::LazyLock<[regex::Regex; 2]> = std::sync::LazyLock::new(|| {
        [r"^ *\d+\)[^|]*\|  |^.*?\[\d+\] \.{5} +[\d.]+: ", r"(\w+::)+"]
            .map(|pattern| regex::Regex::new(pattern).unwrap())
    });
    let [columns, modules] = &*PATTERNS;
    let text = get(path);
    let lines = text.lines().filter(|line| columns.is_match(line) || line.starts_with(" => "));
    lines.map(|line| modules.replace_all(&columns.replace(line, ""), "").into_owned()).collect()
}

/// One of the counts in `per_cpu/cpuN/stats` under `instance` (`""` or `"instances/a/"`), summed.
pub fn stat(instance: &str, name: &str) -> u64 {
    let count = |cpu: &fs::Entry| {
        let stats = get(&format!("{instance}per_cpu/{}/stats", cpu.name()));
        stats
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")?.parse::<u64>().ok())
            .unwrap()
    };
    fs::list("per_cpu").unwrap().iter().map(count).sum()
}
