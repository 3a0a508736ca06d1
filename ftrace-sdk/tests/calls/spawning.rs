//! Work that is linked to the call that spawned it.

use ftrace_sdk::{linked, linked_fn, trace_printk, traced};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::service::{Fault, audit, parse, query, serve, start};
use crate::support::{get, records, set};
use crate::trees::{find, read};

#[traced]
async fn fan_out() -> JoinHandle<()> {
    spawn_blocking(linked_fn(|| parse(1))).await.unwrap();
    tokio::spawn(audit(4)).await.unwrap();
    tokio::spawn(linked(async {
        query(2, Fault::Sleeps(2)).await;
        trace_printk!("between");
        audit(3).await;
    }))
}

const FAN_OUT: [&str; 8] = [
    "fan_out()",
    "  spawned()",
    "    parse(id=1)",
    "      /* request 1 */",
    "  spawned()",
    "    query(id=2)",
    "    /* between */",
    "    audit(id=3)",
];

#[test]
fn linked_work_is_in_its_spawners_tree_even_after_that_returns() {
    let service = start();
    let task = service.0.spawn(async { fan_out().await.await });
    service.0.block_on(serve(100, |_| Fault::None));
    service.0.block_on(task).unwrap().unwrap();
    assert_eq!(find("trace_calls", "fan_out").shape(), FAN_OUT);
    assert_eq!(find("trace_calls", "audit").shape(), ["audit(id=4)"]);
}

#[test]
fn set_graph_function_follows_linked_work_and_no_other() {
    let service = start();
    set("set_graph_function", "fan_out");
    service.0.block_on(async { fan_out().await.await }).unwrap();
    service.0.block_on(serve(100, |_| Fault::None));
    assert_eq!(read("trace_calls").iter().map(|tree| tree.shape()).collect::<Vec<_>>(), [FAN_OUT]);
}

#[traced]
fn defer<F: Future>(future: F) -> impl Future<Output = F::Output> {
    linked(future)
}

#[test]
fn work_that_never_ran_is_open_until_it_is_dropped() {
    let _service = start();
    let work = defer(audit(1));
    assert_eq!(
        find("trace_calls", "defer").shape(),
        ["defer()", "  spawned() [open]", "    ~ still waiting"]
    );
    drop(work);
    assert_eq!(find("trace_calls", "defer").shape(), ["defer()", "  spawned() [cancelled]"]);
}

#[test]
fn a_link_adds_nothing_outside_a_graphs_call() {
    let service = start();
    set("trace_options", "notrace_printk");
    assert_eq!(service.0.block_on(linked(async { linked_fn(|| 7)() })), 7);
    assert!(records("trace").is_empty());

    set("current_tracer", "function");
    service.0.block_on(defer(audit(1)));
    assert_eq!(records("trace"), ["defer <-?", "audit(id=1) <-?"]);
    for list in ["available_filter_functions", "enabled_functions"] {
        assert!(!get(list).contains("spawned"));
    }
}
