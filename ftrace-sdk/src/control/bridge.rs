//! The settings' interface to the `tracing` bridge, which lists spans and events when they first
//! run.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::lock::Locked;
pub use super::refresh::after_change;

/// The bridge's callbacks.
pub struct Bridge {
    /// Runs before each file operation, with the settings unlocked.
    pub before_operation: fn(),
    /// Runs after the plan has changed. It unlocks the settings before it calls the program's code.
    pub refresh: fn(Locked),
}

pub static BRIDGE: OnceLock<Bridge> = OnceLock::new();

/// A setting's name and value.
pub type Setting = (String, String);

/// The settings of `FTRACE` that wait for a bridge or for one of its events. A fork takes this lock
/// too, and no other is taken while it is held.
pub fn refused_settings() -> MutexGuard<'static, Vec<Setting>> {
    static KEPT: Mutex<Vec<Setting>> = Mutex::new(Vec::new());
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether more functions and events may be listed, so that a pattern may match nothing yet.
pub fn is_installed() -> bool {
    BRIDGE.get().is_some()
}

/// Whether a span or an event that has not run yet could match `pattern`. Their names have only
/// letters, digits and `_` between colons, so any other character is a mistake.
pub fn may_match_later(pattern: &str) -> bool {
    let special = if pattern.contains('[') { "_:*?![]^-" } else { "_:*?!" };
    is_installed()
        && !pattern.is_empty()
        && pattern.chars().all(|c| c.is_alphanumeric() || special.contains(c))
}

pub fn before_operation() {
    BRIDGE.get().inspect(|bridge| (bridge.before_operation)());
}
