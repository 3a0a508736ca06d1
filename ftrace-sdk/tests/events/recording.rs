use ftrace_sdk::{Event, fs, trace_event};

use crate::support::{fresh, get, records, set};
use crate::{Query, add, commit, own_tid, query, refusal};

#[test]
fn only_enabled_events_are_evaluated_and_recorded() {
    let _turn = fresh();
    set("set_event", "commit");
    let table = || -> &str { panic!("evaluated while off") };
    trace_event!(Query { table: table(), rows: 0 });
    commit(u64::MAX);
    add("set_event", "db:query");
    query("a\nb", -3);
    set("events/enable", "0");
    commit(1);
    assert_eq!(
        records("trace"),
        ["commit: bytes=18446744073709551615 load=0.25 synced=true", r"query: table=a\nb rows=-3"]
    );
}

#[test]
fn each_instance_has_its_own_switches_and_filters() {
    let _turn = fresh();
    fs::mkdir("instances/big").unwrap();
    set("events/db/enable", "1");
    set("events/db/filter", "table ~ 'u*'");
    set("instances/big/set_event", "query");
    set("instances/big/events/db/query/filter", "rows > 10");
    query("users", 1);
    query("orders", 11);
    commit(0);
    assert_eq!(
        records("trace"),
        ["query: table=users rows=1", "commit: bytes=0 load=0.25 synced=false"]
    );
    assert_eq!(records("instances/big/trace"), ["query: table=orders rows=11"]);
    assert_eq!(get("events/db/filter"), "table ~ 'u*'\n");
}

#[test]
fn threads_are_chosen_by_id_and_by_name() {
    let _turn = fresh();
    let on_both_threads = |rows| {
        query("here", rows);
        let thread = std::thread::Builder::new().name("helper".into());
        thread.spawn(move || query("there", rows)).unwrap().join().unwrap();
    };
    set("set_event", "query");
    set("set_event_pid", &own_tid());
    on_both_threads(1);
    set("set_event_pid", "");
    set("set_event_notrace_pid", &own_tid());
    on_both_threads(2);
    set("set_event_notrace_pid", "");
    set("events/db/query/filter", &format!("common_pid == {}", own_tid()));
    on_both_threads(3);
    let mut expected = vec![("here", 1), ("there", 2), ("here", 3)];
    if cfg!(target_os = "linux") {
        set("events/db/query/filter", "comm == 'helper'");
        on_both_threads(4);
        expected.push(("there", 4));
    }
    let line = |(table, rows)| format!("query: table={table} rows={rows}");
    assert_eq!(records("trace"), expected.into_iter().map(line).collect::<Vec<_>>());
}

#[test]
fn the_stacktrace_option_follows_events_and_markers() {
    let _turn = fresh();
    set("set_event", "query");
    set("options/stacktrace", "1");
    query("users", 1);
    set("trace_marker", "mark");
    let trace = records("trace");
    assert_eq!(trace[..2], ["query: table=users rows=1", "<stack trace>"]);
    assert_eq!(trace.iter().filter(|line| *line == "<stack trace>").count(), 2);
    assert!(trace.iter().any(|line| line.contains("the_stacktrace_option")), "{trace:#?}");
}

#[test]
fn what_the_files_list_can_be_written_back() {
    let _turn = fresh();
    set("set_event", "db:*");
    set("events/db/query/filter", "rows > 1");
    set("events/db/commit/filter", "synced");
    set("events/db/query/trigger", "traceoff:2 if rows > 5\ndisable_event:db:commit");
    add(
        "events/db/query/trigger",
        "hist:keys=rows.buckets=4:sort=rows.descending:pause if rows > 0",
    );
    set("events/db/commit/trigger", &get("events/db/commit/trigger"));
    let in_events = ["db/filter", "db/query/filter", "db/query/enable", "db/query/trigger"];
    for path in in_events.map(|path| format!("events/{path}")).iter().chain([&"set_event".into()]) {
        let before = get(path);
        set(path, &before);
        assert_eq!(get(path), before, "{path}");
    }
}

#[test]
fn a_mistyped_name_gets_the_closest_one() {
    let _turn = fresh();
    assert!(refusal("set_event", "db:qeury").ends_with("closest: db:query"));
    assert!(refusal("events/db/filter", "rows > 1 && tabel == 'a'").ends_with("closest: table"));
    assert!(
        refusal("events/db/query/trigger", "enable_event:db:comit").ends_with("closest: db:commit")
    );
}

#[test]
fn reset_and_a_new_instance_start_with_nothing() {
    let _turn = fresh();
    let arm = |instance: &str| {
        set(&format!("{instance}set_event"), "query");
        set(&format!("{instance}set_event_notrace_pid"), "1");
        set(&format!("{instance}events/db/query/filter"), "rows > 0");
        set(
            &format!("{instance}events/db/query/trigger"),
            "hist:keys=rows\nenable_event:db:commit",
        );
    };
    let state = |instance: &str| {
        let files =
            ["set_event", "set_event_notrace_pid", "events/db/filter", "events/db/query/hist"];
        files.map(|file| get(&format!("{instance}{file}")))
    };
    let blank = state("");
    fs::mkdir("instances/a").unwrap();
    ["", "instances/a/"].into_iter().for_each(arm);
    query("users", 1);
    fs::rmdir("instances/a").unwrap();
    fs::mkdir("instances/a").unwrap();
    assert_eq!(state("instances/a/"), blank);
    set("reset", "1");
    assert_eq!(state(""), blank);
    assert!(!Query::tracepoint().is_on());
}

#[test]
fn events_that_share_a_name_are_one_unless_their_fields_differ() {
    #[derive(Event)]
    #[event(system = "twins", name = "done")]
    struct Old {
        code: u8,
    }
    #[derive(Event)]
    #[event(system = "twins", name = "done")]
    struct Same {
        code: u8,
    }
    #[derive(Event)]
    #[event(system = "twins", name = "done")]
    struct New {
        ok: bool,
    }
    let _turn = fresh();
    set("set_event", "twins:done");
    assert_eq!(get("set_event"), "twins:done\ntwins:done_2\n");
    set("events/twins/filter", "code == 1");
    for code in [1, 2] {
        trace_event!(Old { code });
        trace_event!(Same { code });
    }
    trace_event!(New { ok: true });
    assert_eq!(records("trace"), ["done: code=1", "done: code=1", "done: ok=true"]);
}

#[test]
fn markers_have_triggers_but_no_switch() {
    let _turn = fresh();
    let names = |path| {
        fs::list(path).unwrap().iter().map(|entry| entry.name().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(names("events/ftrace"), ["print"]);
    assert_eq!(names("events/ftrace/print"), ["format", "hist", "id", "trigger"]);
    assert_eq!(names("events/db/query"), ["enable", "filter", "format", "hist", "id", "trigger"]);
    let id = get("events/db/query/id");
    assert!(get("events/db/query/format").starts_with(&format!("name: query\nID: {id}")));
}
