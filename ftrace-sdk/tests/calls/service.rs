//! The service that is traced.

use std::sync::MutexGuard;
use std::time::Duration;

use ftrace_sdk::{trace_printk, traced};
use tokio::runtime::{Builder, Runtime};
use tokio::task::yield_now;

use crate::support::{fresh, set};

/// The runtime comes first, so that its tasks are gone before the next test has its turn.
pub struct Service(pub Runtime, #[allow(dead_code)] MutexGuard<'static, ()>);

pub fn start() -> Service {
    let turn = fresh();
    set("current_tracer", "function_graph");
    Service(Builder::new_multi_thread().worker_threads(4).enable_time().build().unwrap(), turn)
}

/// What a request's query does.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    Sleeps(u64),
    Blocks(u64),
    Hangs,
    Panics,
}

#[traced(args(id), ret)]
pub async fn handle(id: u64, fault: Fault) -> u64 {
    parse(id);
    let (rows, ()) = tokio::join!(query(id, fault), audit(id));
    rows
}

#[traced(args(id))]
pub fn parse(id: u64) {
    trace_printk!("request {id}");
}

#[traced(args(id))]
pub async fn query(id: u64, fault: Fault) -> u64 {
    yield_now().await;
    match fault {
        Fault::None => {}
        Fault::Sleeps(millis) => tokio::time::sleep(Duration::from_millis(millis)).await,
        Fault::Blocks(millis) => std::thread::sleep(Duration::from_millis(millis)),
        Fault::Hangs => std::future::pending().await,
        Fault::Panics => std::panic::resume_unwind(Box::new(())),
    }
    id * 2
}

#[traced(args(id))]
pub async fn audit(id: u64) {
    let _ = id;
}

/// Serves requests `0..count`, all at once.
pub async fn serve(count: u64, fault: impl Fn(u64) -> Fault) {
    let tasks: Vec<_> = (0..count).map(|id| tokio::spawn(handle(id, fault(id)))).collect();
    for task in tasks {
        let _ = task.await;
    }
}

/// A request's tree, when the request and its query end in these ways.
pub fn shape(id: u64, handle_end: &str, query_end: &str) -> [String; 5] {
    [
        format!("handle(id={id}){handle_end}"),
        format!("  parse(id={id})"),
        format!("    /* request {id} */"),
        format!("  query(id={id}){query_end}"),
        format!("  audit(id={id})"),
    ]
}

pub fn normal_shape(id: u64) -> [String; 5] {
    shape(id, &format!(" = {}", id * 2), "")
}
