//! Values of `FTRACE`.

#![no_main]

libfuzzer_sys::fuzz_target!(|variable: &str| {
    // This would write to a file of the fuzzer's choosing.
    if variable.to_ascii_lowercase().contains("trace_output") {
        return;
    }
    ftrace_sdk::fs::write("reset", "1").unwrap();
    ftrace_sdk::fuzzing::apply_variable(variable);
    ftrace_fuzz::work();
});
