//! What the SDK asks of the operating system.

#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
pub mod fatal;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod portable;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use portable::*;

/// A clock that the operating system keeps.
#[derive(Clone, Copy)]
pub enum SystemClock {
    Monotonic,
    MonotonicRaw,
    Boot,
    Tai,
}

/// A thread's name as the kernel keeps it: up to 15 bytes, padded with zeros.
pub type Comm = [u8; 16];

/// Has `run` called when the process exits, by returning from `main` or by `std::process::exit`.
pub fn at_exit(run: extern "C" fn()) {
    unsafe extern "C" {
        /// Every C runtime has it, and it asks nothing of its caller.
        safe fn atexit(run: extern "C" fn()) -> std::ffi::c_int;
    }
    atexit(run);
}

/// Pads or cuts `name` to a [`Comm`].
pub fn comm(name: &[u8]) -> Comm {
    std::array::from_fn(|i| name.get(i).copied().filter(|_| i < 15).unwrap_or(0))
}
