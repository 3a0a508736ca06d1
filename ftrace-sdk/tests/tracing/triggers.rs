//! Triggers on functions.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ftrace_sdk::{fs, traced};

use crate::support::{fresh, get, records, set, stat};
use crate::{around, graph, leaf, middle, outer, poll, request};

#[traced(args(id, len = buf.len()), ret)]
fn write_out(id: u64, buf: &[u8]) -> usize {
    leaf();
    buf.len() + id as usize
}

fn triggers() -> Vec<String> {
    get("set_ftrace_filter")
        .lines()
        .filter_map(|line| Some(line.rsplit_once("::")?.1.to_owned()))
        .collect()
}

/// How many times the one trigger acts during `calls`.
fn firings(trigger: &str, calls: impl FnOnce()) -> usize {
    let _turn = fresh();
    set("set_ftrace_filter", trigger);
    calls();
    get("trace").matches("<stack trace>").count()
}

#[test]
fn the_call_that_stops_tracing_is_last_and_the_one_that_starts_it_first() {
    let _turn = fresh();
    set("current_tracer", "function");
    set("set_ftrace_filter", "middle:traceoff around:traceon");
    outer();
    assert_eq!(get("tracing_on"), "0\n");
    around(leaf);
    assert_eq!(records("trace"), ["outer <-?", "middle <-outer", "around <-?", "leaf <-around"]);
}

#[test]
fn the_call_that_takes_a_snapshot_is_last_in_it() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    set("set_ftrace_filter", "middle:snapshot:1");
    outer();
    assert_eq!(graph("snapshot"), ["outer() {", "  middle() {"]);
    assert_eq!(graph("trace"), ["    leaf();", "  } /* middle */", "  leaf();", "} /* outer */"]);
    assert_eq!(fs::write("snapshot", "0").unwrap_err().errno(), fs::Errno::EBUSY);
}

#[test]
fn other_threads_get_no_later_record_into_a_stopped_trace() {
    let _turn = fresh();
    set("current_tracer", "function");
    set("set_ftrace_filter", "around:traceoff");
    let done = AtomicBool::new(false);
    let last_lines: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                leaf()
            }
        });
        let stop = |_| {
            set("trace", "");
            set("tracing_on", "1");
            around(|| {});
            records("trace").pop()
        };
        let lines = (0..20).map(stop).collect();
        done.store(true, Relaxed);
        lines
    });
    assert_eq!(last_lines, vec![Some("around <-?".to_owned()); 20]);
}

#[test]
fn a_count_is_used_only_when_the_trigger_does_something() {
    let _turn = fresh();
    set("set_ftrace_filter", "leaf:traceoff:2 middle:stacktrace:2");
    leaf();
    outer();
    assert_eq!(triggers(), ["leaf:traceoff:count=1", "middle:stacktrace:count=2"]);
}

#[test]
fn counts_are_exact_under_contention() {
    let calls = || {
        std::thread::scope(|scope| {
            (0..8).for_each(|_| drop(scope.spawn(|| (0..2000).for_each(|_| leaf()))))
        })
    };
    assert_eq!(firings("leaf:stacktrace:300", calls), 300);
}

#[test]
fn a_spent_trigger_is_armed_again_by_writing_it() {
    let _turn = fresh();
    for _ in 0..2 {
        fs::append("set_ftrace_filter", "leaf:stacktrace:1").unwrap();
        outer();
    }
    assert_eq!(stat("", "entries"), 2);
}

#[test]
fn a_stack_trace_has_untraced_callers_and_none_of_the_tracers_own() {
    #[inline(never)]
    fn not_annotated() {
        middle();
        std::hint::black_box(());
    }
    let _turn = fresh();
    set("set_ftrace_filter", "outer middle:stacktrace");
    not_annotated();
    assert_eq!(records("trace")[..3], ["<stack trace>", " => middle", " => not_annotated"]);
}

#[test]
fn an_async_caller_is_in_a_stack_trace_once() {
    let _turn = fresh();
    set("set_ftrace_filter", "leaf:stacktrace:1");
    poll(std::pin::pin!(request()));
    assert_eq!(records("trace")[..4], ["<stack trace>", " => leaf", " => request", " => poll"]);
}

#[test]
fn conditions_test_arguments_and_results() {
    let calls = || {
        (0..5)
            .for_each(|id| assert_eq!(write_out(id, &[0; 10][..2 * id as usize]), 3 * id as usize))
    };
    assert_eq!(firings("write_out:stacktrace if len > 4", calls), 2);
    assert_eq!(firings("write_out:stacktrace if retval == 9", calls), 1);
    assert_eq!(firings("*:stacktrace if retval >= 3 && id != 2", calls), 3);
}

