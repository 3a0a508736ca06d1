//! A shared library with a tracer of its own.

use ftrace_sdk::{fs, traced};

#[traced]
fn work() {}

/// Records a call, and says how many the trace has.
#[unsafe(no_mangle)]
pub extern "C" fn record() -> usize {
    fs::write("current_tracer", "function").unwrap();
    fs::write("ftrace_dump_on_oops", "1").unwrap();
    work();
    fs::read_to_string("trace").unwrap().matches("plugin::work").count()
}
