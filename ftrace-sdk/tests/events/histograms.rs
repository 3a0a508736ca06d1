use ftrace_sdk::fs;

use crate::support::{fresh, get, records, set};
use crate::{add, commit, own_tid, query, refusal, table};

const TRIGGER: &str = "events/db/query/trigger";
const HIST: &str = "events/db/query/hist";

fn rows(path: &str) -> Vec<String> {
    table(path).into_iter().filter(|line| line.starts_with('{')).collect()
}

#[test]
fn the_layout_is_the_kernels() {
    let _turn = fresh();
    set(TRIGGER, "hist:key=table:val=rows:sort=rows.descending:size=100 if rows != 0");
    add(TRIGGER, "hist:keys=rows.log2,rows.hex");
    for (table, rows) in [("users", 3), ("a\nb", 17), ("users", 3), ("users", 0)] {
        query(table, rows);
    }
    insta::assert_snapshot!(get(HIST), @r"
    # event histogram
    #
    # trigger info: hist:keys=table:vals=hitcount,rows:sort=rows.descending:size=128 if rows != 0 [active]
    #

    { table: a\nb                                               } hitcount:          1  rows:         17
    { table: users                                              } hitcount:          2  rows:          6

    Totals:
        Hits: 3
        Entries: 2
        Dropped: 0


    # event histogram
    #
    # trigger info: hist:keys=rows.log2,rows.hex:vals=hitcount:sort=hitcount:size=2048 [active]
    #

    { rows: ~ 2^0 , rows: 0 } hitcount:          1
    { rows: ~ 2^5 , rows: 11 } hitcount:          1
    { rows: ~ 2^2 , rows: 3 } hitcount:          2

    Totals:
        Hits: 4
        Entries: 3
        Dropped: 0
    ");
    assert_eq!(records("trace"), [""; 0]);
}

#[test]
fn negative_and_extreme_numbers_keep_their_order_and_sums() {
    let _turn = fresh();
    set(TRIGGER, "hist:keys=rows.buckets=10:vals=rows:sort=rows.buckets=10");
    add(TRIGGER, "hist:keys=rows.log2:sort=rows");
    [9, -1, i64::MIN, -10].into_iter().for_each(|rows| query("t", rows));
    assert_eq!(
        rows(HIST),
        [
            "{ rows: ~ -9223372036854775810--9223372036854775801 } hitcount: 1 rows: -9223372036854775808",
            "{ rows: ~ -10--1 } hitcount: 2 rows: -11",
            "{ rows: ~ 0-9 } hitcount: 1 rows: 9",
            "{ rows: ~ -2^63 } hitcount: 1",
            "{ rows: ~ -2^4 } hitcount: 1",
            "{ rows: ~ -2^0 } hitcount: 1",
            "{ rows: ~ 2^4 } hitcount: 1",
        ]
    );
}

#[test]
fn floats_and_bools_are_keys_and_values_too() {
    let _turn = fresh();
    set("events/db/commit/trigger", "hist:keys=synced,bytes.log2:vals=load,synced:sort=synced");
    [u64::MAX, 0, u64::MAX].into_iter().for_each(commit);
    assert_eq!(
        rows("events/db/commit/hist"),
        [
            "{ synced: false, bytes: ~ 2^0 } hitcount: 1 load: 0.25 synced: 0",
            "{ synced: true, bytes: ~ 2^64 } hitcount: 2 load: 0.5 synced: 2",
        ]
    );
}

#[test]
fn counts_are_exact_when_threads_contend() {
    let _turn = fresh();
    set(TRIGGER, "hist:keys=rows,table:vals=rows:size=128");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..128 * 100).for_each(|turn| query("t", turn % 128)));
        }
    });
    let row = |key| format!("{{ rows: {key}, table: t }} hitcount: 400 rows: {}", key * 400);
    assert_eq!(rows(HIST), (0..128).map(row).collect::<Vec<_>>());
    query("one too many", 0);
    assert_eq!(table(HIST)[128..], ["Hits: 51200", "Entries: 128", "Dropped: 1"]);
}

