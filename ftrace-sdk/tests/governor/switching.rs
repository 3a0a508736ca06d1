//! Muting, and all that ends it or must not.

use ftrace_sdk::fs;

use super::*;
use crate::support::passes_in_child;

#[test]
fn hot_callees_are_muted_until_the_program_is_idle_and_again_when_it_is_not() {
    let _turn = governed(LEAST);
    for _ in 0..2 {
        mute_both();
        await_silence("hot", request);
        assert_eq!(recorded("request", request), 1);
        idle();
        assert!(muted().is_empty() && recorded("hot", request) > 0);
    }
}

#[test]
fn the_rotation_shows_muted_functions_now_and_then() {
    let _turn = governed("3");
    mute_both();
    await_silence("hot", request);
    set("trace", "");
    work_until("it has a turn", request, || get("trace").contains("::hot();"));
}

#[test]
fn a_write_neither_undoes_muting_nor_makes_it_last() {
    let _turn = governed(LEAST);
    mute_both();
    await_silence("hot", request);
    set("set_ftrace_notrace", "also_hot");
    set("set_ftrace_notrace", "");
    assert!(is_muted("hot"));
    await_silence("hot", request);
    for (file, value, before) in
        [("overhead_budget", "0", LEAST), ("current_tracer", "nop", "function_graph")]
    {
        mute_both();
        set(file, value);
        assert_eq!(muted(), [""; 0]);
        set("overhead_budget", "0");
        set("current_tracer", "function_graph");
        assert_eq!(recorded("hot", request), 50);
        set("overhead_budget", LEAST);
        set(file, before);
    }
    mute_both();
    set("reset", "1");
    set("current_tracer", "function_graph");
    assert_eq!((recorded("hot", request), get("overhead_budget").as_str()), (50, "0\n"));
    assert!(!get("trace").contains("muted"));
}

#[test]
fn it_works_on_a_ring_that_laps_at_once_under_any_clock_and_tracer() {
    for (file, value) in [
        ("buffer_size_kb", "8"),
        ("trace_clock", "counter"),
        ("current_tracer", "function"),
        ("max_graph_depth", "9"),
    ] {
        let _turn = governed(LEAST);
        set(file, value);
        mute_both();
        assert!(get("trace").contains("functions muted"), "{file}");
    }
}

#[test]
fn it_works_while_a_pipe_consumes_and_the_pipe_says_so() {
    let _turn = governed(LEAST);
    let (mut pipe, mut has_note) = (fs::open("trace_pipe").unwrap(), false);
    work_until("the pipe says so", request, || {
        if let fs::Chunk::Data(bytes) = pipe.next_chunk() {
            has_note |= bytes.starts_with(b"# functions muted");
        }
        has_note
    });
}

#[test]
fn muting_stays_while_tracing_is_off() {
    let _turn = governed(LEAST);
    mute_both();
    set("tracing_on", "0");
    work_until("it notices", request, || get("muted_functions").contains("while tracing is off"));
    assert_eq!(muted(), ["also_hot", "hot"]);
    set("tracing_on", "1");
    await_silence("hot", request);
}

#[cfg(target_os = "linux")]
#[test]
fn the_child_of_a_fork_decides_anew() {
    passes_in_child(&[], || {
        let _turn = governed(LEAST);
        mute_both();
        let status = ftrace_test_support::child::forked(|| {
            assert!(muted().is_empty() && recorded("hot", request) > 0);
            mute_both();
        });
        assert_eq!(status, 0);
    });
}
