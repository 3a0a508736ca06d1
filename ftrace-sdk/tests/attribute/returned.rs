//! Functions that are not `async` but return a future.

#![allow(clippy::manual_async_fn)]

use std::cell::Cell;
use std::future::{Ready, ready};
use std::pin::Pin;
use std::rc::Rc;

use ftrace_sdk::traced;

use crate::futures::shapes;
use crate::trace::{block_on, graph, pause, untraced};

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

trait FutureExt: Future + Send + Sized + 'static {
    fn boxed(self) -> BoxFuture<'static, Self::Output> {
        Box::pin(self)
    }

    fn adapted(self) -> impl Future<Output = Self::Output> + Send {
        self
    }
}

impl<F: Future + Send + 'static> FutureExt for F {}

#[traced]
fn step() {}

async fn work() -> u8 {
    pause().await;
    step();
    7
}

macro_rules! hidden_await {
    ($future:expr) => {
        $future.await
    };
}

/// Defines functions named `f`, and checks the graph of a call of each.
macro_rules! each_gives {
    ($expected:expr; $(-> $ty:ty $body:block)*) => {$({
        #[traced(name = "f")]
        fn f() -> $ty $body
        let graph = graph(|| assert_eq!(block_on(f()), 7));
        assert_eq!(shapes(&graph), $expected, "{}", stringify!($body));
    })*};
}

#[test]
fn a_body_that_is_one_async_block_is_traced_by_its_polls() {
    macro_rules! boxing {
        ($future:expr) => {
            each_gives!(["f();", "f() {", "step();", "}"]; -> BoxFuture<'static, u8> { Box::pin($future) })
        };
    }
    boxing!(async move { work().await });
    each_gives! {
        ["f();", "f() {", "step();", "}"];
        -> impl Future<Output = u8> { async { work().await } }
        -> BoxFuture<'static, u8> { Box::pin(async { work().await }) }
        -> BoxFuture<'static, u8> { Box::pin(async { hidden_await!(work()) }) }
        -> BoxFuture<'static, u8> { async move { work().await }.boxed() }
        -> BoxFuture<'static, u8> { use Box as B; Box::into_pin(Box::new(async { *B::new(work().await) })) }
    }
}

#[test]
fn a_function_that_prepares_its_future_is_the_first_poll() {
    each_gives! {
        ["f() {", "step();", "}", "f();", "f() {", "step();", "}"];
        -> impl Future<Output = u8> + Send { step(); async { work().await } }
        -> impl Future<Output = u8> { let name = String::new(); step(); async move { drop(name); work().await } }
        -> BoxFuture<'static, u8> { step(); Box::pin(work()) }
        -> BoxFuture<'static, u8> { step(); let future = async { work().await }; future.adapted().boxed() }
        -> Pin<Box<dyn Future<Output = u8>>> {
            step();
            if line!() == 0 {
                return Box::pin(ready(0));
            }
            match line!() { 0 => Box::pin(ready(0)), _ => Box::pin(async { work().await }) }
        }
    }
}

#[traced(future, args(id), ret)]
fn opaque(id: u8) -> impl Future<Output = u8> {
    work()
}

#[traced(future, args(id), ret)]
fn aliased(id: u8, inner: BoxFuture<'_, u8>) -> BoxFuture<'_, u8> {
    inner
}

/// `T` is not known to outlive `'a`.
#[traced(future)]
fn generic<'a, T>(inner: BoxFuture<'a, T>) -> BoxFuture<'a, T> {
    inner
}

#[test]
fn the_option_traces_a_future_that_something_else_made() {
    let graph = graph(|| {
        assert_eq!(block_on(opaque(1)), 7);
        assert_eq!(block_on(aliased(2, work().boxed())), 7);
        drop(generic(work().boxed()));
    });
    let expected = [
        ["opaque(id=1);", "opaque();", "opaque() {", "step();", "}"].as_slice(),
        &["aliased(id=2);", "aliased();", "aliased() {", "step();", "}"],
        &["generic();", "generic();"],
    ];
    assert_eq!(shapes(&graph), expected.concat());
    assert!(graph[4].contains("= 7") && graph[9].contains("= 7"), "{graph:?}");
    assert!(graph[11].contains("cancelled"), "{graph:?}");
}

#[test]
fn a_boxed_future_is_not_boxed_again_while_off() {
    let inner = work().boxed();
    let address = (&raw const *inner).addr();
    untraced(|| assert_eq!((&raw const *generic(inner)).addr(), address));
}

struct ReadyFuture(Ready<u8>);

impl ReadyFuture {
    fn boxed(self) -> Self {
        self
    }
}

#[traced]
fn only_named_so() -> ReadyFuture {
    ReadyFuture(ready(7)).boxed()
}

#[test]
fn a_type_that_only_looks_like_a_boxed_future_is_left_alone() {
    let graph = graph(|| assert_eq!(block_on(only_named_so().0), 7));
    assert_eq!(graph, ["only_named_so();"]);
}

struct Service {
    id: Rc<Cell<u8>>,
}

impl Service {
    /// The future outlives both borrows, and is `Send` though `self` is not.
    #[traced(args(id = self.id.get(), path))]
    fn call(&self, path: &str, n: u8) -> BoxFuture<'static, u8> {
        Box::pin(async move { n + 1 })
    }
}

#[test]
fn a_returned_future_does_not_capture_what_args_reads() {
    let graph = graph(|| {
        let future = Service { id: Rc::new(Cell::new(3)) }.call(&String::from("/"), 1);
        assert_eq!(block_on(future), 2);
    });
    assert_eq!(shapes(&graph), [r#"Service::call(id=3, path="/");"#]);
}
