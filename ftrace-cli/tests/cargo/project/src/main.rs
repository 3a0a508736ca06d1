//! Runs the scenarios that its arguments name.

#![allow(unexpected_cfgs)]

mod registers;

use std::hint::black_box;
use std::panic::catch_unwind;

use helper::leaf;

#[inline(never)]
fn root(n: u64) -> u64 {
    black_box(branch(n) + leaf(n + 1))
}

#[inline(never)]
fn branch(n: u64) -> u64 {
    black_box(leaf(n) * leaf(n + 2))
}

struct Cleanup;

impl Drop for Cleanup {
    fn drop(&mut self) {
        println!("dropped");
    }
}

#[inline(never)]
fn fails(n: u64) -> u64 {
    assert!(black_box(n) == 1, "{n} is not 1");
    n
}

#[inline(never)]
fn passes_on(n: u64) -> u64 {
    let _cleanup = Cleanup;
    black_box(fails(n) + 1)
}

/// The frames of this crate in a backtrace from a closure.
#[inline(never)]
fn frames() -> Vec<String> {
    let capture: &dyn Fn() -> String = &|| std::backtrace::Backtrace::force_capture().to_string();
    let text = black_box(capture)();
    let names = text.lines().filter_map(|line| line.split_once(": ").map(|it| it.1));
    names.filter(|name| name.starts_with("app::")).map(str::to_owned).collect()
}

fn main() {
    for scenario in std::env::args().skip(1) {
        match &*scenario {
            "tree" => println!("{}", root(black_box(macros::one!()))),
            "flags" => println!("{} {:?}", cfg!(flagged), std::env::var("RUSTC_BOOTSTRAP")),
            "registers" => registers::run(),
            "caught" => println!("{}", catch_unwind(|| passes_on(black_box(2))).is_err()),
            "panic" => println!("{}", passes_on(black_box(2))),
            "backtrace" => println!("{:?}", frames()),
            "exit" => std::process::exit(42),
            // A tree for each line of input.
            "serve" => std::io::stdin().lines().for_each(|_| println!("{}", root(black_box(1)))),
            other => println!("{other}"),
        }
    }
}

#[test]
fn sums() {
    assert_eq!(root(black_box(1)), 89);
}
