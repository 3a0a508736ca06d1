//! The general path, the slowest way to record a call. It reads the plan, and so serves any mix of
//! instances, filters, triggers and dynamic events.
//!
//! Its functions are compiled twice. With `EXTRAS` false they serve only graphs and the profiler,
//! and leave out the code for everything else.

mod close;
mod open;
mod untraced;

pub(in crate::hook) use close::{Closing, close, close_plain};
pub(in crate::hook) use open::{Opening, open, open_plain, wants_values};

/// Bits of a frame's `exit_work`: the work to do at a call's exit, besides recording it.
mod on_exit {
    /// Run the site's exit triggers and dynamic events.
    pub const PROBES: u32 = 1;
    /// Add the call to the profile.
    pub const PROFILE: u32 = 2;
    /// Tell the latency tracers: this is a poll that one of them watches, or a call inside one.
    pub const LATENCY: u32 = 4;
    /// Restore the thread's scope, which this call has changed or may change.
    pub const SCOPE: u32 = 8;
    /// The work that needs `EXTRAS`.
    pub const EXTRAS: u32 = PROBES | LATENCY;
}
