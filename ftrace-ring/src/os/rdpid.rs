//! The CPU's id in one instruction on x86-64 Linux. A call to the vDSO takes ten times as long.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The kernel puts the id in these bits of the register, and the NUMA node above them.
const ID_BITS: usize = 0xfff;

static USABLE: AtomicBool = AtomicBool::new(false);

/// A sandbox may number CPUs its own way, so the instruction must agree with `ask_kernel`.
pub(super) fn use_if_it_matches(ask_kernel: fn() -> usize) {
    // SAFETY: every x86-64 processor has `cpuid`.
    #[allow(unused_unsafe, reason = "the functions are safe only in newer versions of Rust")]
    let exists = unsafe { __cpuid(0).eax >= 7 && __cpuid_count(7, 0).ecx & 1 << 22 != 0 };
    // SAFETY: the instruction exists. It is tried again in case the thread moved in between.
    let matches = exists && (0..3).any(|_| unsafe { rdpid() } == ask_kernel());
    USABLE.store(matches && crate::cpus() <= ID_BITS + 1, Relaxed);
}

#[inline(always)]
pub(super) fn current_cpu() -> Option<usize> {
    // SAFETY: it is usable only if it exists.
    USABLE.load(Relaxed).then(|| unsafe { rdpid() })
}

/// # Safety
/// The processor has the instruction.
#[inline(always)]
unsafe fn rdpid() -> usize {
    let register: usize;
    // SAFETY: the caller's promise.
    unsafe { asm!("rdpid {}", out(reg) register, options(nostack, nomem, preserves_flags)) };
    register & ID_BITS
}
