//! Functions that have `#[traced]` as well, and the SDK's other ways in.

use std::hint::black_box;
use std::task::{Context, Poll, Waker};

use ftrace_sdk::{Event, trace_event, trace_printk, traced};

use crate::calls::leaf;

#[derive(Event)]
#[event(system = "subject")]
struct Counted {
    n: u64,
}

pub fn run() {
    let mut future = std::pin::pin!(waits(black_box(3)));
    let Poll::Ready(waited) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) else {
        unreachable!("it awaits nothing");
    };
    println!("{}", outer(black_box(1)) + waited);
}

#[inline(never)]
fn outer(n: u64) -> u64 {
    black_box(both(n) + renamed(n) + with_values(n) + reports(n))
}

#[traced]
#[inline(never)]
fn both(n: u64) -> u64 {
    black_box(leaf(n) + 1)
}

#[traced(name = "other_name")]
#[inline(never)]
fn renamed(n: u64) -> u64 {
    black_box(n + 2)
}

#[traced(args(n), ret)]
#[inline(never)]
fn with_values(n: u64) -> u64 {
    black_box(n + 3)
}

#[inline(never)]
fn reports(n: u64) -> u64 {
    trace_printk!("n is {n}");
    trace_event!(Counted { n });
    black_box(n + 4)
}

#[traced]
async fn waits(n: u64) -> u64 {
    black_box(leaf(n) + 5)
}
