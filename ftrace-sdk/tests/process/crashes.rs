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

#[test]
fn a_stack_overflow_which_rust_still_reports() {
    fn descend(depth: u64) -> u64 {
        if black_box(true) { black_box(descend(depth + 1)) } else { depth }
    }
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

#[test]
fn an_earlier_handler_runs_and_decides_the_exit_status() {
    extern "C" fn exit_42(_: c_int) {
        // SAFETY: `_exit` is safe in a handler.
        unsafe { libc::_exit(42) };
    }
    // SAFETY: the handler has the type that `signal` wants.
    let install = || _ = unsafe { libc::signal(SIGSEGV, exit_42 as *const () as usize) };
    let output = crash(install, || touch_page(libc::PROT_NONE, -1));
    assert_dumped(&output, "SIGSEGV");
    assert_eq!(output.status.code(), Some(42));
}

#[test]
fn faults_that_a_handler_mends_do_not_use_up_the_dump_of_a_real_crash() {
    extern "C" fn carry_on(_: c_int) {}
    // SAFETY: the handler has the type that `signal` wants.
    let install = || _ = unsafe { libc::signal(SIGBUS, carry_on as *const () as usize) };
    let output = crash(install, || {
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
