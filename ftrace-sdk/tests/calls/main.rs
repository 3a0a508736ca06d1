//! `trace_calls` and `snapshot_calls`, on a service that is under load on several threads.

#![cfg(not(feature = "off"))]

mod faults;
mod kept;
mod open;
mod service;
mod spawning;
#[path = "../support/mod.rs"]
mod support;
mod trees;
