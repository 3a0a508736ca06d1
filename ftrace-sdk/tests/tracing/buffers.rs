//! Pipes, losses, clocks and the options that bear on recording.

use ftrace_sdk::fs::{self, Chunk, Errno};
use ftrace_sdk::trace_printk;

use crate::support::{fresh, get, passes_in_child, records, set, stat, wait_until};
use crate::{OUTER, graph, leaf, outer};

#[test]
fn every_record_is_read_or_counted_as_lost() {
    for overwrite in ["1", "0"] {
        let _turn = fresh();
        set("buffer_size_kb", "16");
        set("options/overwrite", overwrite);
        set("current_tracer", "function");
        (0..1_000_000).for_each(|_| leaf());
        let (overrun, dropped) = (stat("", "overrun"), stat("", "dropped events"));
        assert_eq!((overrun > 0, dropped > 0), (overwrite == "1", overwrite == "0"));
        let read = records("trace_pipe").len() as u64;
        assert_eq!((read + overrun + dropped, stat("", "read events")), (1_000_000, read));
    }
}

#[test]
fn a_pipe_says_how_many_records_were_overwritten() {
    let _turn = fresh();
    set("buffer_size_kb", "16");
    set("current_tracer", "function");
    (0..1_000_000).for_each(|_| leaf());
    let overrun = stat("", "overrun");
    let lost =
        |line: &str| line.split_once("[LOST ")?.1.strip_suffix(" EVENTS]")?.parse::<u64>().ok();
    assert_eq!(get("trace_pipe").lines().filter_map(lost).sum::<u64>(), overrun);
}

#[test]
fn a_pipe_has_one_reader_and_outlives_changes() {
    let _turn = fresh();
    let mut pipe = fs::open("trace_pipe").unwrap();
    for other in ["trace_pipe", "per_cpu/cpu0/trace_pipe"] {
        assert_eq!(fs::open(other).unwrap_err().errno(), Errno::EBUSY);
    }
    assert_eq!(pipe.next_chunk(), Chunk::Pending);
    for (file, value) in [
        ("tracing_on", "0"),
        ("reset", "1"),
        ("buffer_size_kb", "64"),
        ("current_tracer", "function"),
    ] {
        set(file, value);
    }
    leaf();
    let Chunk::Data(line) = pipe.next_chunk() else { panic!("the pipe is empty") };
    assert!(line.ends_with(b"leaf <-?\n"));
    drop(pipe);
    assert_eq!(get("trace_pipe"), "");
}

#[test]
fn graphs_are_the_same_by_every_clock() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    for clock in get("trace_clock").split_whitespace() {
        set("trace_clock", clock.trim_matches(['[', ']']));
        outer();
        assert_eq!(graph("trace"), OUTER, "{clock}");
        assert_eq!(graph("trace_pipe"), OUTER, "{clock}");
    }
}

#[test]
fn the_default_clock_keeps_step_with_the_monotonic_one() {
    // In a new process, so that the allowance for drift stays small.
    passes_in_child(&[], check_against_the_monotonic_clock);
}

fn check_against_the_monotonic_clock() {
    let now = |clock| {
        set("trace_clock", clock);
        get("per_cpu/cpu0/stats")
            .lines()
            .find_map(|line| line.strip_prefix("now ts:")?.trim().parse::<f64>().ok())
            .unwrap()
    };
    wait_until("a wrong rate would show", || now("uptime") > 0.2);
    // Each pair of readings bounds the difference between the clocks, however slow the machine is.
    let (mut least, mut most) = (f64::MIN, f64::MAX);
    for _ in 0..20 {
        let (before, local, after) = (now("mono"), now("local"), now("mono"));
        (least, most) = (least.max(local - after), most.min(local - before));
    }
    // The clocks agree at the start, and NTP changes a clock's rate by up to 500 parts in a million.
    let allowed = 20e-6 + 500e-6 * now("uptime");
    assert!(least < allowed && -allowed < most, "between {least} and {most}, not {allowed}");
}

