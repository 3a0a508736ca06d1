//! Recording in the places where a tracer can harm its host. Each test runs in a child.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

#[path = "../support/mod.rs"]
mod support;

mod allocator;
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
mod clocks;
mod forks;
mod memory;
mod readers;
mod resources;
mod setups;
mod signals;
mod steady;
mod thread_ends;

use ftrace_test_support::child::forked;

/// Seconds after which a process counts as hung.
const PATIENCE: u32 = 600;

/// Runs the calling test in a process of its own, which is killed if it hangs.
#[track_caller]
fn alone(variables: &[(&str, &str)], body: impl FnOnce()) {
    support::passes_in_child(variables, || {
        // SAFETY: the call has no preconditions.
        unsafe { libc::alarm(PATIENCE) };
        body();
    });
}
