//! What is never muted.

use ftrace_sdk::fs;

use super::*;

/// Changes a setting while both are muted. `hot` must be recorded at once, and stay so.
fn spares_hot(change: impl FnOnce()) {
    let _turn = governed(LEAST);
    mute_both();
    change();
    assert_eq!((recorded("hot", request), muted()), (50, vec!["also_hot".into()]));
    work_until("its cost is counted", request, || get("muted_functions").contains("are named"));
    assert_eq!(recorded("hot", request), 50);
}

#[test]
fn a_function_that_is_named_is_spared_and_one_that_a_glob_matches_is_not() {
    spares_hot(|| set("set_ftrace_filter", "request *hot hot"));
}

#[test]
fn a_filter_that_is_written_back_spares_the_same_functions() {
    spares_hot(|| {
        set("set_ftrace_filter", "request *hot hot");
        let listing = get("set_ftrace_filter");
        let (named, by_glob) = listing.split_once("#### matched by a glob").unwrap();
        assert!(named.contains("::hot\n") && by_glob.contains("::also_hot"), "{listing}");
        set("set_ftrace_filter", &listing.replace('\n', "\r\n"));
        assert_eq!(get("set_ftrace_filter"), listing);
    });
}

#[test]
fn a_function_with_a_trigger_or_a_dynamic_event_is_spared() {
    spares_hot(|| set("set_ftrace_filter", "hot:traceoff if duration > 1h"));
    spares_hot(|| {
        set("dynamic_events", "f:probes/called hot");
        set("events/probes/called/filter", "common_pid == 0");
        set("events/probes/called/enable", "1");
    });
}

#[test]
fn a_function_that_another_instance_records_is_spared() {
    spares_hot(|| {
        fs::mkdir("instances/other").unwrap();
        set("instances/other/set_ftrace_filter", "governor::h*");
        set("instances/other/current_tracer", "function");
        assert!(!get("instances/other/trace").contains("muted"));
    });
}

#[test]
fn a_listed_root_is_spared() {
    let _turn = governed(LEAST);
    mute_both();
    set("set_root_function", "governor::h*");
    assert_eq!((recorded("hot", request), muted()), (50, vec!["also_hot".into()]));
}

#[test]
fn the_profiler_counts_every_call() {
    let _turn = governed(LEAST);
    mute_both();
    set("function_profile_enabled", "1");
    let mut requests = 0;
    let counted = || {
        request();
        requests += 1;
    };
    work_until("its cost is counted", counted, || get("muted_functions").contains("are named"));
    let hits = |cpu: &fs::Entry| {
        let table = get(&format!("trace_stat/{}", cpu.name()));
        let row = table.lines().find(|line| line.contains("::hot "));
        row.map_or(0, |row| row.split_whitespace().nth(1).unwrap().parse().unwrap())
    };
    let tables = fs::list("trace_stat").unwrap();
    let by_cpu = tables.iter().filter(|it| it.name().ends_with(|c: char| c.is_ascii_digit()));
    assert_eq!((by_cpu.map(hits).sum::<u64>(), muted().len()), (50 * requests, 0));
}

#[test]
fn nothing_is_muted_under_a_latency_tracer_or_a_threshold() {
    for (file, value) in [("current_tracer", "preemptoff"), ("tracing_thresh", "100")] {
        let _turn = governed(LEAST);
        mute_both();
        set(file, value);
        assert!(get("muted_functions").starts_with("# nothing is muted: "));
    }
}
