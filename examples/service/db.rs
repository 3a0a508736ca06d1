//! A stand-in for a database, with a fault to find: now and then it has to reconnect.

use std::time::Duration;

use ftrace_sdk::{Event, trace_event, trace_printk, traced};

/// One order in this many finds its connection stale.
const STALE_EVERY: u64 = 2000;

pub struct Order {
    pub id: u64,
    pub items: Vec<u64>,
}

/// The event `db:query_done`.
#[derive(Event)]
#[event(system = "db")]
struct QueryDone<'a> {
    table: &'a str,
    rows: u64,
}

#[traced]
pub async fn find_order(id: u64) -> Order {
    checkout(id).await;
    Order { id, items: query("items", id).await }
}

#[traced]
async fn checkout(id: u64) {
    if id.is_multiple_of(STALE_EVERY) {
        trace_printk!("stale connection for order {id}");
        reconnect().await;
    }
}

#[traced]
async fn reconnect() {
    tokio::time::sleep(Duration::from_millis(50)).await;
}

#[traced(args(table))]
async fn query(table: &str, key: u64) -> Vec<u64> {
    // A real query would wait for its answer here.
    tokio::task::yield_now().await;
    let rows = decode_rows(key);
    trace_event!(QueryDone { table, rows: rows.len() as u64 });
    rows
}

#[traced]
fn decode_rows(key: u64) -> Vec<u64> {
    (0..=key % 3).map(|row| key.wrapping_mul(31).wrapping_add(row * 7)).collect()
}
