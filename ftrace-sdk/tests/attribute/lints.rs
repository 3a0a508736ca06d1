//! The macros add no warning, and hide none. The compiler and Clippy do the checking here.

#![forbid(unsafe_code)]
#![deny(warnings, clippy::pedantic, unused_qualifications, unused_results)]

use ftrace_sdk::{Event, trace_event, trace_printk, trace_scope, traced};

use crate::trace::{block_on, calls, pause};

#[traced]
#[expect(dead_code)]
fn never_called() {}

#[derive(Event)]
#[event(system = "lints", print = "{shown}")]
struct Seen<'a> {
    shown: &'a str,
    hidden: u8,
}

#[traced]
#[rustfmt::skip]
mod warned {
    #[expect(unused_variables)]
    pub fn plain(unused: u8) {}

    #[expect(unused_variables)]
    pub async fn later(unused: u8) { super::pause().await }

    #[expect(unused_mut)]
    pub async fn unchanged(mut n: u8) -> u8 { super::pause().await; n }

    #[expect(unused_must_use)]
    pub async fn unchecked() { async { Ok::<(), ()>(()) }.await; }

    pub async fn excused(#[expect(unused_variables)] unused: u8) { super::pause().await }
}

#[traced(args(only_captured))]
fn leading_items(only_captured: u8) {
    const WIDTH: usize = 3;
    let (only_printed, only_sent) = (1, 2);
    trace_scope!("lints");
    trace_printk!("{only_printed:WIDTH$}");
    trace_event!(Seen { shown: "", hidden: only_sent });
}

#[traced(args(only_captured), ret)]
#[rustfmt::skip]
fn one_line(only_captured: u8, _unused: u8, (a, _): (u8, u8)) -> u8 { a }

#[traced(args(only_captured), ret)]
async fn diverging(only_captured: u8, _unused: u8, _: u8) -> u8 {
    loop {
        pause().await;
        if line!() > 0 {
            return 1;
        }
    }
}

#[traced(ret)]
#[expect(unused_variables, unused_mut)]
async fn wrapped(unused: u8, mut unchanged: u8) -> u8 {
    pause().await;
    unchanged
}

#[test]
fn strict_code_is_traced() {
    let calls = calls(|| {
        warned::plain(0);
        block_on(warned::later(0));
        block_on(warned::excused(0));
        block_on(warned::unchecked());
        assert_eq!(block_on(wrapped(0, 1)), 1);
        let sum = block_on(warned::unchanged(1)) + block_on(diverging(0, 0, 0));
        assert_eq!(one_line(0, 0, (2, 0)), sum);
        leading_items(0);
    });
    assert_eq!(calls.len(), 11, "{calls:?}");
}
