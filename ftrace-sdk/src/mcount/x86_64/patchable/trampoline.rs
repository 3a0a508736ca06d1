//! The code between a patched entry and its function's body.
//!
//! It records the entry, takes the caller's return address off the stack, and *calls* the body. So
//! the body finds its stack arguments in their places, and each return matches a call, as the
//! processor predicts. Meanwhile `rbp`, which the body preserves, points to the [`Diverted`] that
//! holds the return address. The unwind tables say so, as those of `mcount`'s trampoline do.
//!
//! A table of entries does not tell a function's calling convention, so every register but `r11` is
//! kept. The leaf path is tried first, since it is the cheapest to keep the [`vectors`] from.

#![allow(unsafe_code)]

use std::arch::global_asm;
use std::mem::offset_of;
use std::ptr::NonNull;

use super::super::returns::{self, Diverted, Link};
use super::super::table::{Function, TABLE};
use super::super::{entry, patch, signals, trampoline};
use super::vectors;
use crate::hook::{self, Token};
use crate::state::site::State;
use crate::state::thread::Thread;

global_asm!(
    // Sets the thread's flag that suppresses the hooks.
    ".macro __ftrace_suppress value",
    "    mov rcx, qword ptr [rip + __ftrace_suppressed@GOTTPOFF]",
    "    mov byte ptr fs:[rcx], \\value",
    ".endm",
    // Saves the general registers below `rbp`, where `rax` is already, and suppresses the hooks.
    ".macro __ftrace_save",
    "    .irp register, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
    "    push \\register",
    "    .endr",
    "    __ftrace_suppress 1",
    "    and rsp, -16",
    ".endm",
    // Restores them all but `r11`, and sets the flag.
    ".macro __ftrace_load flag",
    "    __ftrace_suppress \\flag",
    "    mov rax, [rbp - 8]",
    "    mov rcx, [rbp - 16]",
    "    mov rdx, [rbp - 24]",
    "    mov rsi, [rbp - 32]",
    "    mov rdi, [rbp - 40]",
    "    mov r8, [rbp - 48]",
    "    mov r9, [rbp - 56]",
    "    mov r10, [rbp - 64]",
    ".endm",
    // Calls any Rust function, with the saved `r11` as its first argument.
    ".macro __ftrace_call_slowly function",
    "    mov rdi, [rbp - 72]",
    "    lea r11, [rip + \\function]",
    "    call __ftrace_keeping_vectors",
    ".endm",

    ".pushsection .text.__ftrace_patched, \"ax\", @progbits",
    ".p2align 6",
    ".globl __ftrace_entry, __ftrace_returned",
    ".hidden __ftrace_entry, __ftrace_returned",
    ".type __ftrace_entry, @function",
    // A stub jumps here with its `Function` in `r11`.
    "__ftrace_entry:",
    ".cfi_startproc",
    // As if the function had made a call, so that a stack trace from the hook begins with it.
    "    push qword ptr [r11 + {body}]",
    "    push rbp",
    "    .cfi_def_cfa_offset 16",
    "    .cfi_offset rbp, -16",
    "    mov rbp, rsp",
    "    .cfi_def_cfa_register rbp",
    "    push rax",
    "    mov rax, qword ptr [rip + __ftrace_suppressed@GOTTPOFF]",
    "    cmp byte ptr fs:[rax], 0",
    "    jne .L__ftrace_is_suppressed",
    "    __ftrace_save",
    "    cmp byte ptr [rip + {tries_leaf}], 0",
    "    je .L__ftrace_enter_slowly",
    "    mov rdi, r11",
    "    mov rsi, [rbp]",
    "    mov rdx, [rbp + 16]",
    "    call {try_graph}",
    "    test rax, rax",
    "    jz .L__ftrace_is_not_graph",
    ".L__ftrace_is_open:",
    "    mov r11, rax",
    "    __ftrace_load 0",
    "    mov rsp, rbp",
    "    .cfi_def_cfa_register rsp",
    "    mov rbp, r11",
    "    mov r11, [rsp + 8]",
    "    add rsp, 24",
    ".cfi_endproc",
    ".size __ftrace_entry, . - __ftrace_entry",

    ".type __ftrace_traced_call, @function",
    "__ftrace_traced_call:",
    ".cfi_startproc",
    ".cfi_personality 0x1b, .L__ftrace_patched_personality",
    "    .cfi_def_cfa rsp, 0",
    "    .cfi_escape 0x10, 16, 2, 0x76, 8", // The return address is at rbp + 8.
    "    .cfi_escape 0x10, 6, 2, 0x76, 0",  // The caller's rbp is at rbp.
    "    call r11",
    "__ftrace_returned:",
    "    push qword ptr [rbp + 8]",
    "    .cfi_def_cfa_offset 8",
    "    push qword ptr [rbp]",
    "    .cfi_def_cfa_offset 16",
    "    .cfi_offset rip, -8",
    "    .cfi_offset rbp, -16",
    "    mov r11, rbp",
    "    mov rbp, rsp",
    "    .cfi_def_cfa_register rbp",
    "    push rax",
    "    __ftrace_save",
    "    cmp byte ptr [rip + {tries_leaf}], 0",
    "    je 3f",
    "    mov rdi, r11",
    "    call {try_leave}",
    "    test al, al",
    "    jz 3f",
    "2:  __ftrace_load 0",
    "    .cfi_remember_state",
    "    leave",
    "    .cfi_def_cfa rsp, 8",
    "    .cfi_restore rbp",
    "    ret",
    "    .cfi_restore_state",
    "3:  __ftrace_call_slowly {leave}",
    "    jmp 2b",
    ".cfi_endproc",
    ".size __ftrace_traced_call, . - __ftrace_traced_call",

    // The rest of `__ftrace_entry`.
    ".type __ftrace_unusual_entry, @function",
    "__ftrace_unusual_entry:",
    ".cfi_startproc",
    "    .cfi_def_cfa rbp, 16",
    "    .cfi_offset rbp, -16",
    ".L__ftrace_is_not_graph:",
    "    mov rdi, [rbp - 72]",
    "    mov rsi, [rbp]",
    "    mov rdx, [rbp + 16]",
    "    call {try_function}",
    "    test rax, rax",
    "    jnz .L__ftrace_is_open",
    ".L__ftrace_enter_slowly:",
    "    mov rsi, [rbp]",
    "    mov rdx, [rbp + 16]",
    "    __ftrace_call_slowly {enter}",
    "    test rax, rax",
    "    jnz .L__ftrace_is_open",
    "    __ftrace_load 0",
    "    jmp 2f",
    ".L__ftrace_is_suppressed:",
    "    cmp byte ptr fs:[rax], {in_handler}",
    "    je 3f",
    "    mov rax, [rbp + 16]",
    "    cmp rax, qword ptr [rip + {restorer}]",
    "    mov rax, [rbp - 8]",
    "    je 4f",
    // Runs the body untraced.
    "2:  .cfi_remember_state",
    "    leave",
    "    .cfi_def_cfa rsp, 8",
    "    .cfi_restore rbp",
    "    pop r11",
    "    jmp r11",
    "    .cfi_restore_state",
    "3:  __ftrace_save",
    "    __ftrace_call_slowly {lose}",
    "    __ftrace_load {in_handler}",
    "    jmp 2b",
    // A signal handler has interrupted the SDK. Until it returns, calls are counted as lost. It has
    // three arguments, none of them in `rcx` or on the stack.
    "4:  leave",
    "    .cfi_def_cfa rsp, 16",
    "    .cfi_restore rbp",
    "    __ftrace_suppress {in_handler}",
    "    call __ftrace_entry",
    "    __ftrace_suppress 1",
    "    pop r11",
    "    .cfi_def_cfa_offset 8",
    "    ret",
    ".cfi_endproc",

    ".L__ftrace_patched_personality:",
    "    jmp {personality}",
    ".size __ftrace_unusual_entry, . - __ftrace_unusual_entry",
    ".popsection",
    body = const offset_of!(Function, opcode) + patch::END_OFFSET,
    tries_leaf = sym vectors::CAN_KEEP_CHEAPLY,
    in_handler = const signals::IN_HANDLER,
    restorer = sym signals::RESTORER,
    try_graph = sym try_graph,
    try_function = sym try_function,
    enter = sym enter,
    lose = sym lose,
    try_leave = sym try_leave,
    leave = sym trampoline::left,
    personality = sym trampoline::personality,
);

