//! The machine's call stack. Hooks capture addresses; readers give them names.

#[cfg(any(feature = "symbols", not(target_os = "linux")))]
mod debug_info;
#[cfg(all(feature = "symbols", target_os = "linux"))]
mod demangle;
#[cfg(target_os = "linux")]
pub mod image;
#[cfg_attr(all(target_os = "linux", not(feature = "symbols")), path = "no_lookup.rs")]
mod lookup;
pub mod name;
#[cfg(all(feature = "symbols", target_os = "linux"))]
mod symbol_table;
pub mod symbols;
mod unwind;

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use unwind::walk;

/// Says why frames have no names, in a build that cannot look them up.
pub const WHY_UNNAMED: Option<&str> = if cfg!(all(target_os = "linux", not(feature = "symbols"))) {
    Some(
        "Stack frames have no names, and the first ones are the tracer's own: \
        ftrace-sdk was built without its feature `symbols`.",
    )
} else {
    None
};

/// The most frames that a record of a stack holds.
pub const MAX_FRAMES: usize = 64;

/// The address of the whole-program hook's trampoline, which is left out of stacks.
pub static TRAMPOLINE: AtomicUsize = AtomicUsize::new(0);

/// A return address on the stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Return {
    pub address: usize,
    /// The stack pointer once it has returned, or zero where the platform does not tell.
    pub stack_pointer: usize,
}

/// The id that the linker gave the program, or the shared library that the SDK is in.
pub fn build_id() -> Option<&'static [u8]> {
    #[cfg(target_os = "linux")]
    return image::own()?.build_id();
    #[cfg(not(target_os = "linux"))]
    None
}

/// Runs the unwinder's first-time set-up, which may allocate, outside any hook.
pub fn prepare() {
    capture(false, &mut [Return::default(); MAX_FRAMES]);
}

/// Fills `out` with this thread's stack, innermost first, and says how many frames that took.
///
/// With `skip_own` the first is in this function's caller. The SDK's frames further out are
/// known only by their names, so [`symbols::callers`] drops those. Nothing is allocated.
#[inline(never)]
pub fn capture(skip_own: bool, out: &mut [Return]) -> usize {
    let mut len = 0;
    let own_frame = black_box(&raw const len).addr();
    let mut skipping = skip_own;
    let trampoline = TRAMPOLINE.load(Relaxed);
    walk(|frame| {
        skipping &= (1..=own_frame).contains(&frame.stack_pointer);
        if skipping || frame.address == 0 || frame.address == trampoline {
            return true;
        }
        let Some(slot) = out.get_mut(len) else { return false };
        *slot = frame;
        len += 1;
        true
    });
    len
}

/// The stack pointer in the outermost frame of the present stack, or zero if that cannot be told.
pub fn base() -> usize {
    let mut base = 0;
    walk(|frame| {
        base = base.max(frame.stack_pointer);
        true
    });
    base
}

#[cfg(test)]
mod tests {
    use super::*;

    #[inline(never)]
    fn nested(depth: usize, out: &mut [Return]) -> usize {
        black_box(if depth == 0 { capture(true, out) } else { nested(depth - 1, out) })
    }

    #[test]
    fn each_call_adds_a_frame_further_up_the_stack() {
        let mut frames = [Return::default(); 200];
        let shallow = nested(0, &mut frames);
        assert_eq!(nested(5, &mut frames), shallow + 5);
        assert!(frames[1..6].iter().all(|frame| frame.address == frames[1].address));
        assert!(frames[..6].is_sorted_by(|a, b| a.stack_pointer < b.stack_pointer));
    }

    #[test]
    fn a_deep_stack_is_cut_to_the_room_given() {
        assert_eq!(nested(20, &mut [Return::default(); 8]), 8);
        assert_eq!(nested(20, &mut []), 0);
    }

    #[cfg(all(feature = "symbols", target_os = "linux"))]
    #[test]
    fn the_first_frame_is_the_callers() {
        let mut frames = [Return::default(); 1];
        nested(0, &mut frames);
        let function = image::own().and_then(|image| image.function_at(frames[0].address));
        assert_eq!(function.unwrap().demangled(), "ftrace_sdk::sys::stack::tests::nested");
    }
}
