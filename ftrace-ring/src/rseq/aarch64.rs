//! The sequences for aarch64.
//!
//! Other CPUs may see this one's loads and stores in another order than the program's. So:
//!
//! - The commit is a release store. A reader that sees the new cursor sees the record.
//! - A page's claim is fenced from the stores into the page, where the page is turned. A reader that
//!   sees one of those stores then sees the claim, and discards its copy.
//! - No load needs a barrier. The cursor is written only on this CPU while the ring is open. The
//!   live word, the shortcut and the ring's fields are each loaded from an address that depends on
//!   the load before, which keeps their order. Whoever takes a ring away calls `barrier`, which
//!   fences this CPU too.

use std::arch::asm;
use std::mem::offset_of;

use super::Area;
use crate::Buffer;
use crate::append::{Attempt, Outcome};
use crate::buffer::{OFF, SET};
use crate::lane::Cpu;
use crate::page::{Cursor, PAGE_BYTES};
use crate::ring::Ring;

/// Opens a sequence that runs from here to label 3, and aborts to label 4. Turns `{area}` from an
/// offset into an address, and changes `{tmp}`.
macro_rules! begin {
    () => {
        concat!(
            descriptor!(),
            "mrs {tmp}, tpidr_el0
            add {area}, {area}, {tmp}
            adrp {tmp}, 9b
            add {tmp}, {tmp}, :lo12:9b
            str {tmp}, [{area}, #8]
            2:"
        )
    };
}

/// Ends a sequence, right after its commit. `{tmp}` is then 0 if it committed, 1 if it reached label
/// 4, and 2 if it jumped to label 8. The `.inst` is glibc's rseq signature, which the kernel requires
/// just before an abort label. It is a breakpoint, and is never run.
macro_rules! end {
    () => {
        "3: mov {tmp}, #0
        b 7f
        8: mov {tmp}, #2
        b 7f
        .inst 0xd428bc00
        4: mov {tmp}, #1
        7: str xzr, [{area}, #8]"
    };
}

/// Copies `$len` words from `$from` to `{at}`, and moves both addresses on. Changes `{tmp}`.
macro_rules! copy_words {
    ($from:literal, $len:literal) => {
        concat!(
            concat!("cbz ", $len, ", 6f\n"),
            concat!("5: ldr {tmp:w}, [", $from, "], #4\n"),
            "str {tmp:w}, [{at}], #4\n",
            concat!("sub ", $len, ", ", $len, ", #1\n"),
            concat!("cbnz ", $len, ", 5b\n"),
            "6:",
        )
    };
}

/// A sequence that finds this CPU's ring by `$buffer`'s shortcut, and appends a record of `$words`
/// words at `$time`. True if it did. `copy` stores `$stored` words at `{at}`, which may be more.
macro_rules! by_shortcut {
    (
        $area:expr, $buffer:expr, $time:expr, words: $words:expr, stored: $stored:expr,
        copy: [$($copy:expr,)*], $($operands:tt)*
    ) => {{
        const { assert!(offset_of!(Ring, cursor) == 0 && offset_of!(Cpu, shortcuts) == 0) };
        let failed: usize;
        // SAFETY: a CPU's number is checked against the table, and a shortcut is null or a ring of
        // that CPU. Until the sequence ends, nobody else writes to that ring or closes it. Its
        // cursor is inside its words, or is parked, in which case no record has room.
        unsafe {
            asm!(
                begin!(),
                "ldr {cursor:w}, [{area}, #4]",
                "ldr {tmp}, [{ring}, #{cpus}]",
                "cmp {cursor}, {tmp}",
                "b.hs 4f",
                "ldr {tmp}, [{ring}, #{table}]",
                "add {cursor}, {tmp}, {cursor}, lsl #{row_shift}",
                "ldr {tmp}, [{ring}, #{live}]",
                "and {tmp}, {tmp}, #{choice}",
                "ldr {ring}, [{cursor}, {tmp}, lsl #3]",
                "cbz {ring}, 4f",
                "ldr {tmp}, [{ring}, #{newest}]",
                "cmp {at}, {tmp}",
                "b.lo 4f",
                "str {at}, [{ring}, #{newest}]",
                "ldr {tmp}, [{ring}, #{time_mark}]",
                "sub {at}, {at}, {tmp}",
                "ldr {tmp}, [{ring}, #{time_window}]",
                "cmp {at}, {tmp}",
                "b.hs 4f",
                "ldr {cursor}, [{ring}]",
                "and {tmp}, {cursor}, #{page} - 1",
                "cmp {tmp}, {limit}",
                "b.hs 4f",
                "ldr {at}, [{ring}, #{start}]",
                "add {at}, {at}, {cursor:w}, uxtw",
                $($copy,)*
                "add {cursor}, {cursor}, {step}",
                "stlr {cursor}, [{ring}]",
                end!(),
                area = inout(reg) $area.0 => _,
                // These two hold the buffer and the time at first.
                ring = inout(reg) std::ptr::from_ref::<Buffer>($buffer) => _,
                at = inout(reg) $time => _,
                // The first offset in a page at which the stores would not fit.
                limit = in(reg) PAGE_BYTES.saturating_sub(4 * $stored),
                step = in(reg) Cursor::step($words),
                cursor = out(reg) _,
                tmp = out(reg) failed,
                live = const offset_of!(Buffer, live),
                table = const offset_of!(Buffer, shortcuts.table),
                cpus = const offset_of!(Buffer, shortcuts.cpus),
                row_shift = const size_of::<Cpu>().ilog2(),
                choice = const SET | OFF,
                newest = const offset_of!(Ring, newest),
                time_mark = const offset_of!(Ring, time_mark),
                time_window = const offset_of!(Ring, time_window),
                start = const offset_of!(Ring, start),
                page = const PAGE_BYTES,
                $($operands)*
                options(nostack),
            );
        }
        failed == 0
    }};
}

impl Area {
    /// This thread's CPU. If the thread is not registered, a number above every real CPU's.
    #[inline(always)]
    pub(crate) fn cpu(self) -> u32 {
        let cpu;
        // SAFETY: glibc gives every thread the area, and `cpu_id` is its second 32-bit field.
        unsafe {
            asm!(
                "mrs {cpu:x}, tpidr_el0",
                "ldr {cpu:w}, [{cpu:x}, {offset}]",
                offset = in(reg) self.0 + 4,
                cpu = out(reg) cpu,
                options(nostack, readonly, preserves_flags),
            );
        }
        cpu
    }

    /// Appends a header and `N` words by `buffer`'s shortcut. `pair` gives them two at a time. They
    /// are stored in whole multiples of 16 bytes, but the cursor moves past only `N + 1`. False if
    /// nothing was appended.
    #[inline(always)]
    pub(crate) fn append<const N: usize>(
        self,
        buffer: &Buffer,
        time: u64,
        pair: impl Fn(usize) -> u64,
    ) -> bool {
        macro_rules! append_pairs {
            ($($low:ident $high:ident $index:literal),*) => {
                by_shortcut!(
                    self, buffer, time, words: 1 + N, stored: (1 + N).next_multiple_of(4),
                    copy: [$(concat!(
                        "stp {", stringify!($low), "}, {", stringify!($high), "}, ",
                        "[{at}, #8 * ", $index, "]",
                    ),)*],
                    $($low = in(reg) pair($index), $high = in(reg) pair($index + 1),)*
                )
            };
        }
        match N {
            ..4 => append_pairs!(a b 0),
            4..8 => append_pairs!(a b 0, c d 2),
            8..12 => append_pairs!(a b 0, c d 2, e f 4),
            _ => false,
        }
    }

    /// As [`Self::append`], for a header and three words in `head`, and then `tail`.
    #[inline(always)]
    pub(crate) fn append_with(
        self,
        buffer: &Buffer,
        time: u64,
        head: [u64; 2],
        tail: &[u32],
    ) -> bool {
        let words = 4 + tail.len();
        by_shortcut!(
            self, buffer, time, words: words, stored: words,
            copy: ["stp {a}, {b}, [{at}], #16", copy_words!("{tail}", "{len}"),],
            a = in(reg) head[0],
            b = in(reg) head[1],
            tail = inout(reg) tail.as_ptr() => _,
            len = inout(reg) tail.len() => _,
        )
    }

    /// Copies `prefix` and `payload` to `at`, and moves the cursor past them.
    #[inline]
    pub(crate) fn commit(
        self,
        cpu: u32,
        attempt: &Attempt,
        at: Cursor,
        time: u64,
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
                "ldr {tmp:w}, [{area}, #4]",
                "cmp {tmp:w}, {cpu:w}",
                "b.ne 8f",
                "ldr {tmp}, [{live}]",
                "cmp {tmp}, {seen}",
                "b.ne 8f",
                "ldr {tmp}, [{cursor}]",
                "cmp {tmp}, {from}",
                "b.ne 8f",
                "str {time}, [{cursor}, #{newest}]",
                copy_words!("{prefix}", "{prefix_len}"),
                copy_words!("{payload}", "{payload_len}"),
                "stlr {to}, [{cursor}]",
                end!(),
                area = inout(reg) self.0 => _,
                cpu = in(reg) cpu,
                live = in(reg) attempt.live.as_ptr(),
                seen = in(reg) attempt.seen,
                cursor = in(reg) attempt.ring.cursor.as_ptr(),
                from = in(reg) attempt.cursor.0,
                to = in(reg) at.after(len).0,
                time = in(reg) time,
                newest = const offset_of!(Ring, newest),
                at = inout(reg) target.as_ptr() => _,
                prefix = inout(reg) prefix.as_ptr() => _,
                prefix_len = inout(reg) prefix.len() => _,
                payload = inout(reg) payload.as_ptr() => _,
                payload_len = inout(reg) payload.len() => _,
                tmp = out(reg) status,
                options(nostack),
            );
        }
        super::outcome(status)
    }
}

/// The addresses of glibc's `__rseq_offset` and `__rseq_size` in a static program, or null.
#[cfg(target_feature = "crt-static")]
pub(super) fn glibc_symbols() -> (*const isize, *const u32) {
    let (offset, size);
    // SAFETY: this loads two addresses that the linker filled in.
    unsafe {
        asm!(
            ".weak __rseq_offset",
            ".weak __rseq_size",
            "adrp {offset}, :got:__rseq_offset",
            "ldr {offset}, [{offset}, :got_lo12:__rseq_offset]",
            "adrp {size}, :got:__rseq_size",
            "ldr {size}, [{size}, :got_lo12:__rseq_size]",
            offset = out(reg) offset,
            size = out(reg) size,
            options(nostack, readonly, preserves_flags),
        );
    }
    (offset, size)
}
