//! Whole-program hooks: a site in every function that the compiler instrumented.
//!
//! The compiler puts `call mcount` after each prologue. [`init`] finds those calls, turns them
//! into instructions that do nothing, and lists a site for each. [`patch`] turns back the ones
//! whose sites are on. Or else, as `cargo ftrace` builds it, each function begins with a no-op, which
//! [`patch`] turns into a jump. From there a call takes the same way as one of a `#[traced]` function.

mod status;

#[cfg(not(all(feature = "mcount", target_os = "linux", target_arch = "x86_64")))]
mod absent;
#[cfg(all(feature = "mcount", target_os = "linux", target_arch = "x86_64"))]
mod x86_64;

#[cfg(not(all(feature = "mcount", target_os = "linux", target_arch = "x86_64")))]
pub use absent::{init, patch, status};
#[cfg(all(fuzzing, feature = "mcount", target_os = "linux", target_arch = "x86_64"))]
pub use x86_64::scan;
#[cfg(all(feature = "mcount", target_os = "linux", target_arch = "x86_64"))]
pub use x86_64::{init, patch, status};
