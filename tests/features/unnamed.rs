//! Without the feature `symbols`, all that takes a stack still works. Prints the frames of one.

use ftrace_sdk::{fs, traced};

#[traced]
#[inline(never)]
fn inner() {}

#[inline(never)]
fn outer() {
    inner();
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

fn main() {
    fs::write("set_ftrace_filter", "inner:stacktrace:1").unwrap();
    fs::write("stack_tracer_enabled", "1").unwrap();
    fs::write("events/ftrace/print/trigger", "hist:keys=stacktrace").unwrap();
    outer();
    fs::write("trace_marker", "here").unwrap();

    for path in ["trace", "stack_trace", "events/ftrace/print/hist"] {
        assert!(read(path).contains(" unnamed+0x"), "{}", read(path));
    }
    assert!(read("trace").contains(" => libc.so.6+0x"), "{}", read("trace"));
    assert_ne!(read("stack_max_size"), "0\n");
    for path in ["README", "stack_trace"] {
        assert!(read(path).contains("without its feature `symbols`"), "{}", read(path));
    }
    print!("{}", read("trace"));
}
