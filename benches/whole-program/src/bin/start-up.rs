//! Times `init()` in a program of more than 50,000 functions, and switching them all on.

use std::hint::black_box;
use std::time::Instant;

use ftrace_sdk::fs;

/// A module for each name in the first list, with the remaining lists nested inside it.
macro_rules! modules {
    ([$($name:ident)*]) => {
        $(#[inline(never)] fn $name() { std::hint::black_box(module_path!()); })*
        pub(crate) fn run() { $($name();)* }
    };
    ([$($name:ident)*] $rest:tt) => {
        $(mod $name { modules! $rest; })*
        pub(crate) fn run() { $($name::run();)* }
    };
}

modules!([storage network planner billing gateway] (
    [accounts sessions orders invoices reports catalog search queues metrics audit] (
        [reader writer cache index codec schema client server policy worker] (
            [header payload cursor batch entry handle lease token window record] (
                [open close flush parse encode decode verify retry merge split])))));

fn main() -> Result<(), fs::Error> {
    black_box(run as fn());
    let start = Instant::now();
    ftrace_sdk::init();
    let started = start.elapsed();
    fs::write("current_tracer", "function_graph")?;
    let switched = start.elapsed() - started;
    fs::write("current_tracer", "nop")?;
    println!("start_up {}\nall_on {}", started.as_nanos(), switched.as_nanos());
    println!("sites {}", fs::read_to_string("available_filter_functions")?.lines().count());
    Ok(())
}
