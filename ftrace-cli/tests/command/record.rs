//! `record` and `stream` against a running program.

use std::process::Command;

use ftrace_sdk::fs;
use nix::sys::signal::Signal::{SIGCONT, SIGINT, SIGSTOP, SIGTERM};

use crate::program::{Program, handle, query, read, settings, stat, write};
use crate::run::{Running, wait_for};

const BURSTS: u64 = 20;
const BURST: u64 = 500;

/// Records several times what a ring of 64 KiB holds, at a pace that loses nothing.
fn record_bursts(program: &Program, output: &str) {
    let recording =
        program.spawn(&["record", "-e", "db", "-b", "64", "-o", output]).until("Ctrl-C");
    for burst in 0..BURSTS {
        wait_for("an empty buffer", || stat("entries") == 0);
        (burst * BURST..(burst + 1) * BURST).for_each(query);
    }
    let ended = recording.signal(SIGINT).succeeded();
    assert!(ended.stderr.contains(&format!("{} records, 0 lost", BURSTS * BURST)), "{ended:?}");
    assert_eq!(program.files(), [output]);
}

fn rows(text: &str) -> Vec<u64> {
    let mut rows: Vec<u64> =
        text.lines().filter_map(|line| line.split_once("rows=")?.1.trim().parse().ok()).collect();
    rows.sort_unstable();
    rows
}

/// Overruns the ring while the command cannot read, and tells how many records it reports lost.
fn record_with_losses(program: &Program, output: &str) -> u64 {
    let mut recording =
        program.spawn(&["record", "-e", "db", "-b", "8", "-o", output]).until("Ctrl-C");
    recording.send(SIGSTOP);
    let mut written = 0;
    while stat("overrun") == 0 {
        (0..1000).for_each(query);
        written += 1000;
    }
    recording.send(SIGCONT);
    let stderr = recording.signal(SIGINT).succeeded().stderr;
    let before = |word| stderr.split(word).next().unwrap().rsplit(' ').next().unwrap().parse();
    let (saved, lost): (u64, u64) = (before(" records").unwrap(), before(" lost").unwrap());
    assert!(lost > 0 && saved + lost == written, "{stderr}");
    lost
}

fn sum_before(word: &str, text: &str) -> u64 {
    let number =
        |line: &str| line.split_once(word)?.0.rsplit([' ', '[']).next()?.parse::<u64>().ok();
    text.lines().filter_map(number).sum()
}

#[test]
fn text_outlasts_the_ring() {
    let program = Program::start();
    record_bursts(&program, "trace.txt");
    assert!(rows(&program.text("trace.txt")).into_iter().eq(0..BURSTS * BURST));
}

#[test]
fn pages_outlast_the_ring() {
    let program = Program::start();
    record_bursts(&program, "trace.dat");
    let file = program.file("trace.dat");
    let table = file.windows(10).position(|bytes| bytes == b"flyrecord\0").unwrap() + 10;
    let number = |at: usize| u64::from_le_bytes(file[at..at + 8].try_into().unwrap()) as usize;
    let mut end = number(table);
    for cpu in 0..fs::list("per_cpu").unwrap().len() {
        assert_eq!((number(table + 16 * cpu), end % 4096), (end, 0));
        end += number(table + 16 * cpu + 8);
    }
    assert_eq!(end, file.len());
    let events = file.windows(9).filter(|bytes| bytes == b"big users").count();
    assert_eq!(events as u64, BURSTS * BURST);
}

#[test]
fn a_capture_outlasts_the_ring_and_is_finished() {
    let program = Program::start();
    record_bursts(&program, "a.ftrace");
    let report = program.run(&["report", "a.ftrace"]).succeeded();
    assert_eq!(report.stderr, "");
    assert!(rows(&report.stdout).into_iter().eq(0..BURSTS * BURST));

    let lost = record_with_losses(&program, "a.ftrace");
    assert_eq!(sum_before(" EVENTS]", &program.ok(&["report", "a.ftrace"])), lost);
}

#[test]
fn json_and_folded_stacks_are_recorded() {
    let program = Program::start();
    for output in ["a.json", "a.folded"] {
        let recording = program.spawn(&["record", "-g", "handle", "-o", output]).until("Ctrl-C");
        (0..3).for_each(handle);
        recording.signal(SIGINT).succeeded();
    }
    let json: serde_json::Value = serde_json::from_slice(&program.file("a.json")).unwrap();
    let events = json["traceEvents"].as_array().unwrap();
    assert_eq!(events.iter().filter(|event| event["name"] == "app::handle").count(), 3);
    assert!(program.text("a.folded").contains("app::handle;app::db::query "));
}

#[test]
fn a_recording_goes_on_after_a_pause_and_ends_if_the_clock_changes() {
    let program = Program::start();
    let recording = program.spawn(&["record", "-e", "db", "-o", "a.ftrace"]).until("Ctrl-C");
    for (rows, is_on) in [(1, "0"), (2, "1"), (3, "1")] {
        query(rows);
        wait_for("an empty buffer", || stat("entries") == 0);
        write("tracing_on", is_on);
    }
    write("trace_clock", "counter");
    recording.wait().failed(1, "its trace_clock was changed");
    assert_eq!(rows(&program.ok(&["report", "a.ftrace"])), [1, 3]);
}

