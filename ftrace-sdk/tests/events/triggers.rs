use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use ftrace_sdk::{fs, traced};

use crate::support::{fresh, get, records, set, wait_until};
use crate::{add, commit, query, refusal};

const TRIGGER: &str = "events/db/query/trigger";

/// Has one event meet the trigger's condition while another thread records all the time.
fn cause_amid_noise(trigger: &str) {
    set("set_event", "db:*");
    set(TRIGGER, &format!("{trigger} if rows < 0"));
    let (done, noise) = (AtomicBool::new(false), AtomicU64::new(0));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                commit(noise.fetch_add(1, Relaxed));
                std::thread::yield_now();
            }
        });
        wait_until("the other thread records", || noise.load(Relaxed) > 10);
        query("cause", -1);
        query("later", -1);
        done.store(true, Relaxed);
    });
}

#[test]
fn the_event_that_stops_tracing_is_the_last() {
    let _turn = fresh();
    cause_amid_noise("traceoff");
    assert_eq!(records("trace").last().unwrap(), "query: table=cause rows=-1");
    assert_eq!(get("tracing_on"), "0\n");
}

#[test]
fn the_event_that_takes_the_snapshot_is_the_last_in_it() {
    let _turn = fresh();
    cause_amid_noise("snapshot:1");
    assert_eq!(records("snapshot").last().unwrap(), "query: table=cause rows=-1");
    assert!(get("trace").contains("table=later"));
}

#[test]
fn the_event_that_starts_tracing_is_the_first() {
    let _turn = fresh();
    set("tracing_on", "0");
    set("set_event", "query");
    set(TRIGGER, "traceon if rows == 2");
    (1..=3).for_each(|rows| query("t", rows));
    assert_eq!(records("trace"), ["query: table=t rows=2", "query: table=t rows=3"]);
}

#[test]
fn a_trigger_needs_neither_the_switch_nor_the_filter() {
    let _turn = fresh();
    set("events/db/query/filter", "rows > 100");
    set(TRIGGER, "stacktrace:2");
    (0..5).for_each(|rows| query("t", rows));
    let mut trace = records("trace");
    trace.retain(|line| !line.starts_with(" => "));
    assert_eq!(trace, ["<stack trace>", "<stack trace>"]);
    assert_eq!(get(TRIGGER), "stacktrace:count=0\n");
    assert_eq!(get("events/db/query/enable"), "0*\n");
}

#[test]
fn events_and_functions_switch_other_events() {
    #[traced(name = "open_window")]
    fn open_window() {}
    let _turn = fresh();
    fs::mkdir("instances/other").unwrap();
    set("set_ftrace_filter", "open_window:enable_event:db:commit:2");
    set(TRIGGER, "disable_event:db:commit if rows == 0");
    commit(1);
    open_window();
    open_window();
    assert!(get("set_ftrace_filter").ends_with("open_window:enable_event:db:commit:count=1\n"));
    assert_eq!(get("instances/other/events/db/commit/enable"), "0\n");
    query("t", 1);
    commit(2);
    query("t", 0);
    commit(3);
    open_window();
    add("set_ftrace_filter", "!open_window:enable_event:db:commit");
    add(TRIGGER, "!disable_event:db:commit");
    commit(4);
    let line = |bytes| format!("commit: bytes={bytes} load=0.25 synced=true");
    assert_eq!(records("trace"), [line(2), line(4)]);
}

#[test]
fn a_write_with_one_bad_line_sets_nothing() {
    let _turn = fresh();
    assert!(
        refusal(TRIGGER, "traceoff\nhist:keys=rows\ntraceon if rose > 1").starts_with("EINVAL")
    );
    let many: String = (0..33).map(|rows| format!("traceoff if rows == {rows}\n")).collect();
    assert!(refusal(TRIGGER, &many).starts_with("ENOSPC"));
}

#[test]
fn a_marker_that_is_refused_is_not_counted() {
    let _turn = fresh();
    set("events/ftrace/print/trigger", "hist:keys=buf\ntraceoff");
    set("trace_marker", "first");
    fs::write("trace_marker", "second").unwrap_err();
    assert_eq!(
        crate::table("events/ftrace/print/hist")[..2],
        ["{ buf: first } hitcount: 1", "Hits: 1"]
    );
}
