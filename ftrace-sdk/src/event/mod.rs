//! Events and messages: what their records' ids stand for.

pub mod dynamic;
pub mod hist;
mod list;
pub mod message;
pub mod pattern;

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub use list::{EVENTS, Listed, PRINT, add, add_linked, all, are_fit_names, find, get, offered};

use crate::value::{Field, Values};

/// Writes a record's values as text. It must not allocate, for crash dumps call it too.
pub type Print = fn(Values<'_>, &mut dyn fmt::Write) -> fmt::Result;

/// One kind of event.
pub struct Tracepoint {
    /// Zero while nothing wants the event, else its id plus one.
    state: AtomicU32,
    pub(crate) system: &'static str,
    pub(crate) name: &'static str,
    pub(crate) fields: &'static [Field],
    /// The event's own format, in place of `field=value ...`.
    pub(crate) print: Option<Print>,
}

impl Tracepoint {
    /// An event that is off.
    #[must_use]
    pub const fn new(
        system: &'static str,
        name: &'static str,
        fields: &'static [Field],
        print: Option<Print>,
    ) -> Self {
        Self { state: AtomicU32::new(0), system, name, fields, print }
    }

    /// Whether any instance records it or has a trigger on it.
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.state.load(Relaxed) != 0
    }

    #[inline(always)]
    pub(crate) fn id_if_on(&self) -> Option<u32> {
        self.state.load(Relaxed).checked_sub(1)
    }

    pub(crate) fn switch(&self, id: u32, on: bool) {
        self.state.store(if on { id + 1 } else { 0 }, Relaxed);
    }
}