#[test]
fn losses_are_counted() {
    let program = Program::start();
    let lost = record_with_losses(&program, "trace.txt");
    assert_eq!(sum_before(" EVENTS]", &program.text("trace.txt")), lost);
}

#[test]
#[ignore = "needs trace-cmd"]
fn trace_cmd_reads_a_recording() {
    let program = Program::start();
    let report = || {
        let mut command = Command::new("trace-cmd");
        Running::new(command.arg("report").current_dir(&program.dir)).wait().succeeded().stdout
    };
    record_bursts(&program, "trace.dat");
    assert!(rows(&report()).into_iter().eq(0..BURSTS * BURST));

    let lost = record_with_losses(&program, "trace.dat");
    assert_eq!(sum_before(" EVENTS DROPPED]", &report()), lost);

    let recording = program.spawn(&["record", "-g", "handle"]).until("Ctrl-C");
    let late = std::thread::Builder::new().name("latecomer".into());
    late.spawn(|| handle(1)).unwrap().join().unwrap();
    recording.signal(SIGINT).succeeded();
    let graph = report();
    assert!(["latecomer", "app::handle() {", "app::db::query"].iter().all(|p| graph.contains(p)));
}

#[test]
fn settings_are_put_back() {
    let program = Program::start();
    write("set_ftrace_filter", "query\nhandle:snapshot:3");
    write("current_tracer", "function");
    write("events/db/query_done/filter", "rows == 7");
    write("per_cpu/cpu0/buffer_size_kb", "128");
    write("tracing_on", "0");
    let before = settings();
    let flags = "record -g handle -l app::* -l query:traceoff:2 -l handle:snapshot -n query -P 1 \
        --max-graph-depth 3 -e db -f rows>1 -R stacktrace:5 -O nooverwrite -O funcgraph-proc \
        -C counter -b 64";
    let flags: Vec<_> = flags.split_whitespace().collect();
    for signal in [SIGINT, SIGTERM] {
        let recording = program.spawn(&flags).until("Ctrl-C");
        let unchanged: Vec<_> = settings().into_iter().filter(|s| before.contains(s)).collect();
        assert_eq!(unchanged, [""; 0]);
        recording.signal(signal).succeeded();
        assert_eq!(settings(), before);
    }
    program.ok(&[&flags[..], &["--duration", "0"]].concat());
    assert_eq!(settings(), before);
}

#[test]
fn functions_that_the_governor_could_mute_stay_so() {
    let program = Program::start();
    write("overhead_budget", "3");
    write("set_ftrace_filter", "app::* handle\nquery:snapshot:3");
    let before = read("set_ftrace_filter");
    assert!(before.starts_with("app::handle\n#### matched by a glob"), "{before}");
    program.ok(&["record", "-l", "query", "--duration", "0"]);
    assert_eq!(read("set_ftrace_filter"), before);
}

#[test]
fn an_instance_is_made_and_removed() {
    let program = Program::start();
    let recording = program.spawn(&["record", "-B", "side", "-e", "db", "-o", "a"]).until("Ctrl-C");
    query(5);
    recording.signal(SIGINT).succeeded();
    assert_eq!(rows(&program.text("a")), [5]);
    assert_eq!(stat("read events"), 0);
    assert!(fs::list("instances").unwrap().is_empty());
}

#[test]
fn what_was_drained_survives_the_program() {
    let mut program = Program::start();
    let recording = program.spawn(&["record", "-e", "db"]).until("Ctrl-C");
    query(5);
    wait_for("the record on disk", || program.has_spooled("big users"));
    program.go_away();
    recording.wait().failed(1, "the recording ended early");
    assert!(program.file("trace.dat").windows(9).any(|bytes| bytes == b"big users"));
}

#[test]
fn a_recording_that_cannot_start_leaves_the_old_file() {
    let program = Program::start();
    std::fs::write(program.dir.path().join("a"), "old").unwrap();
    let before = settings();
    program.run(&["record", "-o", "a", "-l", "hadnle"]).failed(1, "hadnle");
    let _reader = fs::open("trace_pipe").unwrap();
    program.run(&["record", "-o", "a", "-l", "query"]).failed(1, "trace_pipe");
    program.run(&["record", "-l", "query"]).failed(1, "trace_pipe.ftrace");
    assert_eq!(settings(), before);
    assert_eq!((program.text("a"), program.files().len()), ("old".to_owned(), 1));
}

#[test]
fn stream_prints_as_records_come() {
    let program = Program::start();
    write("trace_marker", "earlier");
    let watching = program.spawn(&["stream"]).until("earlier");
    write("trace_marker", "later");
    watching.until("later").signal(SIGINT).succeeded();
    assert_eq!(read("tracing_on"), "1\n");

    let before = settings();
    let streaming = program.spawn(&["stream", "-e", "db"]);
    wait_for("an event", || {
        query(5);
        streaming.stdout().contains("rows=5")
    });
    streaming.signal(SIGINT).succeeded();
    assert_eq!(settings(), before);
}