unsafe extern "C" {
    fn __ftrace_entry();
    fn __ftrace_returned();
}

/// Where stubs jump to.
pub fn entry() -> usize {
    __ftrace_entry as *const () as usize
}

/// Where the body of a traced call returns to.
#[inline(always)]
pub fn address() -> usize {
    __ftrace_returned as *const () as usize
}

/// As [`enter`], by the leaf path of `function_graph`. After `None` nothing has changed.
extern "C" fn try_graph(function: &Function, link: Link) -> Option<NonNull<Diverted>> {
    try_with(function, link, hook::try_open_in_graph)
}

/// The same for the function tracer, which needs more registers.
extern "C" fn try_function(function: &Function, link: Link) -> Option<NonNull<Diverted>> {
    let returns_to = link.address;
    try_with(
        function,
        link,
        #[inline(always)]
        |thread, state| {
            hook::try_open_function(thread, state, || entry::caller(TABLE.get(), returns_to))
        },
    )
}

#[inline(always)]
fn try_with(
    function: &Function,
    link: Link,
    open: impl FnOnce(&Thread, State) -> Option<Token>,
) -> Option<NonNull<Diverted>> {
    let thread = hook::calm_thread()?;
    vectors::keeping(
        #[inline(always)]
        || {
            let spare = returns::mapped_spare(thread)?;
            // First, so that the link needs no registers while the call is opened.
            let spare = spare.with(link);
            Some(spare.take(open(thread, function.site?.state()?)?))
        },
    )
}

/// Opens a call of `function` and saves `link`, unless the call is not to be traced.
extern "C" fn enter(function: &Function, link: Link) -> Option<NonNull<Diverted>> {
    let (spare, token) = entry::open(TABLE.get()?, function.site?.state()?, link.address)?;
    Some(spare.with(link).take(token))
}

extern "C" fn lose(function: &Function) {
    if let Some(state) = function.site.and_then(|site| site.state()) {
        state.count_lost_call();
    }
}

/// Closes a call by the leaf path. After `false` nothing has changed.
extern "C" fn try_leave(diverted: &mut Diverted) -> bool {
    let Some(thread) = hook::calm_thread() else { return false };
    vectors::keeping(
        #[inline(always)]
        || {
            let is_closed = hook::try_close_on(thread, diverted.token());
            if is_closed {
                diverted.release(thread);
            }
            is_closed
        },
    )
}
