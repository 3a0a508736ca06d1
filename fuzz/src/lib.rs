//! A small traced program, for the targets to point the tracer at.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use ftrace_format::{Format, Trace};
use ftrace_sdk::{Event, trace_event, trace_printk, traced};

#[derive(Event)]
#[event(system = "db")]
struct Query<'a> {
    table: &'a str,
    rows: i64,
    bytes: u64,
    load: f64,
    synced: bool,
}

#[traced(name = "app::handle", args(id, table), ret)]
fn handle(id: u64, table: &str) -> u64 {
    trace_printk!("handling {id:>4} in {table:?} at {:.2}", 0.5);
    read(table, id as i64);
    id
}

#[traced(name = "app::db::read", args(rows))]
fn read(table: &str, rows: i64) {
    trace_event!(Query { table, rows, bytes: rows as u64, load: rows as f64, synced: rows > 0 });
}

#[traced(name = "app::db::wait")]
async fn wait() {
    std::future::pending().await
}

/// Calls each function, with values from the ends of their ranges.
pub fn work() {
    for (id, table) in [(0, ""), (7, "users"), (1 << 63, "a\n\"é"), (u64::MAX, "users")] {
        handle(id, table);
    }
    assert_eq!(pin!(wait()).poll(&mut Context::from_waker(Waker::noop())), Poll::Pending);
}

/// Renders `trace` in every format. JSON must parse, text must not be able to steer a terminal, and
/// a capture must read as the trace does.
pub fn render_all(trace: &Trace) {
    let render = |trace: &Trace, format: Format| {
        let mut bytes = Vec::new();
        trace.render(format, &mut bytes).unwrap();
        bytes
    };
    for format in Format::all() {
        let bytes = render(trace, format);
        match format.content_type() {
            "application/json" => drop(serde_json::from_slice::<serde_json::Value>(&bytes).unwrap()),
            kind if kind.starts_with("text/") => {
                let text = String::from_utf8(bytes).unwrap();
                assert!(!text.contains(['\r', '\0', '\x1b', '\u{202e}']), "{format:?} has {text:?}");
            }
            _ if format == Format::Capture => {
                let copy = Trace::open(std::io::Cursor::new(bytes)).unwrap();
                assert_eq!(copy.record_count(), trace.record_count());
            }
            _ => {}
        }
    }
}

/// `bytes` as words, less any that are left over.
pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}
