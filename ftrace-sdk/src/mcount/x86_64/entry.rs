//! `mcount` itself, and the way from it into the hook.

#![allow(unsafe_code)]

use std::arch::global_asm;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::returns::{self, Link};
use super::table::Table;
use super::trampoline;
use crate::hook::{self, Caller, Token};
use crate::{buffer, thread};

pub static TABLE: OnceLock<Table> = OnceLock::new();
/// Whether any site is on. It spares calls that could not be patched off, or are not yet.
pub static ACTIVE: AtomicBool = AtomicBool::new(false);
/// Whether the hook keeps the argument registers. GCC's `-pg` expects that, and Rust does not.
pub static KEEPS_ARGUMENTS: AtomicBool = AtomicBool::new(false);

// An ordinary C function, called once the caller's frame is set up. Rust knows it only by another
// name: a declaration of `mcount` would make the compiler's calls indirect, and so unpatchable.
global_asm!(
    ".pushsection .text.__ftrace_mcount, \"ax\", @progbits",
    ".p2align 4",
    ".globl __ftrace_mcount, mcount",
    // libFuzzer has its own, and a program with this feature must still link with that.
    ".weak __sanitizer_cov_trace_pc",
    ".hidden __ftrace_mcount, mcount, __sanitizer_cov_trace_pc",
    ".type __ftrace_mcount, @function",
    "__ftrace_mcount:",
    "mcount:",
    "__sanitizer_cov_trace_pc:",
    ".cfi_startproc",
    "    cmp byte ptr [rip + {active}], 0",
    "    je 2f",
    "    cmp byte ptr [rip + {keeps_arguments}], 0",
    "    jne 3f",
    "    mov rax, qword ptr [rip + __ftrace_busy@GOTTPOFF]",
    "    cmp byte ptr fs:[rax], 0",
    "    jne 2f",
    "    mov byte ptr fs:[rax], 1",
    "    mov rdi, [rsp]",
    "    mov rsi, rbp",
    "    push rax",
    "    .cfi_adjust_cfa_offset 8",
    "    call {entered}",
    "    pop rax",
    "    .cfi_adjust_cfa_offset -8",
    "    mov byte ptr fs:[rax], 0",
    "2:  ret",
    // The same for a caller that may be C. Its stack need not be aligned either.
    "3:  push rbp",
    "    .cfi_def_cfa_offset 16",
    "    .cfi_offset rbp, -16",
    "    mov rbp, rsp",
    "    .cfi_def_cfa_register rbp",
    "    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
    "    push \\register",
    "    .endr",
    "    mov rax, qword ptr [rip + __ftrace_busy@GOTTPOFF]",
    "    cmp byte ptr fs:[rax], 0",
    "    jne 4f",
    "    mov byte ptr fs:[rax], 1",
    "    sub rsp, 8 * 16",
    "    and rsp, -16",
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7",
    "    movaps [rsp + \\n * 16], xmm\\n",
    "    .endr",
    "    mov rdi, [rbp + 8]",
    "    mov rsi, [rbp]",
    "    call {entered}",
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7",
    "    movaps xmm\\n, [rsp + \\n * 16]",
    "    .endr",
    "    mov rax, qword ptr [rip + __ftrace_busy@GOTTPOFF]",
    "    mov byte ptr fs:[rax], 0",
    "    lea rsp, [rbp - 9 * 8]",
    "4:  .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax",
    "    pop \\register",
    "    .endr",
    "    pop rbp",
    "    .cfi_def_cfa rsp, 8",
    "    .cfi_restore rbp",
    "    ret",
    ".cfi_endproc",
    ".size __ftrace_mcount, . - __ftrace_mcount",
    ".popsection",
    active = sym ACTIVE,
    keeps_arguments = sym KEEPS_ARGUMENTS,
    entered = sym entered,
);

unsafe extern "C" {
    fn __ftrace_mcount();
}

pub fn address() -> usize {
    (__ftrace_mcount as *const ()).addr()
}

/// Opens a call of the function that `mcount` returns to at `from`, and diverts its return.
///
/// # Safety
/// `link` is that function's `rbp`, and the thread is busy.
unsafe extern "C" fn entered(from: usize, link: *mut Link) {
    let Some(table) = TABLE.get() else { return };
    // Calls that the scan did not take for sites may come from anywhere, with anything in `rbp`.
    let function = table.returned_to(from).filter(|function| function.opcode.end() == from);
    let Some(state) = function.and_then(|function| function.site?.state()) else { return };
    let Some(thread) = thread::current() else { return buffer::top().ring.count_dropped() };
    if thread.muted.load(Relaxed) != 0 {
        return;
    }
    let Some(spare) = returns::spare(thread) else { return buffer::top().ring.count_dropped() };

    // SAFETY: the scan saw the function's prologue push this, and only its epilogue reads it.
    let link = unsafe { &mut *link };
    let returns_to = link.address;
    let token = hook::open_from(
        thread,
        state,
        #[inline(always)]
        move || caller(table, returns_to),
    );
    if token == Token::NONE {
        return;
    }
    if trampoline::is_usable() {
        spare.divert(link, token, trampoline::address());
    } else {
        hook::close(token);
    }
}

#[inline(always)]
fn caller(table: &Table, returns_to: usize) -> Caller {
    match table.returned_to(returns_to) {
        Some(caller) => Caller::Known(caller.id),
        // A function that is still open has jumped here in place of returning.
        None if returns_to == trampoline::address() => Caller::Innermost,
        None => Caller::Known(None),
    }
}
