//! What the bridges add to a span, an event and a log record that would be made anyway.

use std::hint::black_box;

use ftrace_benches::ratios::{in_turns, least};
use ftrace_sdk::bridges::{Layer, Logger};
use ftrace_sdk::fs;
use log::{LevelFilter, Log};
use tracing::Dispatch;
use tracing_subscriber::layer::Identity;
use tracing_subscriber::prelude::*;

struct Silent;

impl Log for Silent {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        black_box(record);
    }

    fn flush(&self) {}
}

fn span(id: u64, _: &dyn Log) {
    tracing::info_span!("request", id).in_scope(|| {});
}

fn event(id: u64, _: &dyn Log) {
    tracing::info!(id, "done");
}

fn record(id: u64, logger: &dyn Log) {
    logger.log(&log::Record::builder().args(format_args!("done with {id}")).build());
}

fn main() {
    let bare = Dispatch::new(tracing_subscriber::registry().with(Identity::new()));
    let bridged = Dispatch::new(tracing_subscriber::registry().with(Layer::new()));
    let wrapped = Logger::new(Silent, LevelFilter::Info);
    let states: [(&Dispatch, &dyn Log, &str, &str); 3] = [
        (&bare, &Silent, "nop", "0"),
        (&bridged, &wrapped, "nop", "0"),
        (&bridged, &wrapped, "function_graph", "1"),
    ];
    println!("ns             without     off      on");
    for (name, emit) in [("span", span as fn(u64, &dyn Log)), ("event", event), ("log", record)] {
        let nanos = in_turns(&states, 5, |&(dispatch, logger, tracer, events)| {
            fs::write("current_tracer", tracer).expect("a tracer");
            fs::write("events/enable", events).expect("a switch");
            tracing::dispatcher::with_default(dispatch, || {
                least(|count| (0..count).for_each(|id| emit(id, black_box(logger))))
            })
        });
        println!("{name:14} {:7.1} {:7.1} {:7.1}", nanos[0], nanos[1], nanos[2]);
    }
}
