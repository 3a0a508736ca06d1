//! Tests that the captures in `captures/v1` open whole, and hold what they held when they were made.

use std::io::Cursor;
use std::path::Path;

use serde_json::{Value, json};

use crate::kept::{Query, Report};
use crate::record::SiteId;
use crate::{Format, Trace};

/// All that `trace` holds, as data that does not depend on the layout of any text.
fn content(trace: &Trace) -> Value {
    let parsed = |text: &[u8]| serde_json::from_slice::<Value>(text).unwrap();
    // The buffer's records alone. Kept requests would stand in for an empty buffer.
    let mut buffer = trace.clone();
    buffer.header.kept = None;
    let rendered = |format| {
        let mut bytes = Vec::new();
        buffer.render(format, &mut bytes).unwrap();
        bytes
    };
    let report =
        |report: Report| parsed(report.render(trace, &Query::default()).unwrap().as_bytes());
    Format::all().for_each(|format| trace.render(format, std::io::sink()).unwrap());

    let functions: Vec<_> = (0..).map_while(|id| trace.catalog().function(SiteId(id))).collect();
    let functions = functions.iter().map(|it| json!([it.name, it.file, it.line]));
    let (program, mut records) = (trace.program(), 0);
    trace.records(|_| records += 1).unwrap();
    assert_eq!(records, trace.record_count());
    let build_id: String = program.build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    json!({
        "program": [program.name, build_id, program.pid, program.cpus, program.sdk_version],
        "tracer": trace.tracer(),
        "records": records,
        "functions": functions.collect::<Value>(),
        "timeline": parsed(&rendered(Format::Json))["traceEvents"],
        "trees": parsed(&rendered(Format::CallsJson))["trees"],
        "kept_trees": report(Report::CallsJson)["trees"],
        "roots": report(Report::SummaryJson)["roots"],
    })
}

/// Asserts that the two are equal, except that objects in `found` may have more members.
fn assert_holds(found: &Value, expected: &Value, path: &str) {
    match (found, expected) {
        (Value::Object(_), Value::Object(members)) => {
            for (key, member) in members {
                assert_holds(&found[key], member, &format!("{path}.{key}"));
            }
        }
        (Value::Array(found), Value::Array(items)) => {
            assert_eq!(found.len(), items.len(), "the length of {path}");
            for (index, item) in items.iter().enumerate() {
                assert_holds(&found[index], item, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(found, expected, "{path}"),
    }
}

#[test]
fn each_capture_opens_whole_and_holds_what_it_did() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("captures");
    for name in ["graph", "function", "snapshot", "stream", "kept", "kinds"] {
        let file = std::fs::read(root.join(format!("v1/{name}.ftrace"))).unwrap();
        assert_eq!(file[12..16], 1_u32.to_le_bytes(), "the version of {name}");
        let trace = Trace::open(Cursor::new(file)).unwrap();
        assert_eq!(trace.cut_at(), None, "{name}");
        let expected = std::fs::read(root.join(format!("expected/v1/{name}.json"))).unwrap();
        assert_holds(&content(&trace), &serde_json::from_slice(&expected).unwrap(), name);
    }
}
