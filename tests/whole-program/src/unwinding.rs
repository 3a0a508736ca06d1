//! Panics and backtraces, which pass through diverted returns.

use std::backtrace::Backtrace;
use std::hint::black_box;
use std::panic::{self, catch_unwind, resume_unwind};

use crate::calls::leaf;

struct Cleanup(&'static str);

impl Drop for Cleanup {
    #[inline(never)]
    fn drop(&mut self) {
        println!("dropped {}", self.0);
    }
}

#[inline(never)]
fn fails(n: u64) -> u64 {
    assert!(black_box(n) % 2 == 1, "{n} is even");
    n
}

#[inline(never)]
fn passes_on(n: u64) -> u64 {
    let _cleanup = Cleanup("on the way");
    black_box(fails(n) + 1)
}

#[inline(never)]
fn rethrows(n: u64) -> u64 {
    catch_unwind(|| passes_on(n)).unwrap_or_else(|payload| resume_unwind(payload))
}

pub fn caught() {
    panic::set_hook(Box::new(|_| {}));
    let outcome = catch_unwind(|| rethrows(black_box(2)));
    println!(
        "{:?} {}",
        outcome.map_err(|payload| payload.downcast::<String>().ok()),
        leaf(black_box(1))
    );
}

pub fn tasks() {
    panic::set_hook(Box::new(|_| {}));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(3).build().unwrap();
    let task = |n| async move {
        tokio::task::yield_now().await;
        fails(n)
    };
    let tasks: Vec<_> = (0..2000).map(|n| runtime.spawn(task(n))).collect();
    let (mut sum, mut panicked) = (0, 0);
    runtime.block_on(async {
        for task in tasks {
            match task.await {
                Ok(n) => sum += n,
                Err(error) => panicked += u32::from(error.is_panic()),
            }
        }
    });
    println!("sum {sum}, {panicked} panicked");
}

pub fn backtrace() {
    let text = asks().to_string();
    let wanted =
        ["unwinding::captures", "unwinding::asks", "unwinding::backtrace", "subject::main"];
    let frames = text.lines().filter_map(|line| wanted.iter().find(|name| line.ends_with(*name)));
    println!("{:?}", frames.collect::<Vec<_>>());
}

#[inline(never)]
fn asks() -> Backtrace {
    black_box(captures())
}

#[inline(never)]
fn captures() -> Backtrace {
    let backtrace = Backtrace::force_capture();
    black_box(backtrace.status());
    backtrace
}
