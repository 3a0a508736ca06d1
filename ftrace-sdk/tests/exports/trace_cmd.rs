//! `trace-cmd report` as the judge of `trace.dat`.

use std::collections::BTreeMap;
use std::process::Command;

use ftrace_sdk::{Event, fs, trace_event};
use regex::Regex;

use crate::page_reader::PAGE;
use crate::workload::*;
use crate::{raw, support};

fn report(dat: &[u8], flags: &[&str]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, dat).unwrap();
    let output = Command::new("trace-cmd")
        .arg("report")
        .args(flags)
        .arg("-i")
        .arg(file.path())
        .output()
        .unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn report_trace(flags: &[&str]) -> String {
    report(&fs::read("trace.dat").unwrap(), flags)
}

fn assert_has(report: &str, pattern: &str) {
    assert!(
        Regex::new(&format!("(?m){pattern}")).unwrap().is_match(report),
        "no {pattern} in\n{report}"
    );
}

#[test]
#[ignore = "needs trace-cmd"]
fn it_prints_the_same_calls_and_durations() {
    let _tracer = support::fresh();
    start("function_graph");
    forest(6, 40);
    let line =
        Regex::new(r"-(\d+) +\[.*funcgraph_\w+: +\D*?(?:(\d+)\.(\d*) +us)? *\| +([\w:]*)").unwrap();
    let (mut open, mut calls) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for found in line.captures_iter(&report_trace(&[])) {
        let (open, name) = (open.entry(found[1].to_owned()).or_default(), found[4].to_owned());
        match found.get(2).map(|micros| nanos(micros.as_str(), &found[3])) {
            None => open.push(name),
            Some(nanos) if name.is_empty() => calls.push((open.pop().unwrap(), nanos)),
            Some(nanos) => calls.push((name, nanos)),
        }
    }
    calls.sort();
    let ours = durations_in_trace();
    assert!(calls.len() == ours.len() && calls.len() > 1000, "{} and {}", calls.len(), ours.len());
    for (theirs, ours) in calls.iter().zip(&ours) {
        assert!(theirs.0 == ours.0 && is_shown_as(theirs.1, ours.1), "{theirs:?}, {ours:?}");
    }
}

#[test]
#[ignore = "needs trace-cmd"]
fn it_prints_the_same_threads_cpus_times_functions_and_parents() {
    let _tracer = support::fresh();
    set("current_tracer", "function");
    forest(7, 10);
    // So long a silence needs a time of more than 27 bits.
    around(&|| {
        std::thread::sleep(std::time::Duration::from_millis(150));
        leaf();
    });
    let calls = |text: &str, pattern| {
        let line = Regex::new(pattern).unwrap();
        let found = line.captures_iter(text).map(|found| found.extract::<5>().1.join(" "));
        let mut calls: Vec<_> = found.collect();
        calls.sort();
        calls
    };
    let ours = calls(
        &fs::read_to_string("trace").unwrap(),
        r"(?m)^ *(.+-\d+) +\[(\d+)\] \S+ +(\d+\.\d{6}): ([\w:]+).* <-(\S+)$",
    );
    let theirs = calls(
        &report_trace(&["-O", "parent"]),
        r"(?m)^ *(.+-\d+) +\[(\d+)\] +(\d+\.\d{6}): function: +(\S+) <-- (\S+)$",
    );
    assert!(ours.len() > 100);
    assert_eq!(theirs, ours);
}

#[test]
#[ignore = "needs trace-cmd"]
fn it_prints_and_filters_events_and_prints_markers_and_values() {
    let _tracer = support::fresh();
    start("function_graph");
    request(7, "/a");
    request(u64::MAX, "/b");
    set("trace_marker", AWKWARD);
    fs::write("trace_marker_raw", [1, 1, 1, 1, 0xfe]).unwrap();
    let report = report_trace(&[]);
    assert_has(
        &report,
        "query_done: +table=users rows=7 drift=-3 offset=-70000 cached=true ratio=0.25 key=00 ab$",
    );
    assert_has(&report, "print: +exports::workload::request: served 7$");
    assert_has(&report, &regex::escape(r#"tracing_mark_write: a "b" \ %s\n\x1bé"#));
    assert_has(&report, "raw_data: +# 1010101 fe 00 00 00$");

    let filtered = report_trace(&["-F", "query_done: rows > 7 && table == \"users\""]);
    assert_eq!(filtered.matches("query_done").count(), 1, "{filtered}");
    assert_has(&filtered, "rows=18446744073709551615 ");
    assert_has(&report_trace(&["-N"]), r#"request depth=0 arguments=id=7, path="/a""#);
    assert_eq!(report_trace(&["--check-events"]), "");
}

#[test]
#[ignore = "needs trace-cmd"]
fn it_prints_events_with_no_fields_odd_names_or_values_of_any_kind() {
    #[derive(Event)]
    #[event(system = "odd")]
    struct Tick;

    #[derive(Event)]
    #[event(system = "odd")]
    struct Names<'a> {
        größe: i16,
        grüße: &'a str,
        r#type: f32,
        none: &'a [u8],
    }

    let _tracer = support::fresh();
    set("dynamic_events", "f:odd/probe request id path");
    set("events/odd/enable", "1");
    trace_event!(Tick);
    trace_event!(Names { größe: -2, grüße: "", r#type: 0.1, none: &[] });
    request(7, "/a");
    let report = report_trace(&[]);
    assert_has(&report, "tick: *$");
    assert_has(&report, "names: +gr__e=-2 gr__e_= type=0.1 none=$");
    assert_has(&report, "probe: .*id=7 path=/a$");
}

#[test]
#[ignore = "needs trace-cmd"]
fn it_counts_the_same_losses() {
    let _tracer = support::fresh();
    set("buffer_size_kb", "16");
    start("function_graph");
    forest(8, 60);
    let (report, loss) = (report_trace(&[]), Regex::new(r"\[(\d+) EVENTS DROPPED\]").unwrap());
    let lost: u64 = loss.captures_iter(&report).map(|found| found[1].parse::<u64>().unwrap()).sum();
    assert!(lost > 0 && lost == lost_records());
}

#[test]
#[ignore = "needs trace-cmd"]
fn it_reads_stacks_from_raw_pages_behind_a_later_header() {
    let _tracer = support::fresh();
    set("set_ftrace_filter", "leaf");
    start("function");
    set("options/func_stack_trace", "1");
    around(&leaf);
    let ours = fs::read_to_string("trace").unwrap();

    let dat = raw::drained("trace_pipe_raw");
    let mut file =
        [&dat.header[..], &(dat.cpus.len() as u32).to_le_bytes(), b"flyrecord\0"].concat();
    let start = (file.len() + 16 * dat.cpus.len()).next_multiple_of(PAGE);
    let mut offset = start;
    for pages in &dat.cpus {
        file.extend([offset, pages.len()].into_iter().flat_map(|n| (n as u64).to_le_bytes()));
        offset += pages.len();
    }
    file.resize(start, 0);
    file.extend(dat.cpus.concat());

    let caller = Regex::new(r"(?m)^ ?=> (\S+)").unwrap();
    let callers = |text: &str| {
        caller.captures_iter(text).map(|found| found[1].to_owned()).collect::<Vec<_>>()
    };
    assert!(callers(&ours).contains(&"exports::workload::around".to_owned()), "{ours}");
    assert_eq!(callers(&report(&file, &[])), callers(&ours));
}
