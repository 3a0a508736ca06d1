//! Dumps on fatal signals, which end the process as they would have anyway.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::process::Output;

use libc::{SIGABRT, SIGBUS, SIGILL, SIGSEGV, c_int};

use crate::support::in_child;
use crate::{assert_dumped, stderr, work_until};

fn crash(before: impl FnOnce(), fault: impl FnOnce()) -> Output {
    in_child(&[], || {
        // SAFETY: the limit is valid to read.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
        before();
        work_until(fault);
    })
}

#[track_caller]
fn assert_dies(signal: c_int, cause: &str, fault: impl FnOnce()) -> Output {
    let output = crash(|| {}, fault);
    assert_dumped(&output, cause);
    assert_eq!(output.status.signal(), Some(signal));
    output
}

/// Writes to a page that is mapped with `access`, of `file` or of none.
fn touch_page(access: c_int, file: c_int) {
    let kind = libc::MAP_PRIVATE | if file < 0 { libc::MAP_ANONYMOUS } else { 0 };
    // SAFETY: the page is this function's own, and a fault on it is what the caller wants.
    unsafe {
        libc::mmap(std::ptr::null_mut(), 4096, access, kind, file, 0).cast::<u8>().write_volatile(1)
    };
}

#[test]
fn a_segmentation_fault() {
    assert_dies(SIGSEGV, "SIGSEGV", || touch_page(libc::PROT_NONE, -1));
}

#[test]
fn a_bus_error() {
    use std::os::fd::IntoRawFd;
    assert_dies(SIGBUS, "SIGBUS", || {
        touch_page(libc::PROT_WRITE, tempfile::tempfile().unwrap().into_raw_fd())
    });
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn an_illegal_instruction() {
    // SAFETY: the instruction only traps.
    assert_dies(SIGILL, "SIGILL", || unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("ud2");
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("udf #0");
    });
}

#[test]
fn an_abort() {
    assert_dies(SIGABRT, "SIGABRT", || std::process::abort());
}

fn descend(depth: u64) -> u64 {
    if black_box(true) { black_box(descend(depth + 1)) } else { depth }
}

#[test]
fn a_stack_overflow_after_a_storm_of_caught_panics() {
    let output = crash(
        || std::panic::set_hook(Box::new(|_| {})),
        || {
            (0..10).for_each(|_| _ = std::panic::catch_unwind(|| panic!()));
            descend(0);
        },
    );
    assert_eq!(output.status.signal(), Some(SIGABRT));
    assert_eq!(stderr(&output).matches("buffer (SIGSEGV").count(), 1);
}

#[test]
fn a_stack_overflow_which_rust_still_reports() {
    let output = assert_dies(SIGABRT, "SIGSEGV", || assert_eq!(descend(0), 0));
    assert!(stderr(&output).contains("has overflowed its stack"));
}

#[test]
fn a_panic_that_aborts_is_dumped_once() {
    // What `panic = "abort"` does: the hooks run, and then the process aborts while panicking.
    assert_dies(SIGABRT, "panic", || {
        let hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            hook(info);
            std::process::abort();
        }));
        panic!();
    });
}

fn install(signal: c_int, handler: extern "C" fn(c_int)) {
    // SAFETY: the handler has the type that `signal` wants.
    unsafe { libc::signal(signal, handler as usize) };
}

extern "C" fn exit_42(_: c_int) {
    // SAFETY: `_exit` is safe in a handler.
    unsafe { libc::_exit(42) };
}

#[test]
fn an_earlier_handler_is_not_moved_to_the_small_signal_stack() {
    extern "C" fn roomy(signal: c_int) {
        black_box(&mut [0u8; 256 << 10]);
        exit_42(signal);
    }
    let output = crash(|| install(SIGABRT, roomy), || std::process::abort());
    assert_dumped(&output, "SIGABRT");
    assert_eq!(output.status.code(), Some(42));
}

#[test]
fn a_later_handler_of_aborts_stays_in_place_during_a_fault() {
    extern "C" fn abort(_: c_int) {
        std::process::abort();
    }
    let output = crash(
        || install(SIGSEGV, abort),
        || {
            install(SIGABRT, exit_42);
            touch_page(libc::PROT_NONE, -1);
        },
    );
    assert_dumped(&output, "SIGSEGV");
    assert_eq!(output.status.code(), Some(42));
}

#[test]
fn a_dump_to_a_broken_pipe_raises_no_signal() {
    let break_stderr = || {
        let (_, writer) = std::io::pipe().unwrap();
        // SAFETY: the descriptor is open, and `SIG_DFL` is a valid action.
        unsafe {
            libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&writer), libc::STDERR_FILENO);
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        }
    };
    assert_eq!(crash(break_stderr, ftrace_sdk::dump).status.code(), Some(0));
}

#[test]
fn an_earlier_handler_runs_and_decides_the_exit_status() {
    let output = crash(|| install(SIGSEGV, exit_42), || touch_page(libc::PROT_NONE, -1));
    assert_dumped(&output, "SIGSEGV");
    assert_eq!(output.status.code(), Some(42));
}

#[test]
fn faults_that_a_handler_mends_do_not_use_up_the_dump_of_a_real_crash() {
    extern "C" fn carry_on(_: c_int) {}
    let before = || install(SIGBUS, carry_on);
    let output = crash(before, || {
        // SAFETY: `raise` has no preconditions.
        (0..100).for_each(|_| _ = unsafe { libc::raise(SIGBUS) });
        touch_page(libc::PROT_NONE, -1);
    });
    let text = stderr(&output);
    assert_eq!(
        (text.matches("(SIGBUS)").count(), text.matches("(SIGSEGV)").count()),
        (3, 1),
        "{text}"
    );
    assert_eq!(output.status.signal(), Some(SIGSEGV));
}

#[test]
fn a_crash_is_dumped_while_the_locks_of_standard_error_and_the_tracer_are_busy() {
    assert_dies(SIGABRT, "SIGABRT", || {
        let (locked, is_locked) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let _held = std::io::stderr().lock();
            locked.send(()).unwrap();
            loop {
                crate::support::get("trace");
            }
        });
        is_locked.recv().unwrap();
        std::process::abort();
    });
}
