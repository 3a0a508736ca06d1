//! Starts the tracer before `main`. This is no module of the command: the wrapper compiles it as a
//! crate for each program, and makes the compiler link that.

unsafe extern "C" {
    safe fn getauxval(key: u64) -> u64;
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = __ftrace_start;

#[unsafe(no_mangle)]
extern "C" fn __ftrace_start() {
    // Whoever starts a setuid program chooses its environment, and must not get to trace it.
    const AT_SECURE: u64 = 23;
    if getauxval(AT_SECURE) != 0 {
        return;
    }
    fill_standard_streams();
    ftrace_sdk::init();
    #[cfg(endpoint)]
    ftrace_http::serve_before_main(cfg!(serves_by_default));
}

/// Rust's runtime does this too, but later. A socket must not take the number of a closed stream.
fn fill_standard_streams() {
    use std::os::fd::{AsRawFd, IntoRawFd};

    let open = || std::fs::OpenOptions::new().read(true).write(true).open("/dev/null").ok();
    while let Some(null) = open().filter(|null| null.as_raw_fd() <= 2) {
        let _ = null.into_raw_fd();
    }
}
