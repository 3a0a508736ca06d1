//! Requests that outlive the buffer.

use std::sync::mpsc;
use std::time::Duration;

use ftrace_sdk::traced;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::support::{get, set, stat, wait_until};
use crate::*;

const LAPS: usize = 6;

/// Overwrites the whole buffer of each CPU that the thread runs on. Reading `kept/` does a round of
/// the background work, so the result does not depend on when the background thread gets to run.
pub fn lap() {
    for _ in 0..16 {
        (0..256).for_each(|_| step());
        get("kept/summary");
    }
}

pub fn keeping_with_a_small_buffer() -> impl Sized {
    let turn = keeping();
    set("buffer_size_kb", "64");
    turn
}

#[traced]
fn stage() {}

#[test]
fn an_async_request_is_whole_after_many_laps() {
    #[traced(root)]
    async fn upload(mut parts: UnboundedReceiver<mpsc::Sender<()>>) {
        while let Some(done) = parts.recv().await {
            stage();
            done.send(()).unwrap();
        }
    }
    let _turn = keeping_with_a_small_buffer();
    let (runtime, (parts, receiver), (done, is_done)) =
        (runtime(), unbounded_channel(), mpsc::channel());
    let request = runtime.spawn(upload(receiver));
    for _ in 0..LAPS {
        parts.send(done.clone()).unwrap();
        is_done.recv().unwrap();
        lap();
    }
    drop(parts);
    runtime.block_on(request).unwrap();
    assert!(stat("", "overrun") > 10_000);
    let kept = tree("root=*upload");
    assert!(is_whole(&kept), "{kept}");
    let stages =
        kept["lines"].as_array().unwrap().iter().filter(|line| line["kind"] == "call").skip(1);
    assert_eq!(stages.map(|line| line["count"].as_u64().unwrap()).sum::<u64>(), LAPS as u64);
}

#[test]
fn a_request_that_blocks_its_thread_is_whole_after_many_laps() {
    #[traced(root, by = kind)]
    fn download(kind: &str, parts: mpsc::Receiver<mpsc::Sender<()>>) {
        for done in parts {
            stage();
            done.send(()).unwrap();
        }
    }
    let _turn = keeping_with_a_small_buffer();
    let ((parts, receiver), (done, is_done)) = (mpsc::channel(), mpsc::channel());
    let request = std::thread::spawn(|| download("video", receiver));
    for _ in 0..LAPS {
        parts.send(done.clone()).unwrap();
        is_done.recv().unwrap();
        lap();
    }
    drop(parts);
    request.join().unwrap();
    let kept = tree("root=*download{video}");
    assert!(is_whole(&kept), "{kept}");
    assert_eq!(shape(&kept), ["download", &format!("  stage x{LAPS}")]);
}

#[test]
fn a_request_that_hangs_is_listed_while_open_and_keeps_its_id() {
    #[traced]
    async fn lock(released: tokio::sync::oneshot::Receiver<()>) {
        released.await.unwrap();
    }
    #[traced(root)]
    async fn transfer(released: tokio::sync::oneshot::Receiver<()>) {
        lock(released).await;
    }
    let _turn = keeping_with_a_small_buffer();
    let (runtime, (release, released)) = (runtime(), tokio::sync::oneshot::channel());
    let request = runtime.spawn(transfer(released));
    wait_until("it is listed", || !trees("").is_empty());
    lap();
    let open = tree("");
    assert_eq!(shape(&open), ["transfer [open]", "  lock [open]"]);
    assert_eq!(
        open["cause"]["function"],
        "kept::long::a_request_that_hangs_is_listed_while_open_and_keeps_its_id::lock"
    );
    release.send(()).unwrap();
    runtime.block_on(request).unwrap();
    assert_eq!(tree("")["id"], open["id"]);
    assert_eq!(shape(&tree("")), ["transfer", "  lock"]);
}

#[test]
fn a_thread_that_hangs_is_listed_while_open() {
    #[traced]
    fn wait(released: mpsc::Receiver<()>) {
        released.recv().unwrap();
    }
    #[traced(root)]
    fn export(released: mpsc::Receiver<()>) {
        wait(released);
    }
    let _turn = keeping_with_a_small_buffer();
    let (release, released) = mpsc::channel();
    let request = std::thread::spawn(|| export(released));
    wait_until("it is listed", || trees("").first().is_some_and(|tree| shape(tree).len() == 2));
    lap();
    assert_eq!(shape(&tree("")), ["export [open]", "  wait [open]"]);
    release.send(()).unwrap();
    request.join().unwrap();
}

