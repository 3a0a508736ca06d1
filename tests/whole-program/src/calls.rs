//! Plain calls. Bodies differ, and use their callees' results, so none is merged or made a jump.

use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

pub fn tree() {
    println!("{}", root(black_box(1)));
}

/// Calls `leaf` until some function is patched off, and prints `dyn_ftrace_total_info` as it was then.
pub fn overspend() {
    let read = || ftrace_sdk::fs::read_to_string("dyn_ftrace_total_info").unwrap_or_default();
    let (before, start) = (read(), std::time::Instant::now());
    loop {
        (0..10_000).for_each(|n| _ = leaf(n));
        let info = read();
        if info != before || start.elapsed().as_secs() > 60 {
            return print!("{info}");
        }
    }
}

#[inline(never)]
fn root(n: u64) -> u64 {
    black_box(branch(n) + leaf(n + 1))
}

#[inline(never)]
fn branch(n: u64) -> u64 {
    black_box(leaf(n) * leaf(n + 2))
}

#[inline(never)]
pub fn leaf(n: u64) -> u64 {
    black_box(n + 7)
}

struct Square(u64);

trait Shape {
    fn area(&self) -> u64;
}

impl Shape for Square {
    #[inline(never)]
    fn area(&self) -> u64 {
        black_box(self.0 * self.0)
    }
}

impl Square {
    #[inline(never)]
    fn r#move(&self) -> u64 {
        black_box(self.0 + 11)
    }
}

#[inline(never)]
fn generic<T: Into<u64>>(value: T) -> u64 {
    black_box(value.into() + 13)
}

#[inline(never)]
fn with_closure(n: u64) -> u64 {
    let closure: &dyn Fn() -> u64 = &|| black_box(n + 17);
    black_box(closure)() ^ black_box(1)
}

#[inline(never)]
async fn later(n: u64) -> u64 {
    black_box(n + 19)
}

/// Its prologue probes the stack page by page before it calls the hook.
#[inline(never)]
fn large_frame() -> u64 {
    black_box(&mut [1_u64; 20_000])[19_999]
}

/// One of each kind of function.
pub fn kinds() {
    let square = black_box(Square(3));
    let future: std::pin::Pin<&mut dyn Future<Output = u64>> = pin!(later(black_box(1)));
    let polled: Poll<u64> = black_box(future).poll(&mut Context::from_waker(Waker::noop()));
    let generics = generic(black_box(1_u8)) + generic(black_box(1_u32));
    let sum = square.area() + square.r#move() + generics + with_closure(1) + large_frame();
    println!("{polled:?} {sum}");
}

pub fn recursion() {
    println!("{}", descend(black_box(9_999)));
}

#[inline(never)]
fn descend(depth: u64) -> u64 {
    if depth == 0 { 0 } else { black_box(descend(depth - 1)) + depth }
}
