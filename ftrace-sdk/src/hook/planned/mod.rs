//! The planned path, which serves any mix of instances, conditions and probes.

mod close;
mod open;
mod untraced;

pub(super) use close::{Closing, close};
pub(super) use open::{Opening, open, wants_values};

/// Bits of a frame's `duties`.
mod duty {
    /// Probes wait for the call's end.
    pub const PROBES: u32 = 1;
    /// The profiler counts it.
    pub const PROFILE: u32 = 2;
    /// It is a poll that a latency tracer watches, or a call inside one.
    pub const LATENCY: u32 = 4;
}
