//! Patchable entries: functions that begin with a five-byte no-op, as `cargo ftrace` builds them.
//!
//! While its site is on, the no-op is a jump to the function's stub, which leads to the trampoline.

#![allow(unsafe_code)]

mod stubs;
pub mod trampoline;
mod vectors;

use std::{ptr, slice};

pub use stubs::Stubs;
pub use vectors::prepare;

use super::patch::{LEN, Opcode};
use super::table::{FrameKind, Instrumented};
use crate::sys::stack::image::Image;

/// The functions in the compiler's table of patchable entries, by address, and how many rows of that
/// table cannot be used. None are found if the program's file cannot be read or has no symbols.
pub fn find(image: &Image) -> (Vec<Instrumented>, usize) {
    let table = image.patchable_entries();
    let function = |&entry: &usize| {
        let symbol = image.function_at(entry)?;
        let code = symbol.address..symbol.address + symbol.size;
        let mut segments = image.segments().iter().filter(|segment| segment.is_code());
        segments.find(|it| it.range.start <= entry && entry + LEN <= it.range.end)?;
        // SAFETY: the bytes lie in loaded code, and patching begins only after this search.
        let bytes = unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(entry), LEN) };
        // SAFETY: the compiler has reserved this one instruction for patching.
        let opcode = is_no_op(bytes).then(|| unsafe { Opcode::of_entry(entry) })?;
        Some(Instrumented { code, opcode, frame: FrameKind::Ordinary })
    };
    // Some linkers leave a zero for a function that they have discarded.
    let rows = table.iter().filter(|&&entry| image.contains(entry));
    let mut found: Vec<_> = rows.clone().filter_map(function).collect();
    let unusable = rows.count() - found.len();
    found.sort_unstable_by_key(|function| function.code.start);
    // A linker that folds identical functions keeps the row of each.
    found.dedup_by_key(|function| function.code.start);
    (found, unusable)
}

/// Whether the bytes are one instruction that does nothing. A thread could be in the middle of a
/// run of shorter ones, as GCC emits. A debugger may have put a breakpoint in the first byte.
fn is_no_op(bytes: &[u8]) -> bool {
    matches!(bytes, [0x0f | 0xcc, 0x1f, 0x44, _, _])
}

#[test]
fn only_a_no_op_of_five_bytes_is_patchable() {
    assert!(is_no_op(&[0x0f, 0x1f, 0x44, 0, 8]) && is_no_op(&[0xcc, 0x1f, 0x44, 0, 0]));
    assert!(!is_no_op(&[0x90; 5]) && !is_no_op(&[0x0f, 0x1f, 0x40, 0, 0x55]));
}
