//! What the test binaries share. Each uses a part.

#![allow(dead_code, unused_imports)]

pub mod client;

use std::time::Duration;

pub use ftrace_test_support::{child, wait_until};

/// How long anything may take before a test calls it a hang.
pub const PATIENCE: Duration = Duration::from_secs(60);
