//! The writer that uses Linux's restartable sequences, or a stub on targets without them.

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_endian = "little",
    target_env = "gnu",
    target_pointer_width = "64",
    not(loom),
    not(miri)
)))]
#[path = "absent.rs"]
mod system;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_endian = "little",
    target_env = "gnu",
    target_pointer_width = "64",
    not(loom),
    not(miri)
))]
#[path = "linux.rs"]
mod system;

pub(crate) use system::{Area, barrier};
