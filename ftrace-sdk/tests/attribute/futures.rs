//! What tracing does to a future: its polls, its size and its auto traits.

use std::cell::Cell;
use std::hint::black_box;
use std::pin::pin;
use std::rc::Rc;

use ftrace_sdk::traced;

use crate::trace::{block_on, calls, graph, pause, poll};

#[traced]
fn step() {}

#[traced]
async fn local(count: Rc<Cell<u8>>) {
    pause().await;
    step();
    count.set(count.get() + 1);
}

/// Neither argument is `Sync`, so a future that only borrowed them would not be `Send`.
#[traced(args(owned))]
async fn sendable(owned: Cell<u8>, borrowed: &mut Cell<u8>) -> u8 {
    pause().await;
    owned.get() + borrowed.get()
}

fn send<F: Future + Send>(future: F) -> F {
    future
}

#[test]
fn a_future_is_send_if_its_twin_is() {
    calls(|| assert_eq!(block_on(send(sendable(Cell::new(1), &mut Cell::new(2)))), 3));
}

#[test]
fn tasks_that_wait_on_one_thread_do_not_nest() {
    let graph = graph(|| {
        let (mut a, mut b) = (pin!(local(Rc::default())), pin!(local(Rc::default())));
        assert!(poll(a.as_mut()).is_pending() && poll(b.as_mut()).is_pending());
        step();
        assert!(poll(a.as_mut()).is_ready() && poll(b.as_mut()).is_ready());
    });
    assert_eq!(
        shapes(&graph),
        [
            "local();",
            "local();",
            "step();",
            "local() {",
            "step();",
            "}",
            "local() {",
            "step();",
            "}"
        ]
    );
}

/// The lines of a graph without their comments.
pub fn shapes(graph: &[String]) -> Vec<&str> {
    graph.iter().map(|line| line.split(" /*").next().unwrap()).collect()
}

#[traced]
#[allow(clippy::manual_async_fn)]
fn by_hand(n: u8) -> impl Future<Output = u8> + Send {
    async move {
        step();
        pause().await;
        n
    }
}

#[test]
fn a_body_that_is_only_an_async_block_is_traced_by_its_polls() {
    let graph = graph(|| assert_eq!(block_on(by_hand(1)), 1));
    assert_eq!(shapes(&graph), ["by_hand() {", "step();", "}", "by_hand();"]);
}

const PAGE: usize = 4096;

macro_rules! heavy {
    (#[$attribute:meta] $last:ident) => {
        #[$attribute]
        pub async fn $last(_page: [u8; PAGE]) {}
    };
    (#[$attribute:meta] $outer:ident $inner:ident $($rest:ident)*) => {
        #[$attribute]
        pub async fn $outer(page: [u8; PAGE]) {
            let local = [0_u8; PAGE];
            $inner([0; PAGE]).await;
            black_box((&page, &local));
        }
        heavy!(#[$attribute] $inner $($rest)*);
    };
}

heavy!(#[inline] b0 b1 b2 b3 b4 b5 b6 b7 b8 b9);
heavy!(#[traced] t0 t1 t2 t3 t4 t5 t6 t7 t8 t9);

#[traced(args(len = page.len()), ret)]
async fn capturing(page: [u8; PAGE]) {
    let local = [0_u8; PAGE];
    b1([0; PAGE]).await;
    black_box((&page, &local));
}

#[test]
fn a_level_adds_a_constant_and_one_copy_of_its_arguments() {
    let level = PAGE + 128;
    let bare = size_of_val(&b0([0; PAGE]));
    assert!(size_of_val(&t0([0; PAGE])) <= bare + 10 * 128);
    assert!(size_of_val(&capturing([0; PAGE])) <= bare + level);
}