#[test]
fn pause_cont_and_clear_act_on_the_histogram_that_exists() {
    let _turn = fresh();
    set(TRIGGER, "hist:keys=rows if rows > 0");
    query("t", 1);
    set(TRIGGER, "hist:keys=rows:pause");
    query("t", 2);
    assert!(get(TRIGGER).ends_with(" if rows > 0 [paused]\n"));
    add(TRIGGER, "hist:keys=rows:cont");
    query("t", 3);
    assert_eq!(rows(HIST), ["{ rows: 1 } hitcount: 1", "{ rows: 3 } hitcount: 1"]);
    add(TRIGGER, "hist:keys=rows:clear");
    query("t", 4);
    assert_eq!(rows(HIST), ["{ rows: 4 } hitcount: 1"]);
    assert!(refusal(TRIGGER, "hist:keys=table:clear").starts_with("ENOENT"));
    assert!(refusal(TRIGGER, "!hist:keys=rows if rows > 1").starts_with("ENOENT"));
    add(TRIGGER, "!hist:keys=rows");
    assert_eq!(get(HIST), "");
}

#[test]
fn a_thread_is_shown_by_name() {
    let _turn = fresh();
    set(TRIGGER, "hist:keys=common_pid.execname,comm");
    query("t", 1);
    let (row, tid) = (rows(HIST).remove(0), own_tid());
    assert!(row.contains(&format!("{tid}], comm: ")), "{row}");
    assert!(!cfg!(target_os = "linux") || row.matches("histograms::a_t").count() == 2, "{row}");
}

#[test]
fn each_way_to_an_event_has_its_own_stack() {
    #[inline(never)]
    fn by_rare_way() {
        query("rare", 1);
        std::hint::black_box(1);
    }
    #[inline(never)]
    fn by_usual_way() {
        query("usual", 2);
        std::hint::black_box(2);
    }
    let _turn = fresh();
    set(TRIGGER, "hist:keys=stacktrace");
    for way in std::hint::black_box(&[by_usual_way, by_rare_way, by_usual_way][..]) {
        way();
    }
    let text = get(HIST);
    let entries: Vec<_> = text.split("{ stacktrace:\n").skip(1).collect();
    assert_eq!(entries.len(), 2, "{text}");
    assert!(
        entries[0].contains("by_rare_way") && entries[0].contains("\n} hitcount:          1\n")
    );
    assert!(entries[1].contains("by_usual_way") && !text.contains("ftrace_sdk"), "{text}");
}

#[test]
fn size_and_memory_are_limited() {
    let _turn = fresh();
    assert!(refusal(TRIGGER, "hist:keys=rows:size=131073").contains("from 1 to 131072"));
    assert!(refusal(TRIGGER, "hist:keys=table,table,table:size=131072").starts_with("ENOMEM"));
    fs::mkdir("instances/a").unwrap();
    set(TRIGGER, "hist:keys=table,rows,cpu:vals=rows:size=65536");
    let large = refusal(&format!("instances/a/{TRIGGER}"), "hist:keys=table,comm:size=131072");
    assert!(large.contains("the limit is 131072 KiB"), "{large}");
}

#[test]
fn a_bad_command_says_what_would_do() {
    let _turn = fresh();
    for (command, words) in [
        ("hist:keys=rows:name=x", "it takes keys=, vals="),
        ("hist:keys=rows:keys=table", "overrides an earlier part"),
        ("hist:keys=table.log2", "needs a number"),
        ("hist:keys=rows.buckets=0", "a width above 0"),
        ("hist:keys=rows.execname", "needs common_pid"),
        ("hist:keys=rows,rows,rows,rows", "at most 3"),
        ("hist:keys=rows:vals=rows.log2", "no modifier but .hex"),
        ("hist:keys=", "the fields are table, rows"),
        ("hist:keys=rows if", "a field's name is missing"),
    ] {
        let sentence = refusal(TRIGGER, command);
        assert!(sentence.contains(words), "{command}: {sentence}");
    }
}
