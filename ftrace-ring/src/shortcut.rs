//! Shortcuts: pointers by which a restartable sequence finds its ring in one step.
//!
//! Each CPU has one for each value of the live word's two lowest bits, the set and the switch. A
//! shortcut is null wherever the write loop has to decide: while the buffer is off, the CPU is
//! disabled, or the buffer's rings are being changed.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicIsize, AtomicPtr, AtomicUsize};

use crate::Buffer;
use crate::buffer::{OFF, SET};
use crate::lane::Cpu;
use crate::pool::Pool;
use crate::ring::Ring;
use crate::rseq::Area;

/// One CPU's shortcuts. Each is null or a `&'static Ring` of that CPU.
pub(crate) type Row = [AtomicPtr<Ring>; (SET | OFF) as usize + 1];

/// Where a buffer's shortcuts are, in a form that assembly can read.
#[repr(C)]
pub(crate) struct Shortcuts {
    /// The [`Area`], or zero. It is set after the other fields, which then never change.
    area: AtomicIsize,
    /// The buffer's table, and its length.
    pub(crate) table: AtomicPtr<Cpu>,
    pub(crate) cpus: AtomicUsize,
}

impl Shortcuts {
    pub(crate) const fn new() -> Self {
        Self {
            area: AtomicIsize::new(0),
            table: AtomicPtr::new(ptr::null_mut()),
            cpus: AtomicUsize::new(0),
        }
    }

    /// `None` unless the buffer has a table and restartable sequences are in use.
    #[inline(always)]
    pub(crate) fn area(&self) -> Option<Area> {
        Area::at(self.area.load(Acquire))
    }
}

impl Buffer {
    /// Runs `change` while every shortcut is null, then points them at the rings that it left.
    /// Sequences that are under way go on until [`Self::restart_writers`].
    pub(crate) fn without_shortcuts<T>(
        &self,
        pool: &mut Pool,
        change: impl FnOnce(&mut Pool) -> T,
    ) -> T {
        let table = self.table();
        for shortcut in table.iter().flat_map(|row| &row.shortcuts) {
            shortcut.store(ptr::null_mut(), Release);
        }
        let result = change(pool);
        let Some(area) = Area::get().filter(|_| !table.is_empty()) else { return result };
        self.shortcuts.table.store(table.as_ptr().cast_mut(), Relaxed);
        self.shortcuts.cpus.store(table.len(), Relaxed);
        self.shortcuts.area.store(area.offset(), Release);
        for row in table.iter().filter(|row| !row.disabled.load(Relaxed)) {
            for (shortcut, lane) in row.shortcuts.iter().zip(&row.rseq) {
                let ring = lane.ring().map_or(ptr::null(), ptr::from_ref);
                shortcut.store(ring.cast_mut(), Release);
            }
        }
        result
    }
}
