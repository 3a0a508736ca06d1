//! A graph stays right whatever happens to its thread or its records.

use std::task::{Context, Poll, Waker};

use ftrace_sdk::traced;

use crate::support::{fresh, get, records, set};
use crate::{assert_shows, flush, on_thread, run};

#[cfg(target_os = "linux")]
#[crate::support::needs(two_cpus)]
#[test]
fn a_call_that_visits_another_cpu_is_no_leaf() {
    use crate::support::cpus;

    let _turn = fresh();
    let home = cpus::allowed()[0];
    let away = cpus::reachable().into_iter().find(|&cpu| cpu != home).unwrap();
    set("current_tracer", "function_graph");
    on_thread("mover", || {
        run(|| {
            cpus::pin(away);
            flush();
            cpus::pin(home);
        });
    });
    let brace = "} /* run */";
    assert_eq!(records("trace"), ["run() {", "  flush();", brace]);
    assert_eq!(records("trace_pipe"), ["run() {", "  flush();", brace]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_switch_of_threads_on_a_cpu_is_announced() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    on_thread("first", || run(|| on_thread("second", flush)));
    let switch = |from, to| format!(r" -{{42}}\n +\d+\) +{from}-\d+ +=> +{to}-\d+ *\n -{{42}}\n\n");
    assert_shows(&format!(
        r".*run\(\) \{{\n{}.*\|  flush\(\);\n{}.*\|  \}} /\* run \*/",
        switch("first", "second"),
        switch("second", "first")
    ));
}

#[test]
fn a_brace_whose_entry_was_overwritten_is_named() {
    let _turn = fresh();
    set("buffer_size_kb", "8");
    set("current_tracer", "function_graph");
    on_thread("worker", || run(|| (0..5000).for_each(|_| flush())));
    let graph = records("trace");
    assert_eq!(graph[graph.len() - 2..], ["  flush();", "} /* run */"]);
    assert!(get("trace_pipe").contains(" [LOST "));
}

#[test]
fn under_a_threshold_each_brace_is_named() {
    let _turn = fresh();
    set("tracing_thresh", "500");
    set("current_tracer", "function_graph");
    run(|| run(|| std::thread::sleep(std::time::Duration::from_millis(1))));
    assert_eq!(records("trace"), ["  } /* run */", "} /* run */"]);
}

#[test]
fn a_long_trace_is_whole_across_its_chunks() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    set("trace_options", "nocontext-info,funcgraph-tail");
    on_thread("worker", || (0..5000).for_each(|_| run(flush)));
    let graph = "run() {\n  flush();\n} /* run */\n".repeat(5000);
    assert!(get("trace") == format!("# tracer: function_graph\n#\n{graph}"));
}

#[traced(name = "wait", ret)]
async fn wait(mut polls: u32) -> u32 {
    let poll = |_: &mut Context<'_>| {
        polls -= 1;
        if polls == 0 { Poll::Ready(5) } else { Poll::Pending }
    };
    std::future::poll_fn(poll).await
}

#[test]
fn polls_a_cancellation_and_a_panic_are_comments() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    set("trace_options", "nocontext-info");
    on_thread("worker", || {
        let mut context = Context::from_waker(Waker::noop());
        let mut finished = Box::pin(wait(3));
        while finished.as_mut().poll(&mut context).is_pending() {}
        assert!(Box::pin(wait(2)).as_mut().poll(&mut context).is_pending());
        std::panic::catch_unwind(|| run(|| std::panic::resume_unwind(Box::new(())))).unwrap_err();
    });
    let times = r"wall [\d.]+ \w+, busy [\d.]+ \w+";
    let lines = [
        r"wait\(\); /\* pending \*/",
        r"wait\(\); /\* resumed, pending \*/",
        &format!(r"wait\(\); /\* = 5 \({times}, 3 polls\) \*/"),
        r"wait\(\); /\* pending \*/",
        &format!(r"wait\(\); /\* cancelled, {times}, 1 poll \*/"),
        r"run\(\); /\* panicked \*/",
    ];
    assert_shows(&lines.join(r"\n"));
}
