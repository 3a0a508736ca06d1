//! Calls that are open while their function is muted or unmuted.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use tracing::Instrument;
use tracing_subscriber::prelude::*;

use super::*;
use crate::support::records;

fn poll(future: Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

async fn pend_once() {
    let mut is_ready = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut is_ready, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await
}

#[traced]
async fn fetch() {
    pend_once().await
}

#[traced(root)]
async fn serve(callee: impl Future) {
    callee.await;
    pend_once().await
}

fn finish(future: impl Future) {
    let mut future = pin!(future);
    while !poll(future.as_mut()) {}
}

/// The lines of the one tree in `trace_calls` that is still open.
fn open_tree() -> Vec<(String, String)> {
    let report: serde_json::Value = serde_json::from_str(&get("trace_calls.json")).unwrap();
    let mut open = report["trees"].as_array().unwrap().iter().filter(|it| it["outcome"] == "open");
    let lines = open.next().unwrap()["lines"].as_array().unwrap().iter();
    assert!(open.next().is_none());
    let text =
        |value: &serde_json::Value| value.as_str().unwrap().rsplit("::").next().unwrap().to_owned();
    lines
        .filter(|it| it["kind"] == "call")
        .map(|it| (text(&it["name"]), text(&it["outcome"])))
        .collect()
}

/// `callee` makes a call of two polls of the function or span `name`.
fn is_recorded_whole_or_not_at_all<F: Future>(name: &str, callee: fn() -> F) {
    let load = || finish(serve(callee()));
    let expect = |lines: &[(&str, &str)]| {
        let tree = open_tree();
        assert_eq!(tree.iter().map(|it| (&*it.0, &*it.1)).collect::<Vec<_>>(), lines);
    };
    let mut early = Box::pin(serve(callee()));
    assert!(!poll(early.as_mut()));
    work_until("it is muted", load, || is_muted(name) && recorded(name, load) == 0);
    set("trace", "");
    assert!(!poll(early.as_mut()));
    expect(&[("serve", "open"), (name, "returned")]);
    drop(early);

    let mut late = Box::pin(serve(callee()));
    work_until("a call begins muted", load, || {
        late.set(serve(callee()));
        recorded(name, || assert!(!poll(late.as_mut()))) == 0
    });
    idle();
    assert!(!poll(late.as_mut()));
    expect(&[("serve", "open")]);
    drop(late);
    assert!(recorded(name, load) > 0);
}

#[test]
fn an_async_call_is_recorded_whole_or_not_at_all() {
    let _turn = governed(LEAST);
    is_recorded_whole_or_not_at_all("fetch", fetch);
}

#[test]
fn so_is_a_span_and_a_write_while_it_is_muted_does_not_lose_it() {
    crate::support::passes_in_child(&[], || {
        tracing_subscriber::registry().with(ftrace_sdk::bridges::Layer::new()).init();
        let _turn = governed(LEAST);
        let lookup = || pend_once().instrument(tracing::info_span!("lookup"));
        is_recorded_whole_or_not_at_all("lookup", lookup);
        let load = || finish(serve(lookup()));
        work_until("it is muted", load, || is_muted("lookup"));
        set("set_ftrace_notrace", "hot");
        set("overhead_budget", "0");
        assert!(recorded("lookup", load) > 0);
    });
}

#[traced]
fn recursive(inside: &dyn Fn()) {
    inside();
}

#[test]
fn a_plain_call_that_is_open_when_it_is_muted_still_ends() {
    let _turn = governed(LEAST);
    let load = || recursive(&|| {});
    recursive(&|| {
        work_until("it is muted", load, || recorded("recursive", load) == 0);
        set("trace", "");
    });
    assert_eq!(records("trace"), ["} /* recursive */"]);
}
