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

use std::panic::{AssertUnwindSafe, catch_unwind};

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

/// Runs `body` in the child of a fork, which is killed if it hangs. Gives its wait status.
fn forked(body: impl FnOnce()) -> i32 {
    // SAFETY: the child leaves by `_exit`, and the pointer is to a local.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::alarm(PATIENCE / 4);
            libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(child, &raw mut status, 0), child);
        status
    }
}
