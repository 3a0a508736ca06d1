//! Which requests are kept.

use std::future::pending;
use std::time::Duration;

use ftrace_sdk::{fs, linked, traced};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use crate::support::{get, set};
use crate::*;

#[test]
fn every_request_is_counted_and_few_are_kept() {
    let _turn = keeping();
    for _ in 0..10 {
        ordinary_orders(1000);
        get("kept/index");
    }
    assert_eq!(counts(""), [counted("order", 10_000, 0)]);
    let kept = trees("");
    assert!((32..1000).contains(&kept.len()), "{}", kept.len());
    assert!(kept.iter().all(|tree| shape(tree) == ["order", "  step"]));
}

#[test]
fn a_slow_request_is_kept_with_its_cause_after_the_buffer_has_lost_it() {
    let _turn = keeping();
    ordinary_orders(500);
    order(7, 300).unwrap();
    get("kept/index");
    overwrite();
    let slow = tree("min=300ms&limit=1");
    assert_eq!(shape(&slow), ["order", "  step", "  stall"]);
    assert_eq!([&slow["reason"], &slow["cause"]["kind"]], ["slow", "new_path"]);
    let summary = get("kept/summary");
    assert!(summary.contains("busy in kept::stall, which 0 of "), "{summary}");
}

#[test]
fn an_error_a_panic_and_a_cancellation_are_failures() {
    #[traced(root)]
    fn panics() {
        std::panic::resume_unwind(Box::new(()));
    }
    #[traced(root)]
    async fn hangs() {
        pending::<()>().await;
    }
    #[traced(root, err)]
    async fn fails_later(fails: bool) -> std::io::Result<u8> {
        yield_now().await;
        if fails { Err(std::io::Error::other("disk is full"))? } else { Ok(1) }
    }
    let _turn = keeping();
    ordinary_orders(100);
    order(0, 0).unwrap_err();
    std::panic::catch_unwind(panics).unwrap_err();
    runtime().block_on(async {
        timeout(Duration::from_millis(1), hangs()).await.unwrap_err();
        fails_later(true).await.unwrap_err();
        fails_later(false).await.unwrap();
    });
    assert_eq!(
        counts(""),
        [
            counted("fails_later", 2, 1),
            counted("hangs", 1, 1),
            counted("order", 101, 1),
            counted("panics", 1, 1)
        ]
    );
    let mut failures: Vec<_> = trees("failed").iter().map(|tree| shape(tree).remove(0)).collect();
    failures.sort();
    assert_eq!(
        failures,
        ["fails_later [failed]", "hangs [cancelled]", "order [failed]", "panics [panicked]"]
    );
    let summary = get("kept/summary");
    assert!(
        summary.contains("no order has the id 0") && summary.contains("disk is full"),
        "{summary}"
    );
}

#[test]
fn failed_is_a_field_of_conditions() {
    let _turn = keeping();
    set("set_ftrace_filter", "order:traceoff if failed");
    ordinary_orders(3);
    assert_eq!(get("tracing_on"), "1\n");
    order(0, 0).unwrap_err();
    assert_eq!(get("tracing_on"), "0\n");
    assert!(get("trace").contains("failed"));
}

#[test]
fn the_action_keep_keeps_the_request_that_it_fires_in() {
    #[traced(root)]
    async fn visit(user: u64) {
        yield_now().await;
        greet(user);
        yield_now().await;
    }
    #[traced(args(user))]
    fn greet(user: u64) {}
    let _turn = keeping();
    set("set_ftrace_filter", "greet:keep if user == 1234");
    runtime().block_on(async {
        for user in 0..2000 {
            visit(user).await;
        }
    });
    let asked_for: Vec<_> = trees("").into_iter().filter(|tree| tree["reason"] == "keep").collect();
    assert_eq!(asked_for.len(), 1);
    assert!(asked_for[0].to_string().contains(r#""args":{"user":1234}"#), "{}", asked_for[0]);
    let refusal = fs::write("kept/enable", "0").unwrap_err().to_string();
    assert!(refusal.contains("a `keep` trigger needs it"), "{refusal}");
}

#[test]
fn a_linked_task_belongs_to_its_request_even_if_it_outlasts_it() {
    #[traced]
    async fn audit(millis: u64) {
        if millis > 0 {
            sleep(Duration::from_millis(millis)).await;
        }
        step();
    }
    #[traced(root)]
    async fn save(millis: u64) -> tokio::task::JoinHandle<()> {
        tokio::spawn(linked(audit(millis)))
    }
    let _turn = keeping();
    runtime().block_on(async {
        for millis in [0; 200].into_iter().chain([400]) {
            save(millis).await.await.unwrap();
        }
    });
    assert_eq!(counts(""), [counted("save", 201, 0)]);
    let is_long =
        |line: &Value| line["kind"] == "call" && line["wall_ns"].as_u64() >= Some(400_000_000);
    let kept = trees("");
    let slow =
        kept.iter().find(|tree| tree["lines"].as_array().unwrap().iter().any(is_long)).unwrap();
    assert_eq!(shape(slow), ["save", "    audit", "      step"]);
    assert!(is_whole(slow));
}
