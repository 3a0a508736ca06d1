//! The settings' interface to the `tracing` bridge, which lists spans and events when they first
//! run.

use std::sync::OnceLock;

/// The bridge's callbacks around file operations. Both are called with the settings unlocked.
pub struct Bridge {
    pub before_operation: fn(),
    pub after_change: fn(),
}

pub static BRIDGE: OnceLock<Bridge> = OnceLock::new();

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

pub fn after_change() {
    BRIDGE.get().inspect(|bridge| (bridge.after_change)());
}
