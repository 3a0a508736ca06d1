//! Walks this thread's stack with the system's unwinder.

#![allow(unsafe_code)]

use super::Return;

/// Calls `visit` with each frame, innermost first, until it returns false.
///
/// This calls the unwinder that the standard library links, so that a build without the feature
/// `symbols` does not need the crate `backtrace`.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[inline(always)]
pub fn walk<F: FnMut(Return) -> bool>(mut visit: F) {
    use std::ffi::{c_int, c_void};

    const GO_ON: c_int = 0;
    const STOP: c_int = 4;
    type Step = unsafe extern "C" fn(frame: *mut c_void, visit: *mut c_void) -> c_int;
    unsafe extern "C" {
        fn _Unwind_Backtrace(step: Step, visit: *mut c_void) -> c_int;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
        fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    }
    unsafe extern "C" fn step<F: FnMut(Return) -> bool>(
        frame: *mut c_void,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the unwinder passes a frame that is valid during this call.
        let (address, stack_pointer) = unsafe { (_Unwind_GetIP(frame), _Unwind_GetCFA(frame)) };
        // SAFETY: it also passes on the closure that `walk` lent it.
        let visit = unsafe { &mut *visit.cast::<F>() };
        if visit(Return { address, stack_pointer }) { GO_ON } else { STOP }
    }
    // SAFETY: `step` takes the last argument for what it is.
    unsafe { _Unwind_Backtrace(step::<F>, (&raw mut visit).cast()) };
}

/// Calls `visit` with each frame, innermost first, until it returns false.
#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
#[inline(always)]
pub fn walk(mut visit: impl FnMut(Return) -> bool) {
    // 32-bit Windows unwinds through dbghelp, which only one thread may use at a time.
    if cfg!(all(windows, target_pointer_width = "32")) {
        return;
    }
    // SAFETY: every other platform's unwinder may run on many threads at once.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            visit(Return { address: frame.ip().addr(), stack_pointer: frame.sp().addr() })
        });
    }
}
