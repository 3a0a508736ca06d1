//! Two ways to run a hook and leave the vector registers as they were.

#![allow(unsafe_code)]

use std::arch::x86_64::__m128;
use std::arch::{asm, global_asm};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::super::trampoline::WIDTH;
use crate::sys::stack::image::Image;

/// Whether [`keeping`] is enough for the leaf path.
pub static CAN_KEEP_CHEAPLY: AtomicBool = AtomicBool::new(false);

/// Runs once, before any site is on.
pub fn prepare(image: &Image) {
    // Optimized and without AVX, the leaf path calls no `memcpy` and leaves the registers' upper parts
    // alone. In a shared library, reading a thread-local may call the loader, and so the allocator.
    let is_plain = cfg!(not(any(debug_assertions, target_feature = "avx")));
    CAN_KEEP_CHEAPLY.store(is_plain && image.is_program(), Relaxed);
}

/// Runs `body`, and keeps the low 128 bits of each register.
///
/// The compiler is told that every register holds a value, and so saves those that it needs. On the
/// leaf path that is none, unless it has a call. So the callers ask first whether the thread is
/// panicking, which may be a call but only reads two counters. They must do nothing else outside.
#[inline(always)]
pub fn keeping<T>(body: impl FnOnce() -> T) -> T {
    macro_rules! around_body {
        ($($value:ident $register:tt),*) => {{
            $(let $value: __m128;)*
            // SAFETY: there is no instruction, and any bits are a valid vector.
            unsafe { asm!("", $(out($register) $value,)* options(nostack, preserves_flags)) };
            let result = body();
            // SAFETY: there is no instruction.
            unsafe { asm!("", $(in($register) $value,)* options(nostack, preserves_flags)) };
            result
        }};
    }
    around_body!(
        a "xmm0", b "xmm1", c "xmm2", d "xmm3", e "xmm4", f "xmm5", g "xmm6", h "xmm7",
        i "xmm8", j "xmm9", k "xmm10", l "xmm11", m "xmm12", n "xmm13", o "xmm14", p "xmm15"
    )
}

// Calls `r11` with the arguments and the result that it has itself. It keeps the low 128 bits of each
// register, and the whole of the eight that hold arguments or results. Loading a wide register slows
// later SSE code on some processors, so that is done only if the upper parts hold something.
global_asm!(
    // Moves the vector registers up to `last` to the stack, or back.
    ".macro __ftrace_vectors load, move, kind, bytes, last, at=0",
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
    "    .if \\n <= \\last",
    "    .if \\load",
    "    \\move \\kind\\n, [rsp + \\at + \\n * \\bytes]",
    "    .else",
    "    \\move [rsp + \\at + \\n * \\bytes], \\kind\\n",
    "    .endif",
    "    .endif",
    "    .endr",
    ".endm",

    ".pushsection .text.__ftrace_keeping_vectors, \"ax\", @progbits",
    ".p2align 4",
    ".globl __ftrace_keeping_vectors",
    ".hidden __ftrace_keeping_vectors",
    ".type __ftrace_keeping_vectors, @function",
    "__ftrace_keeping_vectors:",
    ".cfi_startproc",
    "    sub rsp, 16 * 16 + 8 * 64 + 8",
    "    .cfi_adjust_cfa_offset 16 * 16 + 8 * 64 + 8",
    "    __ftrace_vectors 0, movaps, xmm, 16, 15",
    "    cmp byte ptr [rip + {width}], 32",
    "    jb 2f",
    "    je 4f",
    "    vporq zmm16, zmm0, zmm1",
    "    vpternlogq zmm16, zmm2, zmm3, 0xfe",
    "    vpternlogq zmm16, zmm4, zmm5, 0xfe",
    "    vpternlogq zmm16, zmm6, zmm7, 0xfe",
    "    vptestmq k1, zmm16, zmm16",
    "    kmovw eax, k1",
    "    test al, 0xfc",
    "    jnz 5f",
    "2:  call r11",
    "3:  __ftrace_vectors 1, movaps, xmm, 16, 15",
    "    .cfi_remember_state",
    "    add rsp, 16 * 16 + 8 * 64 + 8",
    "    .cfi_def_cfa_offset 8",
    "    ret",
    "    .cfi_restore_state",
    "4:  vextractf128 xmm8, ymm0, 1",
    "    .irp n, 1, 2, 3, 4, 5, 6, 7",
    "    vextractf128 xmm9, ymm\\n, 1",
    "    vorps xmm8, xmm8, xmm9",
    "    .endr",
    "    vptest xmm8, xmm8",
    "    jz 2b",
    "    __ftrace_vectors 0, vmovups, ymm, 32, 7, 256",
    "    call r11",
    "    __ftrace_vectors 1, vmovups, ymm, 32, 7, 256",
    "    jmp 3b",
    "5:  __ftrace_vectors 0, vmovups, zmm, 64, 7, 256",
    "    call r11",
    "    __ftrace_vectors 1, vmovups, zmm, 64, 7, 256",
    "    jmp 3b",
    ".cfi_endproc",
    ".size __ftrace_keeping_vectors, . - __ftrace_keeping_vectors",
    ".popsection",
    width = sym WIDTH,
);
