//! Calls that do not end, and calls that outlast the buffer.

use std::sync::Barrier;
use std::task::{Context, Waker};

use ftrace_sdk::{fs, traced};

use crate::service::{Fault, audit, handle, parse, query, serve, shape, start};
use crate::support::{cpus, get, set, wait_until};
use crate::trees::{find, read};

/// Polls `future` once, and keeps it.
fn begun<F: Future>(future: F) -> std::pin::Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    future
}

/// Makes so many calls on each CPU.
fn flood(calls: u64) {
    for cpu in cpus::allowed() {
        let flood = move || {
            cpus::pin(cpu);
            (0..calls).for_each(parse);
        };
        std::thread::spawn(flood).join().unwrap();
    }
}

#[test]
fn a_hang_shows_where_it_waits_and_is_still_seen_once_overwritten() {
    let service = start();
    let hung = service.0.spawn(handle(900, Fault::Hangs));
    service.0.block_on(serve(100, |_| Fault::None));
    let mut expected = shape(900, " [open]", " [open]").to_vec();
    expected.insert(4, "    ~ still waiting".into());
    wait_until("it waits for good", || {
        read("trace_calls").iter().any(|tree| tree.shape() == expected && tree.rows[0].polls == 2)
    });
    set("snapshot", "1");
    assert_eq!(find("snapshot_calls", "handle(id=900)").shape(), expected);

    set("buffer_size_kb", "8");
    flood(1000);
    let tree = find("trace_calls", "handle()");
    assert_eq!(tree.shape(), ["handle() [open]"]);
    assert!(tree.notes.contains("# its start was overwritten; a buffer_size_kb of "), "{tree:#?}");
    assert!(get("trace_calls").contains("; still open: 1\n"));

    hung.abort();
    service.0.block_on(hung).unwrap_err();
    assert!(get("trace_calls").contains("; still open: 0\n"));
}

#[traced]
fn stuck(barrier: &Barrier) {
    blocked(barrier);
}

#[traced]
fn blocked(barrier: &Barrier) {
    barrier.wait();
    barrier.wait();
}

#[test]
fn a_blocked_thread_is_seen_with_and_without_its_records() {
    let _service = start();
    let barrier = Barrier::new(2);
    let trees = std::thread::scope(|scope| {
        scope.spawn(|| stuck(&barrier));
        barrier.wait();
        let recorded = read("trace_calls");
        set("trace", "");
        let cleared = read("trace_calls");
        barrier.wait();
        [recorded, cleared]
    });
    for trees in trees {
        let shapes: Vec<_> = trees.iter().map(|tree| tree.shape()).collect();
        assert_eq!(shapes, [["stuck() [open]", "  blocked() [open]"]]);
    }
}

#[test]
fn a_call_that_ended_while_tracing_was_off_is_no_hang() {
    let _service = start();
    let call = begun(query(1, Fault::Hangs));
    set("tracing_on", "0");
    drop(call);
    set("tracing_on", "1");
    assert_eq!(find("trace_calls", "query").shape(), ["query(id=1) [end not recorded]"]);
}

#[traced]
async fn long() {
    tokio::task::yield_now().await;
    flood(2000);
    audit(1).await;
}

#[test]
fn a_tree_that_lost_its_start_keeps_its_totals_and_names_a_size() {
    let service = start();
    set("buffer_size_kb", "32");
    service.0.block_on(long());
    let tree = find("trace_calls", "long");
    assert_eq!((tree.shape(), tree.rows[0].polls), (vec!["long()", "  audit(id=1)"], 2));
    let size = tree.notes.split_once("start was overwritten; a buffer_size_kb of ").unwrap().1;
    // The pace that it reckons by depends on the machine's load, but what was written does not.
    let size: u64 = size.split(' ').next().unwrap().parse().unwrap();
    assert!((64..=256).contains(&size), "{size}");
}

#[test]
fn open_calls_beyond_their_table_are_counted_until_they_end() {
    let _service = start();
    let calls: Vec<_> = (0..9000).map(|id| begun(query(id, Fault::Hangs))).collect();
    set("trace", "");
    let text = get("trace_calls");
    let number = |after: &str| -> usize {
        text.split_once(after).unwrap().1.lines().next().unwrap().parse().unwrap()
    };
    assert_eq!(number("still open: ") + number("shown only while they have records: "), 9000);
    assert_eq!(number("still open: "), 500 + number("trees left out: "));
    set("current_tracer", "nop");
    drop(calls);
    set("current_tracer", "function_graph");
    assert!(get("trace_calls").contains("# no calls: "));
}

#[test]
fn each_instance_has_its_own_outermost_open_call() {
    let _service = start();
    fs::mkdir("instances/db").unwrap();
    set("instances/db/set_ftrace_filter", "query");
    set("instances/db/current_tracer", "function_graph");
    let _call = begun(handle(1, Fault::Hangs));
    for (instance, root) in [("", "handle() [open]"), ("instances/db/", "query() [open]")] {
        set(&format!("{instance}trace"), "");
        let trees = read(&format!("{instance}trace_calls"));
        assert_eq!(trees.iter().map(|tree| tree.shape()).collect::<Vec<_>>(), [[root]]);
    }
}