#[test]
fn a_huge_request_keeps_its_head_and_its_tail_and_counts_the_rest() {
    #[traced(root)]
    fn scan() {
        stage();
        (0..20_000).for_each(|_| step());
        stall(0);
    }
    let _turn = keeping();
    set("kept/size_kb", "1024");
    scan();
    let kept = tree("");
    let calls = shape(&kept);
    assert_eq!([&calls[0], &calls[1], &calls[calls.len() - 1]], ["scan", "  stage", "  stall"]);
    assert!(!is_whole(&kept));
}

#[test]
fn a_request_that_was_overwritten_at_once_is_counted_as_lost() {
    let _turn = keeping_with_a_small_buffer();
    // In some try, the background thread does not come in between.
    wait_until("one is lost", || {
        set("kept/index", "");
        order(0, 0).unwrap_err();
        overwrite();
        loss("overwritten") > 0
    });
    assert_eq!(counts(""), [counted("order", 1, 1)]);
    assert!(get("kept/summary").contains("requests overwritten before they could be kept"));
}

#[test]
fn the_background_thread_keeps_requests_with_nobody_reading() {
    let _turn = keeping_with_a_small_buffer();
    wait_until("a request is kept that the buffer no longer has", || {
        order(0, 0).unwrap_err();
        std::thread::sleep(Duration::from_millis(200));
        overwrite();
        !trees("failed").is_empty()
    });
}

#[test]
fn a_request_that_overwrites_its_own_start_keeps_its_end_and_says_so() {
    #[traced(root)]
    fn churn() {
        overwrite();
        stage();
    }
    let _turn = keeping_with_a_small_buffer();
    churn();
    let kept = tree("");
    assert!(!is_whole(&kept));
    assert_eq!(short(shape(&kept).last().unwrap().trim()), "stage");
}

#[test]
fn an_open_request_shows_the_thread_that_it_has_spawned_and_waits_for() {
    #[traced]
    fn rpc(released: mpsc::Receiver<()>) {
        released.recv().unwrap();
    }
    #[traced(root)]
    fn quote(released: mpsc::Receiver<()>) {
        std::thread::spawn(ftrace_sdk::linked_fn(stage)).join().unwrap();
        std::thread::spawn(ftrace_sdk::linked_fn(|| rpc(released))).join().unwrap();
    }
    let _turn = keeping_with_a_small_buffer();
    let (release, released) = mpsc::channel();
    let request = std::thread::spawn(|| quote(released));
    let open = ["quote [open]", "    stage", "    rpc [open]"];
    wait_until("it is listed", || trees("").first().is_some_and(|tree| shape(tree) == open));
    lap();
    assert_eq!(shape(&tree("")), open);
    release.send(()).unwrap();
    request.join().unwrap();
    assert_eq!(shape(&tree("")), ["quote", "    stage", "    rpc"]);
    assert!(is_whole(&tree("")));
}

#[test]
fn a_request_during_which_tracing_was_off_is_not_whole() {
    #[traced(root)]
    fn interrupted() {
        ftrace_sdk::tracing_off();
        stage();
        ftrace_sdk::tracing_on();
    }
    let _turn = keeping();
    interrupted();
    assert!(!is_whole(&tree("")));
}

#[test]
fn a_loop_that_spawns_for_ever_does_not_crowd_out_other_requests() {
    #[traced(root)]
    async fn reply() {
        tokio::task::yield_now().await;
    }
    #[traced(root)]
    fn accept(runtime: &tokio::runtime::Runtime) {
        for _ in 0..20 {
            (0..100).for_each(|_| ftrace_sdk::linked_fn(step)());
            get("kept/summary");
        }
        runtime.block_on(reply());
        assert!(is_whole(&tree("root=*reply")));
    }
    let _turn = keeping();
    set("kept/size_kb", "1024");
    accept(&runtime());
    assert!(!is_whole(&tree("root=*accept")));
}
