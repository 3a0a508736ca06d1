use ftrace_sdk::fs;

use crate::page_reader::{Dat, Record};
use crate::support;
use crate::workload::*;

/// The record's name and its own fields, by name, without those that vary.
fn summary(record: &Record) -> String {
    let own = record
        .fields
        .iter()
        .filter(|(name, _)| !name.starts_with("common_") && !name.ends_with("time"));
    let fields: String = own.map(|(name, value)| format!(" {name}={value}")).collect();
    format!("{}{fields}", record.name).replace("exports::workload::", "")
}

#[test]
fn every_kind_of_record_reads_back_by_its_format() {
    let _tracer = support::fresh();
    set("set_ftrace_filter", "request");
    start("function_graph");
    request(7, "/a");
    set("trace_marker", "two\nlines");
    fs::write("trace_marker_raw", b"\x01\x01\x01\x01abc").unwrap();
    let dat = Dat::read("trace.dat");
    let expected = [
        r#"funcgraph_entry arguments=id=7, path="/a" call=0 depth=0 func=request"#,
        "query_done cached=1 drift=-3 key=[00, ab] offset=-70000 ratio=0.25 rows=7 table=users",
        "print buf=served 7 ip=request",
        "funcgraph_exit depth=0 func=request outcome=2 overrun=0",
        r"print buf=two\nlines ip=tracing_mark_write",
        "raw_data buf=abc id=16843009",
    ];
    let records = dat.records();
    assert_eq!(records.iter().map(summary).collect::<Vec<_>>(), expected);
    let tid = format!("{} ", records[0].fields["common_pid"]);
    assert!(dat.threads.lines().any(|line| line.starts_with(&tid)));
}

#[test]
fn the_format_and_id_files_are_those_of_the_header() {
    let _tracer = support::fresh();
    let dat = Dat::read("trace.dat");
    for event in ["db/query_done", "ftrace/print"] {
        let read = |file| fs::read_to_string(&format!("events/{event}/{file}")).unwrap();
        assert_eq!(dat.formats[&read("id").trim().parse().unwrap()].text, read("format"));
    }
}

#[test]
fn a_wrapped_trace_has_every_record_and_counts_the_lost() {
    let _tracer = support::fresh();
    set("buffer_size_kb", "32");
    start("function_graph");
    forest(4, 100);
    let records = Dat::read("trace.dat").records();
    assert_eq!(records.len() as u64, entries());
    let lost: u64 = records.iter().map(|record| record.lost).sum();
    assert!(lost > 0 && lost == lost_records());
}

#[test]
fn text_too_long_for_a_page_is_cut_and_marked() {
    let _tracer = support::fresh();
    fs::write("trace_marker", [1; 1020]).unwrap();
    let records = Dat::read("trace.dat").records();
    assert!(
        records[0].fields["buf"].starts_with(r"\x01\x01")
            && records[0].fields["buf"].ends_with('…')
    );
}

#[test]
fn an_instance_exports_its_own_snapshot() {
    let _tracer = support::fresh();
    fs::mkdir("instances/a").unwrap();
    set("instances/a/current_tracer", "function");
    around(&leaf);
    set("instances/a/snapshot", "1");
    let records = Dat::read("instances/a/snapshot.dat").records();
    let expected = [
        "function arguments= ip=around parent_ip=?",
        "function arguments= ip=leaf parent_ip=around",
    ];
    assert_eq!(records.iter().map(summary).collect::<Vec<_>>(), expected);
    assert_eq!(Dat::read("instances/a/trace.dat").records(), []);
    assert_eq!(Dat::read("snapshot.dat").records(), []);
}