#[test]
fn a_slow_call_is_whole_in_the_snapshot_that_it_takes() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    set(
        "set_ftrace_filter",
        "around:snapshot:1 if duration > 1ms\nouter:traceoff if duration > 3600s",
    );
    around(|| {
        leaf();
        std::thread::sleep(Duration::from_millis(2));
    });
    outer();
    assert_eq!(graph("snapshot"), ["around() {", "  leaf();", "}"]);
    assert_eq!(graph("trace"), crate::OUTER);
}

fn slow_call() {
    around(|| std::thread::sleep(Duration::from_millis(2)));
}

#[test]
fn the_callers_of_a_slow_call_do_not_replace_its_snapshot() {
    #[traced]
    fn caller() {
        slow_call();
        std::thread::sleep(Duration::from_millis(2));
    }
    for triggers in [
        "*:snapshot:1 if duration > 1ms",
        "*:snapshot if duration > 1ms",
        "around:snapshot:1 if duration > 1ms\ncaller:snapshot:1 if duration > 1ms",
    ] {
        let _turn = fresh();
        set("current_tracer", "function_graph");
        set("set_ftrace_filter", triggers);
        caller();
        assert_eq!(graph("snapshot"), ["caller() {", "  around();"], "{triggers}");
    }
}

#[test]
fn an_async_caller_on_another_thread_does_not_replace_the_snapshot() {
    #[traced]
    async fn awaiting() {
        slow_call();
        crate::pause().await;
    }
    let _turn = fresh();
    set("current_tracer", "function_graph");
    set("set_ftrace_filter", "*:snapshot if duration > 1ms");
    let mut call = Box::pin(awaiting());
    assert!(!poll(call.as_mut()));
    assert!(std::thread::spawn(move || poll(call.as_mut())).join().unwrap());
    assert_eq!(graph("snapshot"), ["awaiting() {", "  around();"]);
}

#[test]
fn a_globs_count_is_the_number_of_snapshots() {
    let _turn = fresh();
    set("current_tracer", "function");
    set("set_ftrace_filter", "*:snapshot:2");
    outer();
    assert_eq!(records("snapshot"), ["middle <-outer"]);
    assert!(triggers().iter().all(|trigger| trigger.ends_with(":snapshot:count=0")));
}

#[test]
fn a_later_call_or_another_condition_takes_a_new_snapshot() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    set("set_ftrace_filter", "around:snapshot if duration > 1ms");
    slow_call();
    leaf();
    slow_call();
    assert_eq!(graph("snapshot"), ["leaf();", "around();"]);

    set("set_ftrace_filter", "leaf:snapshot:1\nmiddle:snapshot if !panicked");
    middle();
    assert_eq!(graph("snapshot").last().unwrap(), "} /* middle */");
}

#[test]
fn a_snapshot_holds_its_call_though_the_filter_or_the_threshold_leaves_it_out() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    set("set_ftrace_filter", "leaf\nmiddle:snapshot:1 if !panicked");
    outer();
    assert_eq!(graph("snapshot"), ["middle() {", "  leaf();", "}"]);

    set("trace", "");
    set("tracing_thresh", "3600s");
    set("set_ftrace_filter", "middle:snapshot:1 if !panicked");
    outer();
    assert_eq!(graph("snapshot"), ["} /* middle */"]);

    set("tracing_thresh", "0");
    set("set_ftrace_filter", "!middle:snapshot");
    outer();
    assert_eq!(graph("trace"), ["leaf();", "leaf();"]);
}

#[test]
fn a_snapshot_trigger_leaves_a_stopped_trace_alone() {
    let _turn = fresh();
    set("current_tracer", "function");
    set("set_ftrace_filter", "around:traceoff leaf:snapshot:1");
    around(leaf);
    assert_eq!(records("trace"), ["around <-?"]);
    assert!(triggers().contains(&"leaf:snapshot:count=1".to_owned()));
}

