//! An event's switch in one instance, which `enable_event` and `disable_event` flip.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[derive(Clone, Copy, Debug)]
pub struct Switch {
    /// A bit for each instance.
    bits: &'static AtomicU32,
    bit: u32,
    /// The event's system and name.
    names: (&'static str, &'static str),
}

impl Switch {
    pub fn new(bits: &'static AtomicU32, slot: usize, names: (&'static str, &'static str)) -> Self {
        Self { bits, bit: 1 << slot, names }
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.bits.load(Relaxed) & self.bit != 0
    }

    /// Whether this changed it.
    pub fn set(&self, on: bool) -> bool {
        // Reading first avoids taking the cache line from other CPUs when nothing changes.
        self.is_on() != on
            && match on {
                true => self.bits.fetch_or(self.bit, Relaxed) & self.bit == 0,
                false => self.bits.fetch_and(!self.bit, Relaxed) & self.bit != 0,
            }
    }

    /// A key that is equal only for the same event in the same instance.
    pub fn identity(&self) -> (usize, u32) {
        (std::ptr::from_ref(self.bits).addr(), self.bit)
    }
}

impl fmt::Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.names.0, self.names.1)
    }
}
