//! `mcount` itself, and the code that leads from it into the hook.

#![allow(unsafe_code)]

use std::arch::global_asm;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::returns::{self, Link, Spare};
use super::table::{TABLE, Table};
use super::{signals, trampoline};
use crate::hook::{self, Caller, Token};
use crate::state::site::State;
use crate::state::{buffer, thread};

/// Whether any site that calls `mcount` is on. While none is, calls that are not patched off return at once.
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
    "    mov rax, qword ptr [rip + __ftrace_suppressed@GOTTPOFF]",
    "    cmp byte ptr fs:[rax], 0",
    "    jne 3f",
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
    // The same for a thread on which `mcount` is suppressed, or a caller that may be C and may not
    // align its stack.
    "3:  push rbp",
    "    .cfi_def_cfa_offset 16",
    "    .cfi_offset rbp, -16",
    "    mov rbp, rsp",
    "    .cfi_def_cfa_register rbp",
    "    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
    "    push \\register",
    "    .endr",
    "    mov rax, qword ptr [rip + __ftrace_suppressed@GOTTPOFF]",
    "    movzx edx, byte ptr fs:[rax]",
    "    cmp dl, 1",
    "    jne 5f",
    // Suppressed: return, unless the caller is a signal handler. Its `rbp` is followed only if it
    // points a little way up the stack.
    "    mov rsi, [rbp]",
    "    mov rcx, rsi",
    "    sub rcx, rbp",
    "    cmp rcx, 4096",
    "    jae 4f",
    "    mov rcx, [rsi + 8]",
    "    cmp rcx, qword ptr [rip + {restorer}]",
    "    jne 4f",
    "5:  mov byte ptr fs:[rax], 1",
    "    sub rsp, 8 * 16",
    "    and rsp, -16",
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7",
    "    movaps [rsp + \\n * 16], xmm\\n",
    "    .endr",
    "    mov rdi, [rbp + 8]",
    "    mov rsi, [rbp]",
    "    call {entered_or_lost}",
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7",
    "    movaps xmm\\n, [rsp + \\n * 16]",
    "    .endr",
    "    mov rcx, qword ptr [rip + __ftrace_suppressed@GOTTPOFF]",
    "    mov byte ptr fs:[rcx], al",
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
    entered_or_lost = sym entered_or_lost,
    restorer = sym signals::RESTORER,
);

unsafe extern "C" {
    fn __ftrace_mcount();
}

#[cfg_attr(ftrace_no_decoder, allow(dead_code))]
pub fn address() -> usize {
    (__ftrace_mcount as *const ()).addr()
}

/// As [`entered`] if the thread's suppression flag was zero. Otherwise it counts the call as lost,
/// if a signal handler made it. Returns the flag's next value.
///
/// # Safety
/// As for [`entered`].
unsafe extern "C" fn entered_or_lost(from: usize, link: *mut Link, old_flag: u8) -> u8 {
    if old_flag == 0 {
        // SAFETY: the caller's promise is the same.
        unsafe { entered(from, link) };
        return 0;
    }
    let Some(table) = TABLE.get() else { return old_flag };
    let Some(state) = site_state(table, from) else { return old_flag };
    // SAFETY: a function that has a site has a frame pointer.
    if !unsafe { signals::is_in_handler(table, link) } {
        return 1;
    }
    state.count_lost_call();
    signals::IN_HANDLER
}

/// The state of the site whose call of `mcount` returns to `from`, if it is on.
#[inline(always)]
fn site_state(table: &Table, from: usize) -> Option<State> {
    // Calls that the scan did not take for sites may come from anywhere, with anything in `rbp`.
    table.returned_to(from).filter(|function| function.opcode.end() == from)?.site?.state()
}

/// Opens a call of the function that `mcount` returns to at `from`, and diverts its return.
///
/// # Safety
/// `link` is that function's `rbp`, and `mcount` is suppressed on the thread.
unsafe extern "C" fn entered(from: usize, link: *mut Link) {
    let Some(table) = TABLE.get() else { return };
    let Some(state) = site_state(table, from) else { return };
    // SAFETY: the scan saw the function's prologue push this, and only its epilogue reads it.
    let link = unsafe { &mut *link };
    let Some((spare, token)) = open(table, state, link.address) else { return };
    if trampoline::is_usable() {
        spare.divert(link, token, trampoline::address());
    } else {
        hook::close(token);
    }
}

/// Opens a call that will return to `returns_to`, if it is to be traced and there is room to save
/// that address. `mcount` is suppressed on the thread.
#[inline(always)]
pub fn open(table: &Table, state: State, returns_to: usize) -> Option<(Spare<'static>, Token)> {
    let Some(thread) = thread::current() else {
        buffer::top().ring.count_dropped();
        return None;
    };
    if thread.muted.load(Relaxed) != 0 {
        return None;
    }
    let Some(spare) = returns::spare(thread) else {
        state.count_lost_call();
        return None;
    };
    let token = hook::open_from(
        thread,
        state,
        #[inline(always)]
        move || caller(Some(table), returns_to),
    );
    (token != Token::NONE).then_some((spare, token))
}

#[inline(always)]
pub fn caller(table: Option<&Table>, returns_to: usize) -> Caller {
    match table.and_then(|table| table.returned_to(returns_to)) {
        Some(caller) => Caller::Known(caller.id),
        // A tail call from a function that is still open.
        None if trampoline::is_return(returns_to) => Caller::Innermost,
        None => Caller::Known(None),
    }
}
