//! A fork waits for the SDK's locks, so that the child finds all that they guard whole and free.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use super::control::{Locked, control};
use crate::render::dat;
use crate::stack::symbols;
use crate::{sys, thread};

/// In the order in which they may be nested. Any other lock is taken only under the first.
type Locks = (Locked, symbols::Cache, dat::symbols::Callers);

thread_local! {
    /// Has no destructor, so that a thread can fork while it exits.
    static HELD: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) };
}

/// Runs once.
pub fn prepare() {
    sys::around_fork(before, after, after_in_child);
}

extern "C" fn before() {
    let _busy = thread::busy();
    HELD.set(Some(ManuallyDrop::new((control(), symbols::lock(), dat::symbols::lock()))));
}

extern "C" fn after() {
    let _busy = thread::busy();
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn after_in_child() {
    let _busy = thread::busy();
    thread::after_fork();
    crate::buffer::after_fork();
    after();
}