#[test]
fn an_async_calls_duration_includes_its_waits_and_its_busy_time_does_not() {
    #[traced]
    async fn works_and_waits() {
        std::thread::sleep(Duration::from_millis(2));
        crate::pause().await;
    }
    // A busy machine can stretch a poll at will, so the bound is raised until the polls fit in it.
    for millis in (2..).map(|power| 1 << power) {
        let _turn = fresh();
        let arm = |action: &str, condition: String| {
            fs::append("set_ftrace_filter", format!("works_and_waits:{action} if {condition}"))
                .unwrap();
        };
        arm("stacktrace", format!("duration > {millis}ms && busy > 1ms"));
        arm("traceoff", format!("busy > {millis}ms"));
        let (mut call, mut polling) = (Box::pin(works_and_waits()), Duration::ZERO);
        for wait in [0, 2 * millis] {
            std::thread::sleep(Duration::from_millis(wait));
            let began = Instant::now();
            poll(call.as_mut());
            polling += began.elapsed();
        }
        if polling < Duration::from_millis(millis) * 9 / 10 {
            assert_eq!(get("trace").matches("<stack trace>").count(), 1);
            assert_eq!(get("tracing_on"), "1\n");
            return;
        }
    }
}

#[test]
fn conditions_test_how_a_call_ended() {
    let calls = || {
        around(|| {});
        std::panic::catch_unwind(|| around(|| std::panic::resume_unwind(Box::new(()))))
            .unwrap_err();
        drop(request());
        assert!(!poll(std::pin::pin!(request())));
        let mut whole = std::pin::pin!(request());
        while !poll(whole.as_mut()) {}
    };
    assert_eq!(firings("around:stacktrace if panicked", calls), 1);
    assert_eq!(firings("request:stacktrace if cancelled", calls), 1);
    assert_eq!(firings("request:stacktrace if !panicked", calls), 2);
}

#[test]
fn an_async_call_keeps_its_arguments_for_its_end() {
    #[traced(args(id))]
    async fn lookup(id: u32) {
        crate::pause().await;
    }
    let calls = || {
        let mut all: Vec<_> = (0..4).map(|id| Box::pin(lookup(id))).collect();
        while !all.is_empty() {
            all.retain_mut(|call| !poll(call.as_mut()));
        }
    };
    assert_eq!(firings("lookup:stacktrace if duration >= 0 && id > 0", calls), 3);
}

#[test]
fn a_condition_on_a_value_that_is_not_captured_is_refused() {
    let _turn = fresh();
    let refusal = fs::write("set_ftrace_filter", "middle leaf:traceoff if len > 1").unwrap_err();
    assert_eq!(
        refusal.to_string(),
        r#"there is no field "len"; the fields are duration, busy, panicked, cancelled, failed, common_pid, cpu, comm"#
    );
    assert_eq!(get("set_ftrace_filter"), "#### all functions enabled ####\n");
}

/// The first line of the first tree in `snapshot_calls`, and the line that is marked as the cause.
fn first_and_marked() -> (String, String) {
    let text = get("snapshot_calls");
    let mut lines = text.lines().filter(|line| !line.starts_with('#') && line.contains('|'));
    let marked: Vec<_> = lines.clone().filter(|line| line.contains("took the snapshot")).collect();
    assert_eq!(marked.len(), 1, "{text}");
    (lines.next().unwrap().to_owned(), marked[0].to_owned())
}

#[test]
fn a_fast_failure_comes_first_in_its_snapshot_before_many_slower_successes() {
    #[traced(args(id), ret)]
    fn check(id: u32) -> Result<(), u32> {
        if id == 600 {
            return Err(id);
        }
        std::thread::sleep(Duration::from_micros(100));
        Ok(())
    }
    let _turn = fresh();
    set("current_tracer", "function_graph");
    set("set_ftrace_filter", "leaf\ncheck:snapshot:1 if retval ~ \"Err*\"");
    assert_eq!((0..610).filter(|&id| check(id).is_err()).count(), 1);
    let (first, marked) = first_and_marked();
    assert!(first.contains("check(id=600)") && first == marked, "{first}\n{marked}");

    set("snapshot", "1");
    assert!(!get("snapshot_calls").contains("took the snapshot"));
}

#[test]
fn the_async_call_that_took_a_snapshot_is_marked_inside_its_open_caller() {
    #[traced(args(id))]
    async fn query(id: u32) {
        crate::pause().await;
    }
    #[traced(args(id))]
    async fn serve(id: u32) {
        query(id).await;
    }
    let _turn = fresh();
    set("current_tracer", "function_graph");
    set("set_ftrace_filter", "query:snapshot:1 if id == 2 && !panicked");
    slow_call();
    let mut calls: Vec<_> = (0..4).map(|id| Box::pin(serve(id))).collect();
    while !calls.is_empty() {
        calls.retain_mut(|call| !poll(call.as_mut()));
    }
    let (first, marked) = first_and_marked();
    assert!(first.contains("serve(id=2)") && marked.contains("query(id=2)"), "{first}\n{marked}");
}
