//! The stack tracer: the deepest that any thread's stack has been at a watched function.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::state::bounded_mutex::BoundedMutex;
use crate::state::thread::Thread;
use crate::sys;
use crate::sys::stack::{self, Return};

/// How many of the innermost frames are kept. The last one is charged with all frames outside it.
const FRAMES: usize = 128;

/// A stack is captured only if it uses more bytes than this, counting the hook's own frames.
static THRESHOLD: AtomicUsize = AtomicUsize::new(0);
/// A hook that finds this locked gives up. A later call can record the depth.
static DEEPEST: BoundedMutex<Deepest> = BoundedMutex::new(Deepest {
    frames: [Return { address: 0, stack_pointer: 0 }; FRAMES],
    len: 0,
    base: 0,
    floor: 0,
});

#[derive(Clone)]
pub struct Deepest {
    frames: [Return; FRAMES],
    len: usize,
    /// Where the stack began.
    base: usize,
    /// The size last written to `stack_max_size`.
    pub floor: usize,
}

impl Deepest {
    /// Return addresses, innermost first, each with the bytes in use from its frame outwards.
    pub fn frames(&self) -> impl Iterator<Item = (usize, usize)> {
        self.frames[..self.len]
            .iter()
            .map(|frame| (frame.address, self.base.saturating_sub(frame.stack_pointer)))
    }
}

pub fn so_far() -> Option<Deepest> {
    DEEPEST.lock_sleeping().map(|deepest| deepest.clone())
}

/// Forgets the deepest stack, and from now on keeps only one of more than `floor` bytes.
pub fn restart(floor: usize) {
    if let Some(mut deepest) = DEEPEST.lock_sleeping() {
        (deepest.len, deepest.floor) = (0, floor);
        THRESHOLD.store(floor, Relaxed);
    }
}

#[inline(never)]
pub(in crate::hook) fn measure(thread: &Thread) {
    let marker = 0u8;
    let here = black_box(&raw const marker).addr();
    let base = thread.stack_base.load(Relaxed);
    if base == 0 || base.wrapping_sub(here) > THRESHOLD.load(Relaxed) {
        sys::keeping_errno(|| capture(thread, here));
    }
}

#[cold]
#[inline(never)]
fn capture(thread: &Thread, here: usize) {
    if sys::is_on_signal_stack() {
        return;
    }
    let mut frames = [Return::default(); FRAMES];
    let len = stack::capture(true, &mut frames);
    // A coroutine has its own stack, so the base is looked up again unless the capture was cut off
    // at `FRAMES`.
    let known = Some(thread.stack_base.load(Relaxed)).filter(|&base| len == FRAMES && base > here);
    let base = known.unwrap_or_else(stack::base).max(here);
    thread.stack_base.store(base, Relaxed);
    if let Some(mut deepest) = DEEPEST.lock_spinning()
        && base - here > THRESHOLD.load(Relaxed)
    {
        THRESHOLD.store(base - here, Relaxed);
        *deepest = Deepest { frames, len, base, floor: deepest.floor };
    }
}
