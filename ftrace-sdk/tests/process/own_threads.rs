//! The tracer's threads, as the program's signals meet them.

use std::fs::{read_dir, read_to_string};

use crate::support::{passes_in_child, set, wait_until};

fn blocks(status: &str, signal: i32) -> bool {
    let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:")).unwrap();
    u64::from_str_radix(mask.trim(), 16).unwrap() >> (signal - 1) & 1 == 1
}

/// A program that waits for SIGTERM blocks it on its own threads. Any other would die of it.
#[test]
fn they_take_none_of_the_programs_signals() {
    passes_in_child(&[], || {
        set("current_tracer", "wakeup");
        let find = || {
            let tasks = read_dir("/proc/self/task").unwrap();
            let mut all =
                tasks.filter_map(|task| read_to_string(task.ok()?.path().join("status")).ok());
            all.find(|status| status.starts_with("Name:\tftrace-worker"))
        };
        wait_until("the thread has its name", || find().is_some());
        let status = find().unwrap();
        assert!(blocks(&status, libc::SIGTERM) && !blocks(&status, libc::SIGSEGV));
        assert!(!blocks(&read_to_string("/proc/thread-self/status").unwrap(), libc::SIGTERM));
    });
}
