//! Builds without the whole-program hook.

use super::status::Status;
use crate::state::site;

/// Lists the program's sites. Runs once.
pub fn init() {
    site::add_linked(&[]);
}

pub fn patch() {}

pub fn status() -> Status {
    let missing = if crate::sys::SUPPORTS_MCOUNT {
        "ftrace-sdk was built without its feature \"mcount\""
    } else {
        "whole-program tracing needs Linux on x86-64"
    };
    Status { missing: Some(missing.to_owned()), ..Status::default() }
}
