//! Restartable sequences on Linux, through the registration that glibc owns.
//!
//! Each sequence has the same shape. It points the thread's `rseq_cs` at a descriptor, finds this
//! CPU's ring or checks the one it was given, copies, and commits with one store to the cursor. If
//! the thread is preempted, moved or signalled before that store, the kernel resumes it at the
//! abort label instead. `rseq_cs` is cleared afterwards, or the kernel would read the descriptor
//! of a library that has been unloaded.
//!
//! Abort labels lie inside their function, so that a signal handler can unwind from them.

#![allow(unsafe_code)]

/// The descriptor, at label 9, of a sequence that runs from label 2 to label 3 and aborts to label 4.
macro_rules! descriptor {
    () => {
        ".pushsection .data.rel.ro.ftrace_rseq, \"aw\"
        .balign 32
        9: .long 0, 0
        .quad 2f, 3f - 2f, 4f
        .popsection
        "
    };
}

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod sequences;
#[cfg(test)]
#[path = "tests.rs"]
mod tests;

use std::ffi::c_int;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

// A static program has no `dlsym`. Its glibc is linked in, so weak references do.
#[cfg(target_feature = "crt-static")]
use sequences::glibc_symbols;

use crate::append::Outcome;
use crate::lane::Cpu;

// The sequences index the table by a shift.
const _: () = assert!(size_of::<Cpu>().is_power_of_two());

const MEMBARRIER_RSEQ: c_int = 1 << 7;
const MEMBARRIER_REGISTER_RSEQ: c_int = 1 << 8;

/// The offset of each thread's `struct rseq` from its thread pointer, or zero while restartable
/// sequences are not in use. Zero is never a real offset: the thread's control block lies there.
static OFFSET: AtomicIsize = AtomicIsize::new(0);

/// The offset of each thread's `struct rseq` from its thread pointer.
#[derive(Clone, Copy)]
pub(crate) struct Area(isize);

impl Area {
    /// Enables restartable sequences, if glibc registers them and [`barrier`] works.
    pub(crate) fn register() {
        let (offset, size) = glibc_symbols();
        // SAFETY: each is null or the address of a constant of this type in glibc.
        let (offset, size) = unsafe { (offset.as_ref(), size.as_ref()) };
        if let (Some(&offset), Some(1..)) = (offset, size)
            && membarrier(MEMBARRIER_REGISTER_RSEQ)
            && membarrier(MEMBARRIER_RSEQ)
        {
            OFFSET.store(offset, Relaxed);
        }
    }

    #[inline(always)]
    pub(crate) fn get() -> Option<Self> {
        Self::at(OFFSET.load(Relaxed))
    }

    /// `offset` is zero, or what [`Self::offset`] gave.
    #[inline(always)]
    pub(crate) fn at(offset: isize) -> Option<Self> {
        (offset != 0).then_some(Self(offset))
    }

    pub(crate) fn offset(self) -> isize {
        self.0
    }
}

/// What the status that a sequence leaves in a register means.
#[inline(always)]
fn outcome(status: usize) -> Outcome {
    match status {
        0 => Outcome::Written,
        1 => Outcome::Aborted,
        _ => Outcome::Stale,
    }
}

/// Returns once every sequence that was under way has committed or been aborted. False if the
/// kernel refused.
pub(crate) fn barrier() -> bool {
    Area::get().is_none() || membarrier(MEMBARRIER_RSEQ)
}

fn membarrier(command: c_int) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// The addresses of glibc's `__rseq_offset` and `__rseq_size`, or null. They are looked up by name,
/// since even a weak reference would make the program require glibc 2.35.
#[cfg(not(target_feature = "crt-static"))]
fn glibc_symbols() -> (*const isize, *const u32) {
    // SAFETY: the name ends in a NUL.
    let find = |name: &std::ffi::CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (find(c"__rseq_offset").cast(), find(c"__rseq_size").cast())
}
