//! speedscope's importers as the judges of `trace.json` and `trace.folded`.

use std::collections::BTreeMap;
use std::process::Command;

use ftrace_sdk::fs;

use crate::workload::*;
use crate::{json, support};

/// Each function's own time in the file, in the file's unit. Any warning is a failure.
fn import(path: &str) -> BTreeMap<String, f64> {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join(path);
    std::fs::write(&file, fs::read(path).unwrap()).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/exports/speedscope.cjs");
    let output = Command::new("node").arg(script).arg(file).output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[ignore = "needs node and speedscope"]
fn it_finds_the_same_own_times_in_both_exports() {
    let _tracer = support::fresh();
    start("function_graph");
    forest(9, 10);
    poll(fetch(), 2);
    let (sliced, folded) = (import("trace.json"), import("trace.folded"));
    assert_eq!(sliced.keys().collect::<Vec<_>>(), folded.keys().collect::<Vec<_>>());
    assert_eq!(sliced.len(), 6);
    for (name, micros) in sliced {
        let nanos = folded[&name];
        assert!(
            (micros * 1000.0 - nanos).abs() < 50.0 + nanos / 100.0,
            "{name}: {micros} us, {nanos} ns"
        );
    }
}

#[test]
#[ignore = "needs node and speedscope"]
fn it_accepts_a_trace_that_wrapped_inside_running_calls() {
    let _tracer = support::fresh();
    set("buffer_size_kb", "32");
    start("function_graph");
    forest(10, 100);
    around(&|| around(&|| set("snapshot", "1")));
    let events = json::events("snapshot.json");
    for missing in ["entry", "exit"] {
        assert!(events.iter().any(|event| event["args"]["@missing"] == missing));
    }
    assert!(import("snapshot.json")["exports::workload::tree"] > 0.0);
}
