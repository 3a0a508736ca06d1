use std::collections::BTreeMap;
use std::rc::Rc;

use insta::assert_snapshot;
use serde_json::Value;

use crate::Format;
use crate::fixture::Script;
use crate::fixture::service::{Fault, Service};
use crate::kept::Root;
use crate::record::End;
use crate::time::WallReading;
use crate::value::Value::Str;

/// Each fault, with the kind of cause that it should get and the function that this should name.
pub const FAULTS: [(Fault, &str, &str); 15] = [
    (Fault::NewPath, "new_path", "reconnect"),
    (Fault::ManyQueries, "more_calls", "query"),
    (Fault::SlowLeaf, "waiting", "query"),
    (Fault::SlowBranch, "waiting", "stock"),
    (Fault::BlockingBranch, "busy", "sign"),
    (Fault::Timeout, "timeout", "upstream"),
    (Fault::Retries, "retries", "send"),
    (Fault::SlowAwaitedTask, "waiting", "thumbnail"),
    (Fault::SlowDetachedTask, "waiting", "audit"),
    (Fault::QueuedTask, "queued", "spawned"),
    (Fault::Blocking, "busy", "parse"),
    (Fault::Error, "failure", "find_row"),
    (Fault::Panic, "panic", "index"),
    (Fault::Cancellation, "cancellation", "upstream"),
    (Fault::Hang, "hang", "upstream"),
];

/// The cause of each tree in `trace_calls.json`, by its start.
fn causes(script: &Script) -> BTreeMap<u64, Value> {
    let report: Value = serde_json::from_str(&script.render(Format::CallsJson)).unwrap();
    let start = |tree: &Value| tree["start_ns"].as_str().unwrap().parse().unwrap();
    report["trees"].as_array().unwrap().iter().map(|it| (start(it), it["cause"].clone())).collect()
}

fn cause_lines(script: &Script) -> Vec<String> {
    let text = script.render(Format::Calls);
    text.lines().filter_map(|line| Some(line.strip_prefix("# cause: ")?.to_owned())).collect()
}

fn after_typical_requests(service: &Rc<Service>, fault: Fault) -> u64 {
    (0..5).for_each(|_| _ = service.serve(None));
    service.serve(Some(fault))
}

