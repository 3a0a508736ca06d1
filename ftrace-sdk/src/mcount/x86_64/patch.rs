//! Switches the way into the hook off and on, while other threads run it.
//!
//! That way is a call or a jump of five bytes. With another first byte it is `test eax, CONSTANT`,
//! which does no harm: the flags are dead at a call. A store of one byte is atomic, so a thread
//! always executes one valid instruction or the other.

#![allow(unsafe_code)]

use std::{io, ptr};

use crate::sys::code;

pub const CALL: u8 = 0xe8;
pub const JUMP: u8 = 0xe9;
const TEST: u8 = 0xa9;
const NO_OP: u8 = 0x0f;
/// The length of each of those instructions.
pub const LEN: usize = 5;
/// Where in an [`Opcode`] assembly finds its end.
pub const END_OFFSET: usize = std::mem::offset_of!(Opcode, end);

/// The first byte of the instruction that leads into the hook.
#[derive(Clone, Copy)]
pub struct Opcode {
    end: usize,
    /// The byte while it is on.
    on: u8,
}

impl Opcode {
    /// # Safety
    /// `address` is that of a call of `mcount`.
    #[cfg_attr(ftrace_no_decoder, allow(dead_code))]
    pub unsafe fn of_call(address: usize) -> Self {
        Self { end: address + LEN, on: CALL }
    }

    /// # Safety
    /// `address` is that of a patchable entry's no-op.
    pub unsafe fn of_entry(address: usize) -> Self {
        Self { end: address + LEN, on: JUMP }
    }

    /// Where the function goes on after the hook.
    #[inline(always)]
    pub fn end(self) -> usize {
        self.end
    }

    #[inline(always)]
    pub fn is_entry(self) -> bool {
        self.on == JUMP
    }

    pub fn calls(self) -> bool {
        self.read() == self.on
    }

    fn address(self) -> usize {
        self.end - LEN
    }

    fn read(self) -> u8 {
        // SAFETY: the code is readable, and stays loaded as long as this code does.
        unsafe { ptr::with_exposed_provenance::<u8>(self.address()).read_volatile() }
    }
}

/// Switches each instruction on or off. They must be sorted by address. Only one thread may run this
/// or [`aim`] at a time.
///
/// # Safety
/// An entry that is to be on has been aimed.
pub unsafe fn switch(wanted: impl Iterator<Item = (Opcode, bool)>) -> io::Result<()> {
    // Any other byte is a no-op's, or a debugger's breakpoint, which is left to the debugger.
    let changes: Vec<_> = wanted
        .map(
            |(opcode, calls)| {
                if calls { (opcode, TEST, opcode.on) } else { (opcode, opcode.on, TEST) }
            },
        )
        .filter_map(|(opcode, old, new)| {
            (opcode.read() == old).then_some((opcode.address(), [new]))
        })
        .collect();
    // SAFETY: each address is that of an opcode, whose instruction is valid with either byte.
    let done = unsafe { code::write(&changes) };
    if changes.iter().any(|change| change.1 != [TEST]) {
        // Without this, other threads would see the new bytes a moment later.
        code::refetch();
    }
    done
}

/// As [`switch`], with all off.
pub fn switch_off(opcodes: impl Iterator<Item = Opcode>) -> io::Result<()> {
    // SAFETY: none is to be on.
    unsafe { switch(opcodes.map(|opcode| (opcode, false))) }
}

/// Makes each entry a `test` whose constant is the distance to its target, and so an instruction that
/// [`switch`] can turn into a jump there. Returns whether it has, for each. They must be sorted.
///
/// Five bytes cannot be stored at once everywhere. So the first byte changes alone, and the others
/// only when every thread takes them for a constant, which may be anything.
pub fn aim(entries: &[(Opcode, usize)]) -> io::Result<Vec<bool>> {
    let no_ops = entries.iter().filter(|(opcode, _)| opcode.read() == NO_OP);
    let tests: Vec<_> = no_ops.map(|(opcode, _)| (opcode.address(), [TEST])).collect();
    // SAFETY: the no-op and `test` have the same length.
    unsafe { code::write(&tests) }?;
    code::refetch();
    let are_tests: Vec<_> = entries.iter().map(|(opcode, _)| opcode.read() == TEST).collect();
    let distances = entries.iter().zip(&are_tests).filter(|(_, is_test)| **is_test).map(
        |((opcode, target), _)| {
            (opcode.address() + 1, (target.wrapping_sub(opcode.end) as u32).to_le_bytes())
        },
    );
    // SAFETY: `test` is valid with any constant.
    unsafe { code::write(&distances.collect::<Vec<_>>()) }?;
    code::refetch();
    Ok(are_tests)
}
