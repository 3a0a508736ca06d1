//! Restartable sequences on x86-64 Linux, through the registration that glibc owns.
//!
//! Each sequence has the same shape. It points the thread's `rseq_cs` at a descriptor, checks the
//! CPU, the live word and the cursor, copies, and commits with one store to the cursor. If the
//! thread is preempted, moved or signalled before that store, the kernel resumes it at the abort
//! label instead. `rseq_cs` is cleared afterwards, or the kernel would read the descriptor of a
//! library that has been unloaded.
//!
//! Abort labels lie inside their function, so that a signal handler can unwind from them.

#![allow(unsafe_code)]

use std::arch::asm;
use std::ffi::c_int;
use std::mem::offset_of;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use crate::append::{Attempt, Outcome};
use crate::page::{Cursor, join};
use crate::ring::Ring;

const MEMBARRIER_RSEQ: c_int = 1 << 7;
const MEMBARRIER_REGISTER_RSEQ: c_int = 1 << 8;

/// The offset of each thread's `struct rseq` from its thread pointer, or zero while restartable
/// sequences are not in use. Zero is never a real offset: the thread's control block lies there.
static OFFSET: AtomicIsize = AtomicIsize::new(0);

/// Opens a sequence that runs from here to label 3, and aborts to label 4. Leaves `{tmp}` nonzero.
macro_rules! begin {
    () => {
        ".pushsection .data.rel.ro.ftrace_rseq, \"aw\"
        .balign 32
        9: .long 0, 0
        .quad 2f, 3f - 2f, 4f
        .popsection
        lea {tmp}, [rip + 9b]
        mov qword ptr fs:[{area} + 8], {tmp}
        2:"
    };
}

