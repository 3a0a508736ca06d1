//! Where diverted calls keep their true return addresses.
//!
//! They are taken from a free list, not a stack, since coroutines return out of order. A thread
//! touches its list only while `mcount` is suppressed, so no signal handler can interfere.

#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::_mm_set_epi64x;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use crate::hook::Token;
use crate::state::thread::{MAX_DEPTH, Thread};
use crate::sys;

const PER_MAPPING: usize = 512;
/// A limit, because a call that is left by `longjmp`, or in a coroutine that is never resumed,
/// never frees its entry.
const MAX_PER_THREAD: usize = 16 * MAX_DEPTH;

/// What a prologue leaves at `rbp`.
#[repr(C)]
pub struct Link {
    /// The caller's `rbp`.
    pub rbp: *mut (),
    pub address: usize,
}

/// A diverted call. It begins as a frame does, so that unwinders can step through it.
#[repr(C)]
pub struct Diverted {
    link: Link,
    token: Token,
    /// While this is free, the next free one.
    next: *mut Diverted,
}

/// The first entry of a thread's free list.
pub struct Spare<'a>(&'a Thread, NonNull<Diverted>);

#[inline(always)]
pub fn spare(thread: &Thread) -> Option<Spare<'_>> {
    mapped_spare(thread).or_else(|| Some(Spare(thread, map(thread)?)))
}

/// As [`spare`], but maps no memory.
#[inline(always)]
pub fn mapped_spare(thread: &Thread) -> Option<Spare<'_>> {
    Some(Spare(thread, NonNull::new(thread.returns.0.load(Relaxed).cast())?))
}

#[cold]
fn map(thread: &Thread) -> Option<NonNull<Diverted>> {
    let mapped = thread.returns.1.load(Relaxed) + PER_MAPPING;
    if mapped > MAX_PER_THREAD {
        return None;
    }
    let first = sys::zeroed_pages(PER_MAPPING * size_of::<Diverted>())?.cast::<Diverted>();
    for place in 1..PER_MAPPING {
        // SAFETY: both lie in the new mapping.
        unsafe { first.add(place - 1).as_mut().next = first.add(place).as_ptr() };
    }
    thread.returns.1.store(mapped, Relaxed);
    thread.returns.0.store(first.as_ptr().cast(), Relaxed);
    Some(first)
}

impl Spare<'_> {
    /// Stores the link. The entry is still free.
    #[inline(always)]
    pub fn with(mut self, link: Link) -> Self {
        // SAFETY: what is on the list is never unmapped, and nothing else refers to it.
        unsafe { self.1.as_mut().link = link };
        self
    }

    /// Takes the entry off the list, for the call of `token`.
    #[inline(always)]
    pub fn take(self, token: Token) -> NonNull<Diverted> {
        let Self(thread, mut place) = self;
        // SAFETY: as above.
        let diverted = unsafe { place.as_mut() };
        thread.returns.0.store(diverted.next.cast(), Relaxed);
        diverted.token = token;
        place
    }

    /// Makes the function of `link` return to `trampoline`, with its [`Diverted`] in `rbp`.
    #[inline(always)]
    pub fn divert(self, link: &mut Link, token: Token, trampoline: usize) {
        // SAFETY: it is a reference. One load of both words would wait for their two stores.
        let rbp = unsafe { ptr::from_ref(&link.rbp).read_volatile() };
        let place = self.with(Link { rbp, address: link.address }).take(token);
        compiler_fence(SeqCst);
        // SAFETY: a link is two words. They go in one store, because a signal handler that
        // unwinds the stack must find both old or both new.
        unsafe {
            asm!(
                "movups [{link}], {both}",
                link = in(reg) ptr::from_mut(link),
                both = in(xmm_reg) _mm_set_epi64x(trampoline as i64, place.as_ptr() as i64),
                options(nostack, preserves_flags),
            );
        }
    }
}

impl Diverted {
    #[inline(always)]
    pub fn token(&self) -> Token {
        self.token
    }

    /// Puts this back on `thread`'s free list, and returns the call's token.
    #[inline(always)]
    pub fn release(&mut self, thread: &Thread) -> Token {
        self.next = thread.returns.0.load(Relaxed).cast();
        thread.returns.0.store(ptr::from_mut(self).cast(), Relaxed);
        self.token
    }
}
