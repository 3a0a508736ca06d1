//! Switches calls of the hook off and on, while other threads run them.
//!
//! So a thread always executes one valid instruction or the other. The flags, which `test` sets,
//! are dead at a call.

#![allow(unsafe_code)]

use std::{io, ptr};

use crate::sys::code;

pub const CALL: u8 = 0xe8;
const TEST: u8 = 0xa9;
pub const CALL_LEN: usize = 5;

/// The first byte of a call of the hook.
#[derive(Clone, Copy)]
pub struct Opcode(usize);

impl Opcode {
    /// # Safety
    /// `address` is that of a call that the scan found.
    pub unsafe fn new(address: usize) -> Self {
        Self(address)
    }

    /// Where the hook returns to.
    #[inline(always)]
    pub fn end(self) -> usize {
        self.0 + CALL_LEN
    }

    pub fn calls(self) -> bool {
        self.read() == CALL
    }

    fn read(self) -> u8 {
        // SAFETY: the code is readable, and stays loaded as long as this code does.
        unsafe { ptr::with_exposed_provenance::<u8>(self.0).read_volatile() }
    }
}

/// Switches each call on or off. They must be sorted by address. Only one thread may run this at a
/// time.
pub fn switch(wanted: impl Iterator<Item = (Opcode, bool)>) -> io::Result<()> {
    // A byte that is neither is a debugger's breakpoint, and is left to the debugger.
    let changes: Vec<_> = wanted
        .map(|(opcode, calls)| if calls { (opcode, TEST, CALL) } else { (opcode, CALL, TEST) })
        .filter_map(|(opcode, old, new)| (opcode.read() == old).then_some((opcode.0, new)))
        .collect();
    // SAFETY: each address is that of an opcode, whose instruction is valid with either byte.
    let done = unsafe { code::write(&changes) };
    if changes.iter().any(|change| change.1 == CALL) {
        // Without this, other threads would see the new bytes a moment later.
        code::refetch();
    }
    done
}
