//! What each reading option does to records that are already in the buffer.

use std::time::Duration;

use ftrace_sdk::{Event, fs, trace_event, trace_printk};

use crate::support::{fresh, get, set};
use crate::{assert_shows, flush, on_thread, run, shows, write_out};

/// Each option, and lines that are in the trace with it and not without it.
#[track_caller]
fn assert_effects(effects: &[(&str, &str)]) {
    for (option, pattern) in effects {
        assert!(!shows(pattern), "{pattern} without {option} in\n{}", get("trace"));
        set("trace_options", option);
        assert_shows(pattern);
        set("trace_options", &option.strip_prefix("no").map_or(format!("no{option}"), Into::into));
    }
}

#[test]
fn the_function_tracers_options() {
    let _turn = fresh();
    set("current_tracer", "function");
    on_thread("worker", || {
        write_out(7, b"abc");
        trace_printk!("wrote {}", 3);
    });
    assert_shows(
        r" {10}worker-[\d ]{7} \[\d{3}\] \.{5} +\d+\.\d{6}: write_out\(id=7, len=3\) <-\?",
    );
    assert_shows(r".*: layouts::options::the_function_tracers_options: wrote 3");
    let tgid = format!(r".* \({:7}\) \[\d+\] .*: flush <-write_out", std::process::id());
    assert_effects(&[
        ("noprint-parent", ".*: flush"),
        ("sym-offset", r".*: flush <\S+main.rs:\d+> <-write_out <\S+main.rs:\d+>"),
        ("sym-addr", r".*: flush <\S+main.rs:\d+> <-.*"),
        ("nocontext-info", "flush <-write_out"),
        ("noirq-info", r".*\] +[\d.]+: flush <-write_out"),
        ("record-tgid", &tgid),
        ("printk-msg-only", "wrote 3"),
        ("nofuncgraph-args", r".*: write_out <-\?"),
        ("latency-format", r"  worker-[\d ]{11}\.{5}    0us.: write_out.*"),
        ("latency-format", "# function latency trace v1.1.5 on .*"),
    ]);
}

#[test]
fn the_graphs_options() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    on_thread("worker", || {
        run(|| {
            write_out(7, &[0; 505]);
            std::thread::sleep(Duration::from_millis(1));
        });
    });
    assert_shows(r" +\d+\) {15}\|    write_out\(id=7, len=505\) \{");
    assert_shows(r".* us +\|    \} /\* write_out = 512 \*/");
    assert_shows(r" +\d+\) [#*@$] [\d.]+ us +\|  \}.*");
    assert_effects(&[
        ("nofuncgraph-cpu", r" {14}\|  run\(\) \{"),
        ("nofuncgraph-overhead", r" +\d+\)   [\d.]+ us +\|  \}.*"),
        ("funcgraph-proc", r" +\d+\) +worker-\d+ +\| {15}\|  run\(\) \{"),
        ("nofuncgraph-duration", r" +\d+\) run\(\) \{"),
        ("funcgraph-abstime", r" *\d+\.\d{6} \| +\d+\) {15}\|  run\(\) \{"),
        ("nofuncgraph-args", r".*write_out\(\) \{"),
        ("nofuncgraph-retval", r".*\|    \}( /\* write_out \*/)?"),
        ("funcgraph-retval-hex", r".*write_out = 0x200 \*/"),
        ("funcgraph-overrun", r" \(Overruns: 0\)"),
        ("latency-format", r" +\d+\)  \.{5} \| {15}\|  run\(\) \{"),
        ("nocontext-info", r"run\(\) \{"),
    ]);
    // Only Linux keeps the thread on its CPU, and a move names the brace too.
    if cfg!(target_os = "linux") {
        assert_effects(&[("funcgraph-tail", r".*\} /\* run \*/")]);
    }
}

#[test]
fn the_latency_format_marks_the_delay_to_the_next_record() {
    let _turn = fresh();
    set("trace_options", "latency-format");
    set("trace_marker", "before");
    std::thread::sleep(Duration::from_millis(2));
    set("trace_marker", "after");
    assert_shows(r".*   0us[#*@$]: tracing_mark_write: before");
    assert_shows(r".* \d{4,}us : tracing_mark_write: after");
}

#[test]
fn a_stack_shows_offsets_and_addresses_on_request() {
    let _turn = fresh();
    set("set_ftrace_filter", "flush:stacktrace");
    flush();
    assert_shows(
        r".*: <stack trace>\n( => .*\n)* => .*a_stack_shows_offsets_and_addresses_on_request",
    );
    assert_effects(&[
        ("sym-offset", r" => \S+on_request\+0x[0-9a-f]+(/0x[0-9a-f]+)?"),
        ("sym-addr", r" => \S+on_request <[0-9a-f]{16}>"),
    ]);
}

#[derive(Event)]
#[event(system = "db")]
struct QueryDone<'a> {
    table: &'a str,
    rows: u64,
}

#[test]
fn a_record_is_one_line_whatever_its_text_and_its_threads_name() {
    let _turn = fresh();
    set("current_tracer", "function");
    set("set_event", "db:query_done");
    let names = [
        ("a b-1", "a b-1"),
        ("x [003]", r"x \[003\]"),
        ("größe", "größe"),
        ("#\n\x1b", r"#\\n\\x1b"),
        ("", r"<\.\.\.>"),
    ];
    for (name, shown) in names {
        set("trace", "");
        on_thread(name, || {
            trace_event!(QueryDone { table: "a\nb", rows: 2 });
            trace_printk!("{}\n", "c\r\nd");
            fs::write("trace_marker", b"e\n\xff\n").unwrap();
        });
        let context = format!(r" +{shown}-\d+ +\[\d+\] \.{{5}} +[\d.]+: ");
        assert_shows(&format!(
            r"{context}query_done: table=a\\nb rows=2\n{context}\S+: c\\r\\nd\n{context}\S+: e\\n\\xff"
        ));
        assert_eq!(get("trace").lines().filter(|line| !line.starts_with('#')).count(), 3);
    }
}