#[test]
fn timestamp_mode_is_delta_by_every_clock_and_cannot_be_written() {
    let _turn = fresh();
    fs::mkdir("instances/a").unwrap();
    for instance in ["", "instances/a/"] {
        let file = format!("{instance}timestamp_mode");
        for clock in get("trace_clock").split_whitespace() {
            set(&format!("{instance}trace_clock"), clock.trim_matches(['[', ']']));
            assert_eq!(get(&file), "[delta]\n");
        }
        assert_eq!(fs::write(&file, "absolute").unwrap_err().errno(), Errno::EACCES);
    }
}

#[test]
fn the_folded_snapshot_has_the_stacks_from_before_it_was_taken() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    outer();
    let before = get("trace.folded");
    set("snapshot", "1");
    crate::around(leaf);
    let stacks = |file| -> Vec<String> {
        let text = get(file).replace("tracing::", "");
        text.lines().map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect()
    };
    assert_eq!(get("snapshot.folded"), before);
    assert_eq!(
        stacks("snapshot.folded"),
        ["outer", "outer;leaf", "outer;middle", "outer;middle;leaf"]
    );
    assert_eq!(stacks("trace.folded"), ["around", "around;leaf"]);
    set("snapshot", "2");
    assert_eq!(get("snapshot.folded"), "");
}

#[test]
fn pause_on_trace_lasts_until_the_last_reader_closes() {
    let _turn = fresh();
    set("options/pause-on-trace", "1");
    let (first, second) = (fs::open("trace").unwrap(), fs::open("trace").unwrap());
    drop(first);
    assert_eq!(fs::write("trace_marker", "x").unwrap_err().errno(), Errno::EBADF);
    drop(second);
    set("trace_marker", "x");
}

#[test]
fn a_stop_during_a_pause_outlasts_it() {
    let _turn = fresh();
    set("options/pause-on-trace", "1");
    for stop in [ftrace_sdk::tracing_off, || set("tracing_on", "0")] {
        set("tracing_on", "1");
        let reader = fs::open("trace").unwrap();
        stop();
        drop(reader);
        assert_eq!(get("tracing_on"), "0\n");
    }
}

#[test]
fn options_turn_messages_off_and_add_their_stacks() {
    let _turn = fresh();
    set("trace_options", "notrace_printk");
    trace_printk!("unheard");
    set("trace_options", "trace_printk stacktrace printk-msg-only");
    trace_printk!("heard");
    let trace = get("trace");
    assert!(
        !trace.contains("unheard")
            && trace.contains("\nheard\n")
            && trace.contains("<stack trace>"),
        "{trace}"
    );
}

#[test]
fn a_long_marker_is_split_between_characters_and_loses_nothing() {
    let _turn = fresh();
    let text = "é€".repeat(3000);
    set("trace_marker", &text);
    assert_eq!(records("trace").concat().replace("tracing_mark_write: ", ""), text);
}

#[test]
fn a_size_past_the_memory_limit_is_refused() {
    let _turn = fresh();
    let before = get("buffer_size_kb");
    let refusal = fs::write("buffer_size_kb", "100000G").unwrap_err();
    assert_eq!((refusal.errno(), get("buffer_size_kb")), (Errno::ENOMEM, before));
    assert!(refusal.to_string().contains("the limit is"));
}

#[test]
#[cfg(target_os = "linux")]
fn the_names_of_ended_threads_are_kept_up_to_the_chosen_number() {
    let _turn = fresh();
    set("current_tracer", "function");
    for _ in 0..5 {
        std::thread::Builder::new().name("has ended".into()).spawn(leaf).unwrap().join().unwrap();
    }
    let ended = || -> Vec<String> {
        get("saved_cmdlines")
            .lines()
            .filter_map(|line| line.strip_suffix(" has ended"))
            .map(Into::into)
            .collect()
    };
    assert_eq!(ended().len(), 5);
    assert!(get("saved_tgids").contains(&format!("{} {}\n", ended()[0], std::process::id())));
    set("saved_cmdlines_size", "2");
    assert!(ended().len() <= 2);
    assert_eq!(get("saved_cmdlines_size"), "2\n");
    assert_eq!(fs::write("saved_cmdlines_size", "0").unwrap_err().errno(), Errno::EINVAL);
}
