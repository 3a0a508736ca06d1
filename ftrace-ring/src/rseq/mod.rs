//! The writer that uses Linux's restartable sequences, or a stub on targets without them.

#[cfg(not(all(
    target_os = "linux",
    target_arch = "x86_64",
    target_env = "gnu",
    target_pointer_width = "64",
    not(loom),
    not(miri)
)))]
#[path = "absent.rs"]
mod system;
#[cfg(all(
    target_os = "linux",
    target_arch = "x86_64",
    target_env = "gnu",
    target_pointer_width = "64",
    not(loom),
    not(miri)
))]
#[path = "x86_64.rs"]
mod system;

pub(crate) use system::{Area, barrier};
