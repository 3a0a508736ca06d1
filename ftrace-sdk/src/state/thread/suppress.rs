//! The guard that keeps the SDK's own work out of whole-program traces.
//!
//! The SDK's functions are never traced, but the generic library code that they call is shared with
//! the program, and is. So each way into the SDK holds a guard, during which `mcount` records
//! nothing. Without the feature `mcount` the guard compiles to nothing.
//!
//! `tests/whole-program/tests/builds/entry_points.rs` fails if an entry point lacks its guard.

use crate::sys::mcount_flag::Raised;

/// Suppresses `mcount` on this thread until it is dropped.
#[must_use]
pub struct Suppressed(#[allow(dead_code)] Raised);

#[inline(always)]
pub fn suppress_mcount() -> Suppressed {
    Suppressed(Raised::new())
}

/// As [`suppress_mcount`], for code that is inlined into the program and, once optimized, calls
/// nothing.
#[cfg(debug_assertions)]
#[inline(always)]
pub fn suppress_mcount_in_debug() -> Suppressed {
    suppress_mcount()
}

#[cfg(not(debug_assertions))]
#[inline(always)]
pub fn suppress_mcount_in_debug() -> impl Sized {}
