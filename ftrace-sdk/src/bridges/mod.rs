//! Bridges from the crates `tracing` and `log`, each behind the feature of its name.
//!
//! With them, what a program's libraries emit already lands in the same trace as its functions.

#[cfg(feature = "log")]
mod log;
#[cfg(feature = "tracing")]
mod tracing;

#[cfg(feature = "log")]
pub use self::log::Logger;
#[cfg(feature = "tracing")]
pub use self::tracing::Layer;
