//! The `ftrace` command, run against this very process.
#![cfg(unix)]

mod addresses;
mod bridged;
mod commands;
mod control;
#[cfg(target_os = "linux")]
mod mount;
mod program;
mod record;
mod run;
mod stalls;
