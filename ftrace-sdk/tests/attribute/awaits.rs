//! An await in a traced function behaves as it does untraced, and ends a poll wherever it stands.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ftrace_sdk::traced;

use crate::futures::shapes;
use crate::support::{fresh, get, set, wait_until};
use crate::trace::{block_on, graph, pause, poll, untraced};

async fn later<T>(value: T) -> T {
    pause().await;
    value
}

macro_rules! hidden_await {
    () => {
        pause().await
    };
}

#[traced]
async fn everywhere() -> Option<u8> {
    let Some(mut sum) = later(Some(later(1).await)).await else { return Some(0) };
    later(Some(())).await?;
    if later(true).await {
        sum += (&mut pin!(later(2))).await;
    }
    sum += { later(3) }.await + async { later(4).await }.await;
    Some(sum)
}

#[traced]
async fn in_a_known_macro() {
    assert!(later(true).await);
}

#[traced]
async fn from_a_macro() {
    hidden_await!();
}

#[traced]
async fn from_a_nested_macro() {
    assert_eq!(format!("{:?}", hidden_await!()), "()");
}

#[test]
fn every_await_that_is_pending_ends_a_poll() {
    let polls = |work: fn()| {
        let graph = graph(work);
        assert!(shapes(&graph).iter().all(|line| line.ends_with("();")), "{graph:?}");
        graph.len()
    };
    assert_eq!(polls(|| assert_eq!(block_on(everywhere()), Some(10))), 8);
    assert_eq!(polls(|| block_on(in_a_known_macro())), 2);
    assert_eq!(polls(|| block_on(from_a_macro())), 2);
    assert_eq!(polls(|| block_on(from_a_nested_macro())), 2);
}

/// A future that is ready at once, and logs its drop.
struct Logged<'a>(&'static str, &'a RefCell<Vec<&'static str>>);

impl Future for Logged<'_> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}

impl Drop for Logged<'_> {
    fn drop(&mut self) {
        self.1.borrow_mut().push(self.0);
    }
}

#[test]
fn a_future_is_dropped_when_ready_and_a_temporary_after_its_statement() {
    #[traced]
    #[allow(clippy::unit_arg, reason = "the await must be in the same statement as the call")]
    async fn order(log: &RefCell<Vec<&'static str>>) {
        let note = |(): ()| log.borrow_mut().push("after the await");
        note(Logged("future", Logged("temporary", log).1).await);
    }
    let log = RefCell::default();
    untraced(|| block_on(order(&log)));
    assert_eq!(log.take(), ["future", "after the await", "temporary"]);
}

struct Local;

#[traced]
impl Drop for Local {
    fn drop(&mut self) {}
}

#[traced]
async fn hooked(panics: bool) {
    let _local = Local;
    pause().await;
    if panics {
        resume_unwind(Box::new(()));
    }
}

#[traced(name = "hooked")]
async fn wrapped(panics: bool) {
    let _local = Local;
    hidden_await!();
    if panics {
        resume_unwind(Box::new(()));
    }
}

fn check_endings<F: Future>(function: fn(bool) -> F) {
    let ends_as = |ending: &str, work: &dyn Fn()| {
        let graph = graph(|| drop(catch_unwind(AssertUnwindSafe(work))));
        assert_eq!(shapes(&graph), ["hooked();", "hooked() {", "Local::drop();", "}"]);
        let shown = ["cancelled", "panicked"].into_iter().find(|word| graph[3].contains(word));
        assert_eq!(shown.unwrap_or("returned"), ending, "{graph:?}");
    };
    ends_as("returned", &|| drop(block_on(function(false))));
    ends_as("panicked", &|| drop(block_on(function(true))));
    ends_as("cancelled", &|| drop(poll(pin!(function(false)))));
    ends_as("cancelled", &|| {
        let mut future = pin!(function(false));
        drop(poll(future.as_mut()));
        resume_unwind(Box::new(()))
    });
}

#[test]
fn a_call_tells_how_it_ended_and_holds_its_destructors() {
    check_endings(hooked);
    check_endings(wrapped);
}

#[traced]
async fn woken_early() {
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        Poll::Ready(())
    })
    .await;
    pause().await;
}

#[test]
fn a_wake_is_timed_to_the_next_poll_and_not_to_the_next_await() {
    let _turn = fresh();
    set("current_tracer", "wakeup");
    let mut future = pin!(woken_early());
    assert!(poll(future.as_mut()).is_pending());
    let suspended = Instant::now();
    wait_until("20 ms have passed", || suspended.elapsed() > Duration::from_millis(20));
    assert!(poll(future).is_ready());
    wait_until("the wait is shown", || {
        get("tracing_max_latency").trim().parse::<u64>().unwrap() >= 15_000
    });
}
