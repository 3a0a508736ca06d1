//! What the crates `tracing` and `log` are given, as it reads in the trace.

#[path = "../support/mod.rs"]
mod support;

mod events;
mod listing;
mod logger;
mod own_log;
mod patterns;
mod requests;
mod spans;

use std::sync::{MutexGuard, Once};

use ftrace_sdk::bridges::Layer;
use tracing_subscriber::prelude::*;

/// As [`support::fresh`], with the layer in the global subscriber.
fn fresh() -> MutexGuard<'static, ()> {
    static INSTALLED: Once = Once::new();
    let turn = support::fresh();
    INSTALLED.call_once(|| tracing_subscriber::registry().with(Layer::new()).init());
    turn
}
