//! Functions with which a program controls its own trace.

use crate::fs;
use crate::state::buffer;

/// Starts the tracer, and applies the variable `FTRACE`. Nothing is recorded before this.
///
/// Only the first call does anything. The functions of [`fs`] and the HTTP endpoint call it
/// themselves.
///
/// ```
/// ftrace_sdk::init();
/// ```
pub fn init() {
    fs::init();
}

/// Resumes recording, as writing 1 to `tracing_on` does. Safe in a signal handler.
pub fn tracing_on() {
    let _suppressed = crate::state::thread::suppress_mcount();
    buffer::top().switch(true);
}

/// Stops recording and keeps the buffer, as writing 0 to `tracing_on` does. Safe in a signal
/// handler.
///
/// ```
/// # let checksum_is_wrong = true;
/// ftrace_sdk::init();
/// if checksum_is_wrong {
///     ftrace_sdk::tracing_off(); // `trace` now ends with what led here
/// }
/// # assert_eq!(ftrace_sdk::fs::read_to_string("tracing_on").unwrap(), "0\n");
/// ```
pub fn tracing_off() {
    let _suppressed = crate::state::thread::suppress_mcount();
    buffer::top().switch(false);
}

/// Keeps the trace so far as `snapshot`, and goes on recording into an empty buffer.
///
/// The first snapshot allocates; if that is refused, `error_log` says why. Later ones take no lock.
pub fn snapshot() {
    let _suppressed = crate::state::thread::suppress_mcount();
    if !buffer::top().take_snapshot() {
        let _ = fs::write("snapshot", "1");
    }
}

/// Writes the trace and the calls that are open to standard error. It consumes nothing, and is safe
/// in a signal handler that has 32 KiB of stack.
pub fn dump() {
    let _suppressed = crate::state::thread::suppress_mcount();
    crate::sys::keeping_errno(|| crate::read::dump::buffer(buffer::top(), None));
}
