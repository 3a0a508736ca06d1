//! The functions and events that the cases name. Nothing calls them.

#![allow(dead_code)]

use ftrace_sdk::{Event, traced};

macro_rules! functions {
    ($($function:ident $name:tt)*) => { $(#[traced(name = $name)] fn $function() {})* };
}

functions! {
    vfs_read "vfs_read"
    vfs_write "vfs_write"
    vfs_open "vfs_open"
    vfs_truncate "vfs_truncate"
    vfs_fsync "vfs_fsync"
    ksys_read "ksys_read"
    ksys_write "ksys_write"
    do_sys_openat2 "do_sys_openat2"
    schedule "schedule"
}

mod dummy {
    use super::traced;

    functions! {
        dummy_xmit "dummy_xmit"
        dummy_setup "dummy_setup"
    }
}

/// The events below. The others are built in, and the cases' lists leave them out.
pub const EVENTS: [&str; 3] =
    ["sched:sched_process_fork", "sched:sched_process_exit", "signal:signal_generate"];

#[derive(Event)]
#[event(system = "sched")]
struct SchedProcessFork<'a> {
    parent_comm: &'a str,
    parent_pid: i32,
    child_comm: &'a str,
    child_pid: i32,
}

#[derive(Event)]
#[event(system = "sched")]
struct SchedProcessExit<'a> {
    comm: &'a str,
    pid: i32,
    prio: i32,
}

#[derive(Event)]
#[event(system = "signal")]
struct SignalGenerate<'a> {
    sig: i32,
    errno: i32,
    code: i32,
    comm: &'a str,
    pid: i32,
    group: i32,
    result: i32,
}
