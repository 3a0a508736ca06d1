//! Where a diverted call returns to, or unwinds through.
//!
//! The call arrives with its [`Diverted`] in `rbp`. The unwind tables say so, which lets backtraces
//! and debuggers through. A panic also stops here, by a personality routine, to record the exit.

#![allow(unsafe_code)]

use std::arch::{asm, global_asm, is_x86_feature_detected};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use super::returns::Diverted;
use crate::hook;
use crate::state::thread;

/// The bytes in a vector register.
pub static WIDTH: AtomicU8 = AtomicU8::new(16);
static IS_USABLE: AtomicBool = AtomicBool::new(false);

global_asm!(
    // Tells unwinders that `rbp` leads to the caller.
    ".macro __ftrace_link",
    "    .cfi_def_cfa rsp, 0",
    "    .cfi_escape 0x10, 16, 2, 0x76, 8", // The return address is at rbp + 8.
    "    .cfi_escape 0x10, 6, 2, 0x76, 0",  // The caller's rbp is at rbp.
    "    nop", // Unwinders look up the byte before a return address.
    ".endm",
    // Copies the link to the stack as a true frame, moves the `Diverted` to `rdi`, saves the
    // integer results and suppresses `mcount`.
    ".macro __ftrace_frame",
    "    push qword ptr [rbp + 8]",
    "    .cfi_def_cfa_offset 8",
    "    push qword ptr [rbp]",
    "    .cfi_def_cfa_offset 16",
    "    .cfi_offset rip, -8",
    "    .cfi_offset rbp, -16",
    "    mov rdi, rbp",
    "    mov rbp, rsp",
    "    .cfi_def_cfa_register rbp",
    "    push rax",
    "    push rdx",
    "    push rcx",
    "    mov rax, qword ptr [rip + __ftrace_suppressed@GOTTPOFF]",
    "    push rax",
    "    mov byte ptr fs:[rax], 1",
    ".endm",
    ".macro __ftrace_restore",
    "    mov rax, [rbp - 32]",
    "    mov byte ptr fs:[rax], 0",
    "    mov rcx, [rbp - 24]",
    "    mov rdx, [rbp - 16]",
    "    mov rax, [rbp - 8]",
    ".endm",
    // Calls `left`, keeping the four vector registers in which LLVM may return results.
    ".macro __ftrace_left move, kind, bytes",
    "    sub rsp, 4 * \\bytes",
    "    .irp n, 0, 1, 2, 3",
    "    \\move [rsp + \\n * \\bytes], \\kind\\n",
    "    .endr",
    "    call {left}",
    "    .irp n, 0, 1, 2, 3",
    "    \\move \\kind\\n, [rsp + \\n * \\bytes]",
    "    .endr",
    ".endm",

    ".pushsection .text.__ftrace_trampoline, \"ax\", @progbits",
    ".p2align 4",
    ".globl __ftrace_return, __ftrace_unwind",
    ".hidden __ftrace_return, __ftrace_unwind",
    ".type __ftrace_trampoline, @function",
    "__ftrace_trampoline:",
    ".cfi_startproc",
    ".cfi_personality 0x1b, .L__ftrace_personality",
    "    __ftrace_link",
    "__ftrace_return:",
    "    __ftrace_frame",
    // Loading a wide register slows later SSE code on some processors, so it is done only if
    // the upper parts hold something. Compiled code leaves them zero.
    "    cmp byte ptr [rip + {width}], 32",
    "    jb 2f",
    "    je 4f",
    "    vporq zmm16, zmm0, zmm1",
    "    vpternlogq zmm16, zmm2, zmm3, 0xfe",
    "    vptestmq k1, zmm16, zmm16",
    "    kmovw eax, k1",
    "    test al, 0xfc",
    "    jnz 5f",
    "2:  __ftrace_left movups, xmm, 16",
    "3:  __ftrace_restore",
    "    .cfi_remember_state",
    "    leave",
    "    .cfi_def_cfa rsp, 8",
    "    .cfi_restore rbp",
    // A `ret` would put the processor's own stack of return addresses out of step.
    "    pop r11",
    "    .cfi_def_cfa_offset 0",
    "    .cfi_register rip, r11",
    "    jmp r11",
    "    .cfi_restore_state",
    "4:  vextractf128 xmm4, ymm0, 1",
    "    .irp n, 1, 2, 3",
    "    vextractf128 xmm5, ymm\\n, 1",
    "    vorps xmm4, xmm4, xmm5",
    "    .endr",
    "    vptest xmm4, xmm4",
    "    jz 2b",
    "    __ftrace_left vmovups, ymm, 32",
    "    jmp 3b",
    "5:  __ftrace_left vmovups, zmm, 64",
    "    jmp 3b",
    ".cfi_endproc",

    // The landing pad, with the exception in `rax`.
    ".cfi_startproc",
    "    __ftrace_link",
    "__ftrace_unwind:",
    "    __ftrace_frame",
    "    call {left}",
    "    __ftrace_restore",
    "    mov rdi, rax",
    "    call _Unwind_Resume@PLT",
    "    ud2",
    ".cfi_endproc",

    ".L__ftrace_personality:",
    "    jmp {personality}",
    ".size __ftrace_trampoline, . - __ftrace_trampoline",
    ".popsection",
    width = sym WIDTH,
    left = sym left,
    personality = sym personality,
);

