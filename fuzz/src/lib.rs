//! A small traced program, for the targets to point the tracer at.

pub mod render;

use std::pin::pin;
use std::task::{Context, Poll, Waker};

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
    let _ = read(table, id as i64);
    id
}

#[traced(name = "app::db::read", args(rows), err)]
fn read(table: &str, rows: i64) -> Result<(), i64> {
    trace_event!(Query { table, rows, bytes: rows as u64, load: rows as f64, synced: rows > 0 });
    if rows < 0 { Err(rows) } else { Ok(()) }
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

/// `bytes` as words, less any that are left over.
pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}
