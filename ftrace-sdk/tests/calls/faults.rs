//! Requests that end: each tree is what its request did, and the fault is where it was planted.

use std::time::Duration;

use ftrace_sdk::traced;

use crate::service::{Fault, audit, handle, normal_shape, query, serve, shape, start};
use crate::support::{get, set};
use crate::trees::{Tree, find, read};

#[test]
fn every_request_has_its_own_tree_and_the_slowest_is_first() {
    let service = start();
    service.0.block_on(serve(300, |id| if id % 3 == 0 { Fault::Sleeps(1) } else { Fault::None }));
    let trees = read("trace_calls");
    assert!(trees.is_sorted_by(|a, b| a.rows[0].wall_ms >= b.rows[0].wall_ms));
    let mut shapes: Vec<_> = trees.iter().map(|tree| tree.shape()).collect();
    let mut expected: Vec<_> = (0..300).map(normal_shape).collect();
    shapes.sort();
    expected.sort();
    assert_eq!(shapes, expected);
    for tree in &trees {
        assert_eq!(tree.notes.lines().count(), 1, "{tree:#?}");
        assert!(tree.rows[0].polls >= 2 && tree.rows[0].busy_ms <= tree.rows[0].wall_ms);
        assert_eq!(tree.rows[0].polls, tree.rows_from("query")[0].polls);
    }
}

#[test]
fn a_duration_trigger_catches_the_slow_await() {
    let service = start();
    // On a busy machine other requests are slow too, hence the id.
    set("set_ftrace_filter", "handle:snapshot:1 if duration > 20ms && id == 77");
    assert!(get("snapshot_calls").contains("# no calls: no snapshot has been taken"));
    service.0.block_on(serve(400, |id| if id == 77 { Fault::Sleeps(50) } else { Fault::None }));
    let tree = find("snapshot_calls", "handle(id=77)");
    let mut marked = normal_shape(77);
    marked[0] += "  <== took the snapshot";
    assert_eq!(tree.shape(), marked);
    let [query, wait, ..] = tree.rows_from("query") else { panic!("{tree:#?}") };
    assert_eq!(wait.text, "    ~ waiting");
    assert!(query.wall_ms >= 50.0 && wait.wall_ms >= query.wall_ms * 0.98 - query.busy_ms);
    assert_eq!(tree.rows.iter().filter(|row| row.text.contains('~')).count(), 1, "{tree:#?}");
}

#[test]
fn a_blocking_call_is_busy_time() {
    let service = start();
    service.0.block_on(serve(100, |id| if id == 7 { Fault::Blocks(30) } else { Fault::None }));
    assert!(find("trace_calls", "handle(id=7)").rows_from("query")[0].busy_ms >= 29.0);
}

#[test]
fn a_cancelled_and_a_panicked_request_say_so() {
    let service = start();
    let late =
        async { tokio::time::timeout(Duration::from_millis(5), handle(900, Fault::Hangs)).await };
    let late = service.0.spawn(late);
    service.0.block_on(serve(100, |id| if id == 7 { Fault::Panics } else { Fault::None }));
    service.0.block_on(late).unwrap().unwrap_err();
    assert_eq!(
        find("trace_calls", "handle(id=900)").shape(),
        shape(900, " [cancelled]", " [cancelled]")
    );
    assert_eq!(find("trace_calls", "handle(id=7)").shape(), shape(7, " [panicked]", " [panicked]"));
}

#[traced]
async fn race() {
    tokio::select! {
        biased;
        _ = query(1, Fault::Hangs) => unreachable!(),
        _ = query(2, Fault::Sleeps(5)) => audit(3).await,
    }
}

#[test]
fn the_loser_of_a_select_is_cancelled_beside_the_winner() {
    let service = start();
    let race = service.0.spawn(race());
    service.0.block_on(serve(100, |_| Fault::None));
    service.0.block_on(race).unwrap();
    assert_eq!(
        find("trace_calls", "race").shape(),
        ["race()", "  query(id=1) [cancelled]", "  query(id=2)", "  audit(id=3)"]
    );
}

#[test]
fn an_empty_result_says_why() {
    let service = start();
    set("current_tracer", "nop");
    service.0.block_on(serve(10, |_| Fault::None));
    assert!(get("trace_calls").contains("# no calls: the tracer is nop"));
}

#[test]
fn while_the_buffer_wraps_a_tree_is_whole_or_says_that_it_is_not() {
    let service = start();
    set("buffer_size_kb", "32");
    let check = || {
        let trees = read("trace_calls");
        let is_whole = |tree: &&Tree| {
            let root = &tree.rows[0].text;
            tree.notes.lines().count() == 1 && root.starts_with("handle") && root.contains(" = ")
        };
        let assert_normal = |tree: &&Tree| {
            let result: u64 = tree.rows[0].text.split_once(" = ").unwrap().1.parse().unwrap();
            assert_eq!(tree.shape(), normal_shape(result / 2));
        };
        trees.iter().filter(is_whole).inspect(assert_normal).count()
    };
    let load = service.0.spawn(async {
        for _ in 0..200 {
            serve(20, |_| Fault::None).await;
        }
    });
    while !load.is_finished() {
        check();
    }
    assert!(check() > 0);
    let text = get("trace_calls");
    assert!(text.contains("; lost: ") && text.contains("; still open: 0\n"), "{text}");
}
