//! Settings of `FTRACE` that failed, possibly only because what they name does not exist yet.
//!
//! The tracer can start before a bridge is made, and an event of `tracing` has no directory until
//! it first runs.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::control::bridge::{self, Setting, refused_settings as kept};
use crate::error::{Errno, Error};

/// Usually false, so that the program's threads need not take the lock.
static HAS_ANY: AtomicBool = AtomicBool::new(false);

/// Whether a setting waits for an event of `tracing`.
#[cfg(feature = "tracing")]
pub fn is_waiting() -> bool {
    HAS_ANY.load(Relaxed) && kept().iter().any(needs_an_event)
}

/// Whether the setting needs one event to be listed: as a directory, or as a trigger's target.
fn needs_an_event((name, value): &Setting) -> bool {
    name.trim_start_matches('/').starts_with("events/") || value.contains("able_event:")
}

/// Keeps a setting to try again. True if it waits for an event of `tracing`.
pub(super) fn keep(name: String, value: Option<String>, error: &Error) -> bool {
    let Some(setting) = value.map(|value| (name, value)) else { return false };
    let is_missing = error.errno() == Errno::ENOENT || error.to_string().contains(" matches ");
    let waits = is_missing && needs_an_event(&setting) && bridge::is_installed();
    if waits || is_missing && !bridge::is_installed() {
        kept().push(setting);
        HAS_ANY.store(true, Relaxed);
    }
    waits
}

/// Tries the settings for which `is_due` again, and keeps those that are refused again.
#[cfg(any(feature = "log", feature = "tracing"))]
fn retry_where(is_due: impl Fn(&Setting) -> bool) -> Vec<(String, Error)> {
    let due: Vec<_> = kept().extract_if(.., |each| is_due(each)).collect();
    let retried = |(name, value): Setting| {
        // Appended, so that what the program has set since then stays.
        let error = super::apply(&name, Some(&value)).err()?;
        (!keep(name.clone(), Some(value), &error)).then_some((name, error))
    };
    due.into_iter().filter_map(retried).collect()
}

/// Runs when a bridge is created. A setting that now succeeds is reported, since its failure was.
#[cfg(any(feature = "log", feature = "tracing"))]
pub fn retry() {
    let before = kept().clone();
    let refused = retry_where(|_| true);
    for setting in before {
        if !kept().contains(&setting) && refused.iter().all(|(name, _)| *name != setting.0) {
            let what = format!("applying {} in FTRACE after all", crate::error::Quoted(&setting.0));
            super::complain(&what, &"the program has now made a bridge");
        }
    }
}

/// Runs when `event` has been listed, before its first occurrence is recorded.
#[cfg(feature = "tracing")]
pub fn retry_for(event: &crate::state::event::Listed) {
    if !HAS_ANY.load(Relaxed) {
        return;
    }
    let (directory, target) = (format!("events/{}/", event.system), format!("_event:{event}"));
    let names_it = |(name, value): &Setting| {
        let within = name.trim_start_matches('/').strip_prefix(&directory);
        let own = |path: &str| path.split_once('/').is_none_or(|(name, _)| name == event.name);
        within.is_some_and(own) || value.contains(&target)
    };
    for (name, error) in retry_where(names_it) {
        super::complain(&format!("ignoring {} in FTRACE", crate::error::Quoted(&name)), &error);
    }
}