#[test]
fn each_fault_gets_its_line_and_typical_requests_get_none() {
    let service = Service::new(1);
    let faults = std::iter::once(Fault::Spread).chain(FAULTS.map(|it| it.0));
    let starts: Vec<_> = faults.map(|it| (it, after_typical_requests(&service, it))).collect();
    let causes = causes(service.script().mark("now"));
    assert_eq!(causes.values().filter(|cause| !cause.is_null()).count(), starts.len());
    let line =
        |(fault, start)| format!("{fault:?}: {}\n", causes[&start]["text"].as_str().unwrap());
    assert_snapshot!(starts.into_iter().map(line).collect::<String>(), @r#"
    Spread: 21.6 ms of 22.0 spread over several places; the largest part is 6.26 ms waiting in query
    NewPath: 50.1 ms of 50.5 waiting in reconnect, which 0 of 80 typical requests call
    ManyQueries: 20.7 ms of 23.0 in 412 calls of query, where a typical request makes 2
    SlowLeaf: 100 ms of 100 waiting in query; typically 105 us
    SlowBranch: 50.0 ms of 50.3 waiting in stock; typically 40.0 us
    BlockingBranch: 50.1 ms of 50.4 busy in sign; typically 3.00 us
    Timeout: 50.0 ms of 50.3 waiting in upstream, until it was cancelled, as by a timeout
    Retries: 50.4 ms of 50.9 waiting in handle, with 5 calls of send (4 failed), where a typical request makes 1
    SlowAwaitedTask: 50.1 ms of 50.5 waiting in thumbnail; typically 39.0 us
    SlowDetachedTask: 50.0 ms of 50.4 waiting in audit; typically 26.0 us; a linked task outlasted the request
    QueuedTask: 50.1 ms of 50.5 queued before the first poll of a task that handle spawned; typically 5.00 us
    Blocking: 50.0 ms of 50.4 busy in parse; typically 14.0 us
    Error: find_row failed with "no such row"
    Panic: index panicked
    Cancellation: cancelled while waiting in upstream, after 50.0 ms
    Hang: 1.99 s of 2.00 still waiting in upstream
    "#);
}

#[test]
fn each_fault_is_found_on_a_loaded_machine() {
    for seed in 0..3 {
        let service = Service::new(seed);
        service.stall_one_in.set(60);
        let starts = FAULTS.map(|(fault, ..)| after_typical_requests(&service, fault));
        let causes = causes(service.script().mark("now"));
        for ((fault, kind, function), start) in FAULTS.into_iter().zip(starts) {
            let cause = &causes[&start];
            // If the request itself was held up too, that comes first.
            if cause["text"].as_str().unwrap().contains("outlasted the request by 50") {
                assert_eq!(fault, Fault::SlowDetachedTask);
                continue;
            }
            assert!(cause["kind"] == kind && cause["function"] == function, "{fault:?}: {cause}");
        }
    }
}

/// Plain requests, each of which joins a thread that compresses for so many microseconds.
fn threaded(micros: impl Iterator<Item = u64>) -> Script {
    let mut script = Script::new();
    for (micros, call) in micros.zip(1..) {
        script.on(0, 1).enter("handle").spawn(call).on(1, 2).begin("spawned", call);
        script.enter("compress").after(micros).exit().exit().on(0, 1).exit();
    }
    script
}

#[test]
fn a_thread_that_is_joined_is_the_cause_and_not_the_call_that_blocks_for_it() {
    let script = threaded((20..40).chain([30_000]));
    assert_eq!(cause_lines(&script), ["30.0 ms of 30.0 busy in compress; typically 31.0 us"]);
}

#[test]
fn too_few_typical_requests_are_said_to_be_too_few() {
    let expected = "30.0 ms of 30.0 busy in compress; \
                    too little to compare with: it takes 8 typical requests";
    assert_eq!(cause_lines(&threaded([20, 21, 30_000].into_iter())), [expected]);
}

#[test]
fn time_without_records_is_not_taken_for_self_time() {
    let mut script = threaded(20..40);
    script.on(1, 3).enter("handle").enter("lost").after(9000).exit().overwrite().exit();
    script.on(0, 1);
    (0..10).for_each(|_| _ = script.leaf("handle"));
    let expected = "somewhere in handle (records are missing)";
    assert!(cause_lines(&script)[0].contains(expected), "{:?}", cause_lines(&script));
}

#[test]
fn a_failure_that_was_retried_with_success_is_not_the_cause() {
    let mut script = Script::new();
    script.enter("handle").enter("send").end(End::Failed).leaf("send").end(End::Failed);
    assert_eq!(cause_lines(&script), ["handle failed"]);
}

#[test]
fn a_failure_names_the_call_that_timed_out_even_if_the_request_was_not_slow() {
    let mut script = Script::new();
    for _ in 0..10 {
        script.enter("handle").enter("query").after(100).exit().exit();
    }
    script.enter("handle").enter("query").after(120).end(End::Cancelled).end(End::Failed);
    assert_eq!(cause_lines(&script), ["handle failed, after query was cancelled, as by a timeout"]);
}

#[test]
fn a_root_in_a_loop_is_a_tree_of_its_own_and_is_compared_by_its_value() {
    let mut script = Script::new();
    let site = script.site("run");
    script.header.roots.push(Root { site, by: Some(0) });
    script.header.wall_readings.push(WallReading { time: script.now, utc: 1 << 60 });
    script.enter("connection");
    let commands = [("get", 5), ("save", 3000)].repeat(10).into_iter().chain([("get", 3000)]);
    for (name, micros) in commands {
        script.enter("run").with(&[Str(name)]).enter("store").after(micros).exit().exit();
    }
    let trace = script.exit().trace();
    let calls = trace.calls().unwrap();
    let sizes: Vec<_> = calls.trees().map(|it| (it.label(), it.descendants().count())).collect();
    assert_eq!(
        sizes[..3],
        [("connection".into(), 22), ("run{get}".into(), 2), ("run{save}".into(), 2)]
    );
    let text = script.render(Format::Calls);
    let with_cause: Vec<_> = text.split("\n\n").filter(|tree| tree.contains("# cause")).collect();
    assert_snapshot!(with_cause.join("\n\n"), @r#"
    # at 5.030131 on <...>-4190001, 2006-07-14T23:58:24.636977Z
    # cause: 3.00 ms of 3.00 busy in store; typically 6.00 us
           0   3.00 ms   3.00 ms         |  run(id="get")
     1.00 us   3.00 ms   3.00 ms         |    store()
    "#);
}

#[test]
fn summing_the_calls_inside_sync_calls_gives_the_same_paths_as_listing_them() {
    use super::breakdown::{Breakdown, Gaps, Listing};

    let service = Service::new(1);
    FAULTS.iter().for_each(|it| _ = service.serve(Some(it.0)));
    let mut script = service.script();
    // Plain calls three deep, with recursion and a lost exit: alone, in a poll and in linked work.
    let work = |script: &mut Script| {
        script.enter("load");
        for _ in 0..3 {
            script.enter("parse").enter("parse").leaf("lex").mark("m").exit().after(5).exit();
        }
        script.enter("check").leaf("lex").exit().unrecorded().leaf("lex").exit();
    };
    work(script.on(0, 9));
    let gap = script.now + 4000;
    work(script.begin("job", 1 << 30));
    work(script.spawn(1 << 31).pend().on(1, 10).begin("spawned", 1 << 31));
    script.exit().on(0, 9).resume("job", 1 << 30).finish(End::Returned, 1 << 30, [90, 45], 2);

    let (trace, mut gaps, mut unlisted) = (script.trace(), Gaps::default(), 0);
    gaps.add(gap, gap + 500).unwrap();
    let calls = trace.calls().unwrap();
    for root in calls.trees() {
        let [all, summed] = [Listing::All, Listing::Concurrent].map(|listing| {
            let mut tree = Breakdown::of(root, &gaps, &Default::default(), listing).unwrap();
            tree.measure(root.end(), |_| false).unwrap();
            tree
        });
        unlisted += all.calls.len() - summed.calls.len();
        assert_eq!(all.paths.len(), summed.paths.len());
        for (a, b) in all.paths.iter().zip(&summed.paths) {
            let exact = |it: &super::CallPath| (it.function, it.parent, it.calls, it.wall, it.own);
            assert_eq!(exact(a), exact(b));
            // Each listed call's part is rounded by itself.
            assert!(a.critical.iter().zip(b.critical).all(|(x, y)| x.abs_diff(y) <= a.calls));
        }
    }
    assert!(unlisted >= 3 * 12, "{unlisted}");
}

/// A request in which `outer` works for `micros` and calls `inner`, unless it is muted.
fn layered(script: &mut Script, is_muted: bool, [outer, inner]: [u64; 2]) {
    script.enter("handle").after(50);
    if !is_muted {
        script.enter("outer");
    }
    script.after(outer).enter("inner").after(inner).exit();
    if !is_muted {
        script.exit();
    }
    script.exit().after(10);
}

/// The causes of a slow request after 20 typical ones. `outer` is muted in those, or in it.
fn causes_with_muting(in_typical: bool, in_slow: bool, slow: [u64; 2]) -> Vec<String> {
    let mut script = Script::new();
    let start = script.now;
    (0..20).for_each(|_| layered(&mut script, in_typical, [600, 100]));
    let middle = script.now;
    layered(&mut script, in_slow, slow);
    let periods = [(in_typical, start..middle - 1), (in_slow, middle..u64::MAX)];
    let periods = periods.into_iter().filter_map(|(is_muted, it)| is_muted.then_some(it)).collect();
    let (function, callers) = (script.site("outer"), vec![script.site("handle")]);
    script.header.muted =
        [crate::muted::MutedFunction { function, callers, periods }].into_iter().collect();
    cause_lines(&script)
}

#[test]
fn a_call_that_typical_requests_lack_only_by_muting_is_no_new_path() {
    assert_snapshot!(causes_with_muting(true, false, [50_000, 100]).concat(), @"50.0 ms of 50.1 busy in outer");
    assert_snapshot!(causes_with_muting(true, false, [600, 1000]).concat(), @"1.00 ms of 1.65 busy in inner; typically 101 us");
}

#[test]
fn a_caller_is_not_slower_for_the_time_of_its_muted_callees() {
    assert_snapshot!(causes_with_muting(false, true, [600, 1000]).concat(), @"1.00 ms of 1.65 busy in inner; typically 101 us");
    assert_snapshot!(causes_with_muting(false, true, [50_000, 100]).concat(), @"50.0 ms of 50.1 busy in handle; typically 654 us; that includes its muted callees: outer");
}
