//! What counts as a lost record, and what does not.

use std::fmt;
use std::hint::black_box;

use ftrace_sdk::{fs, trace_printk, traced};

use crate::leaf;
use crate::support::{fresh, get, records, set, stat};

/// The sum of the `[LOST n EVENTS]` lines.
fn reported(text: &str) -> u64 {
    let lost =
        |line: &str| line.split_once("[LOST ")?.1.strip_suffix(" EVENTS]")?.parse::<u64>().ok();
    text.lines().filter_map(lost).sum()
}

#[traced]
fn getter() -> u32 {
    7
}

/// Runs its function when it is formatted, below more stack than a signal handler would take.
struct Shown(fn());

impl fmt::Debug for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let padding = black_box([0_u8; 8192]);
        self.0();
        black_box(&padding);
        f.write_str("shown")
    }
}

#[traced(args(n = getter(), value), ret)]
fn captures(value: Shown) -> Shown {
    value
}

#[test]
fn traced_code_that_a_capture_runs_is_not_recorded_and_is_no_loss() {
    for tracer in ["function", "function_graph"] {
        let _turn = fresh();
        set("current_tracer", tracer);
        set("function_profile_enabled", "1");
        for _ in 0..3 {
            captures(Shown(leaf));
            trace_printk!("{:?}", Shown(leaf));
        }
        assert_eq!(stat("", "dropped events"), 0);
        assert!(get("trace").contains("captures(n=7, value=shown)"));
        for file in ["trace", "trace_calls", "trace_stat/functions", "trace_pipe"] {
            let text = get(file).to_lowercase();
            assert!(!["lost", "getter", "leaf"].iter().any(|word| text.contains(word)), "{text}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn a_signal_handler_that_interrupts_a_capture_is_lost() {
    extern "C" fn handle(_: i32) {
        leaf();
    }
    let _turn = fresh();
    fs::mkdir("instances/a").unwrap();
    set("current_tracer", "function");
    set("instances/a/current_tracer", "function_graph");
    // SAFETY: the handler has the right signature, and only records.
    unsafe { libc::signal(libc::SIGUSR2, handle as *const () as libc::sighandler_t) };
    let interrupted = Shown(|| {
        leaf();
        // SAFETY: the signal has a handler.
        unsafe { libc::raise(libc::SIGUSR2) };
        leaf();
    });
    trace_printk!("{interrupted:?}");
    assert_eq!((stat("", "dropped events"), stat("instances/a/", "dropped events")), (1, 2));
}

#[test]
fn a_pipe_reports_the_drops_after_the_last_record_once() {
    let _turn = fresh();
    set("buffer_size_kb", "16");
    set("options/overwrite", "0");
    set("current_tracer", "function");
    (0..1_000_000).for_each(|_| leaf());
    let dropped = stat("", "dropped events");
    assert!(dropped > 0);
    assert_eq!(reported(&get("trace_pipe")), dropped);
    leaf();
    let later = get("trace_pipe");
    assert_eq!((reported(&later), later.lines().count()), (0, 1));
}

#[test]
fn the_raw_pipes_report_the_drops_after_the_last_record_once() {
    let _turn = fresh();
    set("buffer_size_kb", "16");
    set("options/overwrite", "0");
    set("current_tracer", "function");
    (0..50_000).for_each(|_| leaf());
    // A page's second word is its length, with a flag if a count of lost records follows its data.
    let lost = |page: &[u8]| {
        let word = |at: usize| u64::from_le_bytes(page[at..at + 8].try_into().unwrap());
        if word(8) >> 30 & 1 == 1 { word(16 + word(8) as usize % 4096) } else { 0 }
    };
    let drain = |cpu| {
        let pages = fs::read(&format!("per_cpu/cpu{cpu}/trace_pipe_raw")).unwrap();
        pages.chunks(4096).map(lost).sum::<u64>()
    };
    let reported = || (0..ftrace_ring::cpus()).map(drain).sum::<u64>();
    let dropped = stat("", "dropped events");
    assert!(dropped > 0);
    assert_eq!((reported(), reported()), (dropped, 0));
}

#[traced(args(level))]
fn descend(level: u32) {
    if level < 5000 {
        descend(level + 1);
    }
}

/// Makes 5000 nested calls, of which 904 are too deep to trace.
fn go_deep() {
    let thread = std::thread::Builder::new().stack_size(256 << 20).spawn(|| descend(1));
    thread.unwrap().join().unwrap();
}

#[test]
fn the_profile_says_how_many_calls_were_too_deep() {
    let _turn = fresh();
    set("function_profile_enabled", "1");
    go_deep();
    let profile = get("trace_stat/functions");
    let note = "# 904 calls were not counted, as they were nested more than 4096 deep\n";
    assert!(profile.contains(" 4096 ") && profile.ends_with(note), "{profile}");
}

#[test]
fn triggers_and_dynamic_events_at_an_entry_work_at_any_depth() {
    let _turn = fresh();
    set("dynamic_events", "f:entered descend level");
    set("set_event", "fprobes:entered");
    set("set_ftrace_filter", "descend:traceoff if level == 4500");
    go_deep();
    let events = records("trace");
    assert_eq!((events.len(), get("tracing_on").as_str()), (4499, "0\n"));
    assert!(events[4498].ends_with("level=4499"), "{}", events[4498]);
    assert_eq!(stat("", "dropped events"), 0);
}

#[test]
fn those_at_an_exit_count_the_calls_that_are_too_deep() {
    let _turn = fresh();
    fs::mkdir("instances/a").unwrap();
    set("dynamic_events", "f:left descend%return");
    set("instances/a/set_event", "fprobes:left");
    set("set_ftrace_filter", "descend:traceoff if panicked == true");
    go_deep();
    let counts = |instance| (stat(instance, "entries"), stat(instance, "dropped events"));
    assert_eq!((counts("instances/a/"), counts("")), ((4096, 904), (0, 904)));
}