unsafe extern "C" {
    fn __ftrace_return();
    fn __ftrace_unwind();
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_SetIP(context: *mut c_void, address: usize);
    fn _Unwind_SetGR(context: *mut c_void, register: c_int, value: usize);
}

#[inline(always)]
pub fn address() -> usize {
    __ftrace_return as *const () as usize
}

/// Whether `address` is where diverted calls return to, in this trampoline or the patchable one.
#[inline(always)]
pub fn is_return(address: usize) -> bool {
    address == self::address() || address == super::patchable::trampoline::address()
}

/// Runs once, before any site is on.
pub fn prepare() {
    let width = match () {
        () if is_x86_feature_detected!("avx512f") => 64,
        () if is_x86_feature_detected!("avx") => 32,
        () => 16,
    };
    WIDTH.store(width, Relaxed);
    IS_USABLE.store(!has_shadow_stack(), Relaxed);
}

/// False where the processor would take a diverted return for an attack.
#[inline(always)]
pub fn is_usable() -> bool {
    IS_USABLE.load(Relaxed)
}

fn has_shadow_stack() -> bool {
    let mut pointer = 0_usize;
    // SAFETY: without a shadow stack, on any processor, the instruction does nothing.
    unsafe { asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer != 0
}

/// Closes a diverted call. `mcount` is suppressed on the thread.
pub extern "C" fn left(diverted: &mut Diverted) {
    // A coroutine may end on a thread that has not recorded before.
    if let Some(thread) = thread::current() {
        hook::close_on::<false>(thread, diverted.release(thread));
    }
}

/// Catches nothing, and sends whatever unwinds through a diverted call to the landing pad.
///
/// # Safety
/// Only the unwinder calls it.
pub unsafe extern "C" fn personality(
    _version: c_int,
    actions: c_int,
    _class: u64,
    exception: usize,
    context: *mut c_void,
) -> c_int {
    const CLEANUP_PHASE: c_int = 2;
    const INSTALL_CONTEXT: c_int = 7;
    const CONTINUE_UNWIND: c_int = 8;
    const RAX: c_int = 0;
    // SAFETY: the context is the unwinder's.
    if actions & CLEANUP_PHASE == 0 || !is_return(unsafe { _Unwind_GetIP(context) }) {
        return CONTINUE_UNWIND;
    }
    // SAFETY: as above, and the landing pad expects the registers that the trampoline does.
    unsafe {
        _Unwind_SetGR(context, RAX, exception);
        _Unwind_SetIP(context, __ftrace_unwind as *const () as usize);
    }
    INSTALL_CONTEXT
}
