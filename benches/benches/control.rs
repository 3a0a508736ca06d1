//! How long writes to the control files take in a program of 100,000 functions.
//!
//! `cargo bench --package ftrace-benches --bench control`

use std::time::Instant;

use ftrace_sdk::fs::{self, Errno};

const FUNCTIONS: usize = 100_000;
const ROUNDS: usize = 5;
const FILTER: &str = "set_ftrace_filter";

/// Ten methods to a type, and a hundred types to a module.
fn name(number: usize) -> String {
    const METHODS: [&str; 10] =
        ["new", "get", "insert", "remove", "flush", "poll", "encode", "decode", "close", "drop"];
    format!("shop::module{}::Type{}::{}", number / 1000, number / 10, METHODS[number % 10])
}

fn report<T>(what: &str, mut run: impl FnMut() -> T) {
    let millis = (0..ROUNDS).map(|_| {
        fs::write("reset", "1").unwrap();
        fs::write("current_tracer", "function_graph").unwrap();
        let began = Instant::now();
        run();
        began.elapsed().as_secs_f64() * 1e3
    });
    println!("| {what} | {:.1} |", millis.fold(f64::INFINITY, f64::min));
}

fn write(what: &str, text: &str, refusal: Option<Errno>) {
    report(what, || assert_eq!(fs::write(FILTER, text).err().map(|error| error.errno()), refusal));
}

fn main() {
    ftrace_sdk::__private::add_functions((0..FUNCTIONS).map(name), &["id"]);
    let listing = || fs::read_to_string("available_filter_functions").unwrap();
    let too_much = Some(Errno::E2BIG);

    println!("| Write to `{FILTER}` | Milliseconds |\n|---|---|");
    write("a name", "Type4242::flush\n", None);
    write("a glob, `module42::*::*code`", "module42::*::*code\n", None);
    write("a glob with no text to go by, `*[0-4]::???`", "*[0-4]::???\n", None);
    write("a module", ":mod:module42\n", None);
    write(
        "a typo, refused with the closest name",
        "shop::module42::Tpye4242::flush\n",
        Some(Errno::EINVAL),
    );
    write("a trigger with a condition", "Type4242::flush:traceoff if id > 7\n", None);
    write("that trigger on 10,000 functions", "flush:traceoff if id > 7\n", None);
    write("the whole listing, written back", &listing(), None);
    report("(reading that listing)", listing);
    write(
        "refused: 4 MiB of a name that 10,000 functions have",
        &"new\n".repeat(1 << 20),
        too_much,
    );
    write("refused: 4 MiB of triggers", &"new:traceon\n".repeat(fs::MAX_WRITE / 12), too_much);
    write("refused: 256 of `*[0-4]::???`", &"*[0-4]::???\n".repeat(256), too_much);
    write("refused: one glob of 4 KiB", &format!("*[{}]?\n", "#".repeat(4000)), too_much);
}
