//! `trace.json`, `trace.dat`, `trace.folded` and the raw pages.

mod dat;
mod folded;
mod json;
mod page_reader;
mod raw;
mod speedscope;
#[path = "../support/mod.rs"]
mod support;
mod trace_cmd;
mod workload;
