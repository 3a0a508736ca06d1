//! Hooks that measure calls instead of recording them.

pub mod deepest;
pub mod latency;
pub mod profile;
