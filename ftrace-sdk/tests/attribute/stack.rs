//! Traced async calls take at most twice the stack of their untraced twins.

use std::cell::Cell;
use std::hint::black_box;

use ftrace_sdk::traced;

use crate::trace::{calls, poll, untraced};

thread_local!(static DEEPEST: Cell<usize> = const { Cell::new(0) });

#[inline(never)]
fn stack_address() -> usize {
    let local = 0_u8;
    black_box(&raw const local).addr()
}

async fn bottom(page: [u8; 4096]) -> u8 {
    DEEPEST.set(stack_address());
    std::future::pending::<()>().await;
    page[0]
}

/// The bytes of stack that the first poll takes, down to `bottom`.
fn stack_of(future: impl Future<Output = u8>) -> usize {
    let (mut future, top) = (Box::pin(future), stack_address());
    assert!(poll(future.as_mut()).is_pending());
    top - DEEPEST.get()
}

macro_rules! unknown {
    ($value:expr) => {
        $value
    };
}

/// A module with ten functions, each of which has the body that `$template` gives it.
macro_rules! chain {
    ($module:ident, $template:ident, #[$attribute:meta]) => {
        mod $module {
            use super::*;
            chain!($template #[$attribute] a b c d e f g h i j bottom);
        }
    };
    ($template:ident #[$attribute:meta] $last:ident) => {};
    ($template:ident #[$attribute:meta] $outer:ident $inner:ident $($rest:ident)*) => {
        $template!(#[$attribute] $outer $inner);
        chain!($template #[$attribute] $inner $($rest)*);
    };
}

macro_rules! plain {
    (#[$attribute:meta] $outer:ident $inner:ident) => {
        #[$attribute]
        pub async fn $outer(page: [u8; 4096]) -> u8 {
            let local = black_box([1_u8; 4096]);
            $inner(page).await + black_box(&local)[0]
        }
    };
}

/// The worst case: the body needs a future of its own, and the argument is all that it holds.
macro_rules! with_macro {
    (#[$attribute:meta] $outer:ident $inner:ident) => {
        #[$attribute]
        pub async fn $outer(page: [u8; 4096]) -> u8 {
            unknown!($inner(page).await)
        }
    };
}

macro_rules! prepared {
    (#[$attribute:meta] $outer:ident $inner:ident) => {
        #[$attribute]
        pub fn $outer(page: [u8; 4096]) -> impl Future<Output = u8> {
            let first = page[0];
            async move { $inner(page).await + first }
        }
    };
}

chain!(plain_twin, plain, #[inline]);
chain!(plain_traced, plain, #[traced]);
chain!(plain_capturing, plain, #[traced(ret)]);
chain!(with_macro_twin, with_macro, #[inline]);
chain!(with_macro_traced, with_macro, #[traced]);
chain!(prepared_twin, prepared, #[inline]);
chain!(prepared_traced, prepared, #[traced]);

#[test]
fn ten_levels_take_at_most_twice_the_stack() {
    let check = || {
        let page = [0; 4096];
        let stacks = [
            (stack_of(plain_twin::a(page)), stack_of(plain_traced::a(page))),
            (stack_of(plain_twin::a(page)), stack_of(plain_capturing::a(page))),
            (stack_of(with_macro_twin::a(page)), stack_of(with_macro_traced::a(page))),
            (stack_of(prepared_twin::a(page)), stack_of(prepared_traced::a(page))),
        ];
        assert!(stacks.iter().all(|(twin, traced)| *traced <= 2 * twin), "{stacks:?}");
    };
    let thread = std::thread::Builder::new().stack_size(64 << 20).spawn(move || {
        untraced(check);
        assert_eq!(calls(check).len(), 40);
    });
    thread.unwrap().join().unwrap();
}
