//! Renders a trace in every way, within a limit on memory, and checks the results.

use std::alloc::System;
use std::io::Cursor;

use cap::Cap;
use ftrace_format::kept::{self, Query, Report};
use ftrace_format::render::diff;
use ftrace_format::{Format, Trace};
use serde_json::value::RawValue;

// libFuzzer's own limit on allocations works only with a sanitizer.
#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

const REPORTS: [Report; 5] =
    [Report::Index, Report::Calls, Report::CallsJson, Report::Summary, Report::SummaryJson];
const QUERY: &str = "since=1h&until=1ms&root=*a*&min=1us&limit=2";
const JSON: &str = "application/json";

/// Runs `work`, in which an allocation fails if it would hold more than `memory` bytes in all.
pub fn within<T>(memory: usize, work: impl FnOnce() -> T) -> T {
    ALLOCATOR.set_limit(ALLOCATOR.allocated().saturating_add(memory)).unwrap();
    let result = work();
    ALLOCATOR.set_limit(usize::MAX).unwrap();
    result
}

/// Renders every format and every report on kept requests, each within `memory` bytes.
pub fn check_all(trace: &Trace, memory: usize) {
    for format in Format::all() {
        let bytes = rendered(trace, format, memory);
        check(format.content_type(), &bytes);
        if format == Format::Capture {
            let copy = Trace::open(Cursor::new(bytes)).unwrap();
            assert_eq!(copy.record_count(), trace.record_count());
        }
    }
    let queries = [Query::default(), QUERY.parse().unwrap()];
    for query in &queries[..if trace.kept().is_some() { 2 } else { 1 }] {
        for report in REPORTS {
            let text = within(memory, || report.render(trace, query)).unwrap();
            check(report.content_type(), text.as_bytes());
        }
    }
    for tree in trace.kept().iter().flat_map(|kept| kept.trees.iter().chain(&kept.unlisted).take(2))
    {
        check_both(memory, |is_json| kept::render_tree(trace, tree, is_json));
    }
}

/// Renders the difference between two traces, within `memory` bytes.
pub fn check_diff(old: &Trace, new: &Trace, memory: usize) {
    check_both(memory, |is_json| if is_json { diff::json(old, new) } else { diff::text(old, new) });
}

fn check_both(memory: usize, render: impl Fn(bool) -> Result<String, ftrace_format::Error>) {
    for (is_json, content_type) in [(false, "text/plain"), (true, JSON)] {
        check(content_type, within(memory, || render(is_json)).unwrap().as_bytes());
    }
}

/// What has been rendered already does not count against `memory`, as a reader would stream it.
fn rendered(trace: &Trace, format: Format, memory: usize) -> Vec<u8> {
    let (before, mut all) = (ALLOCATOR.allocated(), Vec::<u8>::new());
    let mut document = within(memory, || format.open(trace.clone())).unwrap();
    loop {
        let held = ALLOCATOR.allocated().saturating_sub(before + all.capacity());
        let mut chunk = Vec::new();
        let has_more = within(memory.saturating_sub(held), || document.fill(&mut chunk)).unwrap();
        all.extend(chunk);
        if !has_more {
            return all;
        }
    }
}

/// JSON must parse, and text must not be able to steer a terminal.
fn check(content_type: &str, bytes: &[u8]) {
    if content_type == JSON {
        serde_json::from_slice::<&RawValue>(bytes).unwrap();
    } else if content_type.starts_with("text/") {
        let text = str::from_utf8(bytes).unwrap();
        for banned in ['\r', '\0', '\x1b', '\u{202e}'] {
            assert!(!text.contains(banned), "{banned:?} is in {text:?}");
        }
    }
}
