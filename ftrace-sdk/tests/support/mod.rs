//! What the test binaries share. The tracer is the whole process's, so tests take turns.

#![allow(dead_code, reason = "no test binary uses all of it")]

use std::process::{Command, Output};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ftrace_sdk::fs;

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

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Runs the calling test again in a process of its own, where `body` is all that it does.
/// In that process this function does not return.
pub fn in_child(variables: &[(&str, &str)], body: impl FnOnce()) -> Output {
    if std::env::var_os("FTRACE_TEST_CHILD").is_some() {
        body();
        std::process::exit(0);
    }
    // Under an emulator, the child needs the runner that Cargo used for this process.
    let runner = std::env::var("FTRACE_TEST_RUNNER").unwrap_or_default();
    let mut words: Vec<std::ffi::OsString> = runner.split_whitespace().map(Into::into).collect();
    words.push(std::env::current_exe().unwrap().into());
    Command::new(&words[0])
        .args(&words[1..])
        .args([
            std::thread::current().name().unwrap(),
            "--exact",
            "--include-ignored",
            "--nocapture",
        ])
        .env("FTRACE_TEST_CHILD", "1")
        .env("RUST_BACKTRACE", "0")
        .envs(variables.iter().copied())
        .output()
        .unwrap()
}

/// As [`in_child`], for a body that holds its own assertions.
#[track_caller]
pub fn passes_in_child(variables: &[(&str, &str)], body: impl FnOnce()) {
    let output = in_child(variables, body);
    assert!(
        output.status.success(),
        "{}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
}
