//! Running the program's own code, an argument's expression or a `Debug`, to get a record's values.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use crate::state::buffer::BUFFERS;
use crate::state::thread::Thread;
use crate::sys;
use crate::value::Encoder;

/// The kernel puts at least this many bytes on the stack before it runs a signal handler.
const SIGNAL_FRAME: usize = 128 * size_of::<usize>();

/// Lets `fill` add its values, and catches a panic in it. Calls that it makes are not traced: they
/// happen only because of tracing, and capturing their values could recurse forever.
#[inline(always)]
pub(super) fn collect(thread: &Thread, encoder: &mut Encoder, fill: impl FnOnce(&mut Encoder)) {
    let limit = thread.limit.load(Relaxed);
    thread.limit.store(0, Relaxed);
    // Otherwise this capture is inside another, or the thread is muted.
    let is_outermost = limit != 0;
    compiler_fence(SeqCst);
    if is_outermost {
        thread.capture_top.store(stack_address(), Relaxed);
    }
    if let Err(payload) = catch_unwind(AssertUnwindSafe(|| fill(encoder))) {
        encoder.fill_after_panic();
        // Dropping the payload runs the program's code once more.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(std::mem::forget);
    }
    if is_outermost {
        thread.capture_top.store(0, Relaxed);
        compiler_fence(SeqCst);
        if thread.has_skipped.load(Relaxed) {
            count_skipped(thread);
        }
        compiler_fence(SeqCst);
        thread.limit.store(limit, Relaxed);
    }
}

/// An address in the caller's stack frame.
#[inline(always)]
fn stack_address() -> usize {
    let local = std::mem::MaybeUninit::<u8>::uninit();
    local.as_ptr().addr()
}

#[cold]
#[inline(never)]
fn count_skipped(thread: &Thread) {
    thread.has_skipped.store(false, Relaxed);
    thread.skipped.drain(sys::signal_mask(), count_dropped);
}

pub(super) fn count_dropped(slot: usize) {
    BUFFERS.get(slot).inspect(|buffer| buffer.ring.count_dropped());
}

/// Accounts for a call or an event that is skipped because the thread's `limit` is zero. That is a
/// loss only if a signal handler has interrupted a capture.
///
/// `records` calls its argument with an instance's slot, once for each record that is skipped.
#[cold]
#[inline(never)]
pub(super) fn skip(thread: &Thread, records: impl FnOnce(&mut dyn FnMut(usize))) {
    if thread.muted.load(Relaxed) != 0 {
        return;
    }
    match thread.capture_top.load(Relaxed) {
        // The capture is just starting or ending, so only a handler can be here.
        0 => records(&mut count_dropped),
        // A signal handler's frame would be deeper in the stack than this. So the capture made this
        // call itself, which is no loss, and simple getters cost no system call.
        top if top.abs_diff(stack_address()) < SIGNAL_FRAME => {}
        _ => {
            let signal_mask = sys::signal_mask();
            thread.has_skipped.store(true, Relaxed);
            records(&mut |slot| {
                if !thread.skipped.add(signal_mask, slot) {
                    count_dropped(slot);
                }
            });
        }
    }
}

/// Calls `then` with a call's `count` arguments, or with its result, encoded.
#[inline(always)]
pub(super) fn of_call<T>(
    thread: &Thread,
    count: usize,
    fill: &dyn Fn(&mut Encoder),
    then: impl FnOnce(&[u32]) -> T,
) -> T {
    let mut encoder = Encoder::new(count, crate::value::ARGUMENT_TEXT);
    sys::keeping_errno(
        #[inline(always)]
        || collect(thread, &mut encoder, fill),
    );
    then(encoder.encoded())
}
