//! With the feature `off`, nothing is registered, evaluated or recorded.

use ftrace_sdk::__private::{EVENTS, MESSAGES, SITES};
use ftrace_sdk::{Event, trace_event, trace_printk, trace_scope, traced};

use crate::trace::{graph, pause};

#[derive(Event)]
struct Tick {
    count: u8,
}

fn evaluated() -> u8 {
    panic!("an expression was evaluated")
}

#[traced(args(n = evaluated()), ret)]
fn everything() {
    trace_scope!("scope");
    trace_printk!("{}", evaluated());
    trace_event!(Tick { count: evaluated() });
}

#[test]
fn nothing_is_left() {
    assert_eq!((SITES.len(), EVENTS.len(), MESSAGES.len()), (0, 0, 0));
    assert_eq!(graph(everything), [""; 0]);
}

#[test]
fn a_future_is_as_large_as_its_twin() {
    #[traced(args(len = page.len()), ret)]
    async fn traced(page: [u8; 64]) {
        pause().await;
    }
    async fn twin(_page: [u8; 64]) {
        pause().await;
    }
    assert_eq!(size_of_val(&traced([0; 64])), size_of_val(&twin([0; 64])));
}
