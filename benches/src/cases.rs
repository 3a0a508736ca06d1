//! Each way of recording that has a figure in docs/performance.md.

use std::hint::black_box;

use ftrace_sdk::fs;

use crate::subjects::{bare, call, event, floor, message, polls, with_values};

/// One thing to time.
pub struct Case {
    /// What it is.
    pub name: &'static str,
    /// The control files to write first.
    pub settings: &'static [(&'static str, &'static str)],
    /// Does it so many times.
    pub run: fn(u64),
    /// What it should cost.
    pub target: Target,
}

/// The most that a case should cost.
#[derive(Clone, Copy)]
pub enum Target {
    /// There is none.
    None,
    /// Nanoseconds more than a bare call.
    OverBare(f64),
    /// Times the floor.
    Floors(f64),
    /// Times the floor, more than the case of this name.
    Over(&'static str, f64),
}

impl Case {
    /// Sets the tracer up for this case alone.
    ///
    /// # Panics
    /// If a setting is refused.
    pub fn prepare(&self) {
        for (path, value) in [("reset", "1")].iter().chain(self.settings) {
            fs::write(path, value).unwrap_or_else(|error| panic!("{path}: {error}"));
        }
    }
}

macro_rules! times {
    ($subject:expr) => {
        |count| (0..count).for_each(|n| _ = black_box($subject(n)))
    };
}

const GRAPH: (&str, &str) = ("current_tracer", "function_graph");
const FUNCTION: (&str, &str) = ("current_tracer", "function");
const EVENT: (&str, &str) = ("set_event", "bench:pair");

const fn case(
    name: &'static str,
    settings: &'static [(&str, &str)],
    run: fn(u64),
    target: Target,
) -> Case {
    Case { name, settings, run, target }
}

/// The bare call, the floor, and then the rest.
pub const CASES: &[Case] = &[
    case("bare call", &[], times!(bare), Target::None),
    case("the floor", &[], times!(floor), Target::None),
    case("site off", &[], times!(call), Target::OverBare(0.5)),
    case("function_graph", &[GRAPH], times!(call), Target::Floors(1.25)),
    case("function", &[FUNCTION], times!(call), Target::Floors(0.8)),
    case(
        "function, filtered out",
        &[FUNCTION, ("set_ftrace_notrace", "call")],
        times!(call),
        Target::Floors(0.2),
    ),
    case("async poll", &[GRAPH], |count| _ = polls(count), Target::Floors(1.5)),
    case("async call of one poll", &[GRAPH], times!(|_| polls(1)), Target::Floors(1.5)),
    case("async call of two polls", &[GRAPH], times!(|_| polls(2)), Target::None),
    case("async call, off", &[], times!(|_| polls(1)), Target::None),
    case("function_graph, with values", &[GRAPH], times!(with_values), Target::None),
    case(
        "function_graph, planned path",
        &[GRAPH, ("max_graph_depth", "99")],
        times!(call),
        Target::None,
    ),
    case(
        "duration trigger armed",
        &[GRAPH, ("set_ftrace_filter", "call:traceoff if duration > 100s")],
        times!(call),
        Target::Over("function_graph", 0.5),
    ),
    case("profiler", &[("function_profile_enabled", "1")], times!(call), Target::None),
    case("trace_printk!", &[], times!(message), Target::Floors(1.5)),
    case("event off", &[], times!(event), Target::OverBare(0.5)),
    case("event", &[EVENT], times!(event), Target::Floors(1.0)),
    case(
        "event, rejected by a filter",
        &[EVENT, ("events/bench/pair/filter", "b != 7")],
        times!(event),
        Target::Over("event", 0.0),
    ),
];
