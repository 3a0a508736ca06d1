//! Builds the subject with the compiler's instrumentation in several ways, and reads its traces.
//! `.ci/steps/whole-program` runs these.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod build;
mod entry_points;
mod harmless;
mod patching;
mod traces;

/// A graph's calls, without the columns and the subject's modules.
fn graph(trace: &str) -> String {
    let calls = records(trace).filter_map(|line| Some(line.split_once("|  ")?.1));
    calls.map(|call| short(call) + "\n").collect()
}

/// The function tracer's records, as `function <-parent`.
fn calls(trace: &str) -> Vec<String> {
    records(trace).filter_map(|line| Some(short(line.split_once(": ")?.1))).collect()
}

fn records(trace: &str) -> impl Iterator<Item = &str> {
    trace.lines().filter(|line| !line.starts_with('#'))
}

fn short(text: &str) -> String {
    let modules = ["calls::", "attributes::", "unwinding::", ""];
    modules.iter().fold(text.to_owned(), |text, it| text.replace(&format!("subject::{it}"), ""))
}
