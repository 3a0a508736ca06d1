//! Counting the calls of a signal handler that interrupts the SDK.
//!
//! They cannot be recorded, because `mcount` is suppressed. The SDK's own calls of instrumented
//! code look the same at first, and are no loss. A handler is recognised by its return address,
//! which is the C library's *restorer*, the code that calls `sigreturn`.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::returns::Link;
use super::table::Table;

/// The restorer's address, or zero while it is unknown.
pub static RESTORER: AtomicUsize = AtomicUsize::new(0);

/// A value of the thread's suppression flag: suppressed, and a signal handler may still be running.
pub const IN_HANDLER: u8 = 2;

/// A call with more than this many instrumented callers is assumed to be in a handler.
const MAX_FRAMES: usize = 128;

/// Sets [`RESTORER`], unless it is known.
pub fn find_restorer() {
    if RESTORER.load(Relaxed) == 0 {
        RESTORER.store(crate::sys::code::signal_restorer().unwrap_or(0), Relaxed);
    }
}

/// Whether the function that owns `link` is a signal handler, or was called from one through
/// nothing but instrumented functions of the program.
///
/// # Safety
/// `link` is the frame pointer of a function that is running on this thread.
pub unsafe fn is_in_handler(table: &Table, mut link: *const Link) -> bool {
    for _ in 0..MAX_FRAMES {
        // SAFETY: it is the caller's argument, or the frame pointer of a function that the scan saw
        // set one up. Of those that call `mcount`, only such functions have an id.
        let Link { rbp, address } = unsafe { link.read() };
        if address == RESTORER.load(Relaxed) {
            return true;
        }
        if table.returned_to(address).is_none_or(|it| it.id.is_none() || it.opcode.is_entry()) {
            return false;
        }
        link = rbp.cast();
    }
    true
}
