//! Switches calls of the hook off and on, while other threads run them.
//!
//! So a thread always executes one valid instruction or the other. The flags, which `test` sets,
//! are dead at a call.

#![allow(unsafe_code)]

use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;
use std::{io, ptr};

pub const CALL: u8 = 0xe8;
const TEST: u8 = 0xa9;
pub const CALL_LEN: usize = 5;
const PAGE: usize = 4096;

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
    // Each run of neighbouring pages lies within one segment, and is protected as one.
    let mut runs = changes.chunk_by(|a, b| b.0 / PAGE <= a.0 / PAGE + 1);
    let done = runs.try_for_each(|run| write_in_place(run).or_else(|_| write_through_kernel(run)));
    if changes.iter().any(|change| change.1 == CALL) {
        // Without this, other threads would see the new bytes a moment later.
        crate::sys::refetch_code();
    }
    done
}

fn write_in_place(changes: &[(usize, u8)]) -> io::Result<()> {
    let (Some(first), Some(last)) = (changes.first(), changes.last()) else { return Ok(()) };
    let start = first.0 / PAGE * PAGE;
    let protect = |extra| {
        let (pages, len) = (ptr::with_exposed_provenance_mut(start), last.0 + 1 - start);
        // SAFETY: the pages hold code, and stay readable and executable throughout.
        let result =
            unsafe { libc::mprotect(pages, len, libc::PROT_READ | libc::PROT_EXEC | extra) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    protect(libc::PROT_WRITE)?;
    for &(address, byte) in changes {
        // SAFETY: the page is writable now, and the code is valid with either byte.
        unsafe { ptr::with_exposed_provenance_mut::<u8>(address).write_volatile(byte) };
    }
    protect(0)
}

/// For processes that may not have pages both writable and executable.
fn write_through_kernel(changes: &[(usize, u8)]) -> io::Result<()> {
    let memory = OpenOptions::new().write(true).open("/proc/self/mem")?;
    changes.iter().try_for_each(|&(address, byte)| memory.write_all_at(&[byte], address as u64))
}