/// A no-op instruction that ends in glibc's rseq signature. The kernel requires those bytes just
/// before an abort label.
macro_rules! signature {
    () => {
        ".byte 0x0f, 0x1f, 0x05
        .long 0x53053053"
    };
}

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
        let offset = OFFSET.load(Relaxed);
        (offset != 0).then_some(Self(offset))
    }

    /// This thread's CPU. If the thread is not registered, a number above every real CPU's.
    #[inline(always)]
    pub(crate) fn cpu(self) -> u32 {
        let cpu;
        // SAFETY: glibc gives every thread the area, and `cpu_id` is its second 32-bit field.
        unsafe {
            asm!(
                "mov {cpu:e}, dword ptr fs:[{area} + 4]",
                area = in(reg) self.0,
                cpu = lateout(reg) cpu,
                options(nostack, readonly, preserves_flags),
            );
        }
        cpu
    }

    /// Appends a header and `N` payload words from registers. All four `words` are stored, but the
    /// cursor moves past only `N + 1`. False if nothing was appended.
    #[inline(always)]
    pub(crate) fn commit_small<const N: usize>(
        self,
        cpu: u32,
        attempt: &Attempt,
        words: [u32; 4],
    ) -> bool {
        if !attempt.cursor.fits(words.len()) {
            return false;
        }
        const { assert!(offset_of!(Ring, cursor) == 0) };
        let failed: usize;
        // SAFETY: a ring's cursor is parked or inside its words, and there is room after it. While
        // the checks hold, this ring is this CPU's and nobody else can write there.
        unsafe {
            asm!(
                begin!(),
                "cmp dword ptr fs:[{area} + 4], {cpu:e}",
                "jne 4f",
                "cmp qword ptr [{live}], {seen}",
                "jne 4f",
                "cmp qword ptr [{ring}], {from}",
                "jne 4f",
                "mov {seen:e}, {from:e}",
                "add {seen}, qword ptr [{ring} + {start}]",
                "mov qword ptr [{seen}], {low}",
                "mov qword ptr [{seen} + 8], {high}",
                "movabs {seen}, {step}",
                "add {seen}, {from}",
                "mov qword ptr [{ring}], {seen}",
                "3: xor {tmp:e}, {tmp:e}",
                signature!(),
                "4: mov qword ptr fs:[{area} + 8], 0",
                area = in(reg) self.0,
                cpu = in(reg) cpu,
                live = in(reg) attempt.live.as_ptr(),
                seen = inout(reg) attempt.seen => _,
                ring = in(reg) attempt.ring,
                from = in(reg) attempt.cursor.0,
                start = const offset_of!(Ring, start),
                low = in(reg) join(words[0], words[1]),
                high = in(reg) join(words[2], words[3]),
                step = const Cursor::step(1 + N),
                tmp = out(reg) failed,
                options(nostack),
            );
        }
        failed == 0
    }

    /// Copies `prefix` and `payload` to `at`, and moves the cursor past them.
    #[inline]
    pub(crate) fn commit(
        self,
        cpu: u32,
        attempt: &Attempt,
        at: Cursor,
        prefix: &[u32],
        payload: &[u32],
    ) -> Outcome {
        let len = prefix.len() + payload.len();
        let target = &attempt.ring.words[at.word()..at.word() + len];
        let status: usize;
        // SAFETY: the copies stay inside `prefix`, `payload` and `target`. While the checks hold,
        // this ring is this CPU's and nobody else can write there.
        unsafe {
            asm!(
                begin!(),
                "cmp dword ptr fs:[{area} + 4], {cpu:e}",
                "jne 8f",
                "cmp qword ptr [{live}], {seen}",
                "jne 8f",
                "cmp qword ptr [{cursor}], {from}",
                "jne 8f",
                "xor {tmp:e}, {tmp:e}",
                "jmp 6f",
                "5: mov {cpu:e}, dword ptr [{prefix} + 4 * {tmp}]",
                "mov dword ptr [{target}], {cpu:e}",
                "add {target}, 4",
                "inc {tmp}",
                "6: cmp {tmp}, {prefix_len}",
                "jb 5b",
                "xor {tmp:e}, {tmp:e}",
                "jmp 6f",
                "5: mov {cpu:e}, dword ptr [{payload} + 4 * {tmp}]",
                "mov dword ptr [{target} + 4 * {tmp}], {cpu:e}",
                "inc {tmp}",
                "6: cmp {tmp}, {payload_len}",
                "jb 5b",
                "mov qword ptr [{cursor}], {to}",
                "3: xor {tmp:e}, {tmp:e}",
                "jmp 7f",
                signature!(),
                "4: mov {tmp:e}, 1",
                "jmp 7f",
                "8: mov {tmp:e}, 2",
                "7: mov qword ptr fs:[{area} + 8], 0",
                area = in(reg) self.0,
                cpu = inout(reg) cpu => _,
                live = in(reg) attempt.live.as_ptr(),
                seen = in(reg) attempt.seen,
                cursor = in(reg) attempt.ring.cursor.as_ptr(),
                from = in(reg) attempt.cursor.0,
                to = in(reg) at.after(len).0,
                target = inout(reg) target.as_ptr() => _,
                prefix = in(reg) prefix.as_ptr(),
                prefix_len = in(reg) prefix.len(),
                payload = in(reg) payload.as_ptr(),
                payload_len = in(reg) payload.len(),
                tmp = out(reg) status,
                options(nostack),
            );
        }
        match status {
            0 => Outcome::Written,
            1 => Outcome::Aborted,
            _ => Outcome::Stale,
        }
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

/// The same for a static program, which has no `dlsym`. Its glibc is linked in, so weak references
/// do.
#[cfg(target_feature = "crt-static")]
fn glibc_symbols() -> (*const isize, *const u32) {
    let (offset, size);
    // SAFETY: this loads two addresses that the linker filled in.
    unsafe {
        asm!(
            ".weak __rseq_offset",
            ".weak __rseq_size",
            "mov {offset}, qword ptr [rip + __rseq_offset@GOTPCREL]",
            "mov {size}, qword ptr [rip + __rseq_size@GOTPCREL]",
            offset = out(reg) offset,
            size = out(reg) size,
            options(nostack, readonly, preserves_flags),
        );
    }
    (offset, size)
}
