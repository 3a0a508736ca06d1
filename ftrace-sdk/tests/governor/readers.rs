//! What traces say of muted functions.

use std::io::Cursor;

use ftrace_format::{Format, Trace};
use ftrace_sdk::fs;

use super::*;

const NOTE: &str = "muted callees count as their callers' own time; in governor::request: ";

fn rendered(capture: Vec<u8>, format: Format) -> String {
    let mut text = Vec::new();
    Trace::open(Cursor::new(capture)).unwrap().render(format, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn trees_and_headers_say_what_was_muted_also_in_captures() {
    let _turn = governed(LEAST);
    mute_both();
    set("trace", "");
    request();
    set("overhead_budget", "0");
    for file in ["trace_calls", "trace_calls.json"] {
        assert!(get(file).contains(NOTE), "{}", get(file));
    }
    assert!(get("trace").lines().nth(2).unwrap().starts_with("# functions muted"));
    assert!(get("trace_profile").contains("# functions muted"));
    assert!(rendered(fs::read("trace.ftrace").unwrap(), Format::Calls).contains(NOTE));

    let (mut pipe, mut stream) = (fs::open("trace_pipe.ftrace").unwrap(), Vec::new());
    set("trace_pipe.ftrace", "end");
    while let fs::Chunk::Data(bytes) = pipe.next_chunk() {
        stream.extend(bytes);
    }
    assert!(rendered(stream, Format::Calls).contains(NOTE));

    set("trace", "");
    request();
    assert!(!get("trace").contains("muted") && !get("trace_calls").contains("muted"));
}

#[traced]
fn lock(blocks: bool) {
    if blocks {
        std::thread::sleep(Duration::from_millis(300));
    }
}

#[traced]
fn store(blocks: bool) {
    (0..100).for_each(|n| lock(blocks && n == 0));
}

#[traced(root)]
fn save(blocks: bool) {
    store(blocks);
}

#[test]
fn a_muted_function_that_blocks_is_blamed_itself_or_through_its_caller() {
    let _turn = governed(LEAST);
    set("kept/enable", "1");
    set("set_ftrace_filter", "* store");
    work_until("it is muted", || save(false), || is_muted("lock"));
    save(true);
    let report: serde_json::Value =
        serde_json::from_str(&get("kept/calls.json?min=300ms")).unwrap();
    let names_lock = |tree: &serde_json::Value| {
        let cause = tree["cause"]["text"].as_str().unwrap_or_default();
        cause.contains("busy in governor::readers::lock")
            || cause.contains("busy in governor::readers::store")
                && cause.contains("includes its muted callees: governor::readers::lock")
    };
    assert!(report["trees"].as_array().unwrap().iter().any(names_lock), "{report}");
    let capture = Trace::open(Cursor::new(fs::read("kept/calls.ftrace").unwrap())).unwrap();
    assert_eq!(capture.header().muted.all().len(), 1);
}

#[test]
fn a_dump_says_how_many_functions_have_been_muted_since_the_last_reset() {
    let output = support::in_child(&[], || {
        let _turn = governed(LEAST);
        mute_both();
        set("overhead_budget", "0");
        set("trace", "");
        ftrace_sdk::dump();
        set("reset", "1");
        ftrace_sdk::dump();
    });
    let text = String::from_utf8_lossy(&output.stderr);
    let notes: Vec<_> = text.lines().filter(|line| line.contains("muted")).collect();
    assert_eq!(notes, ["[functions muted at some time to stay within overhead_budget: 2]"]);
    assert_eq!(text.matches("Dumping").count(), 2, "{text}");
}
