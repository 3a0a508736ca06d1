//! Memory stays flat, however long the program goes on.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use ftrace_sdk::{fs, traced};
use ftrace_test_support::{cpus, is_emulated, needs, status_kib};

use crate::support::{get, set, stat};
use crate::{allocator, alone, setups};

fn resident_kib() -> isize {
    status_kib("RssAnon").cast_signed()
}

/// Runs `round` ten times. After the first two, memory must not grow.
#[track_caller]
pub fn assert_flat(mut round: impl FnMut()) {
    (0..2).for_each(|_| round());
    let before = (allocator::live_bytes() / 1024, resident_kib());
    (2..10).for_each(|_| round());
    let after = (allocator::live_bytes() / 1024, resident_kib());
    assert!(after.0 - before.0 < 16, "KiB of heap, and resident: {before:?}, then {after:?}");
    // An emulator's own memory is in the process's too.
    if !is_emulated() {
        assert!(after.1 - before.1 < 2048, "KiB of heap, and resident: {before:?}, then {after:?}");
    }
}

fn trace_into_a_small_buffer() {
    set("buffer_size_kb", "8");
    set("current_tracer", "function_graph");
}

#[traced(args(id))]
async fn task(id: u32) {
    let mut is_woken = false;
    std::future::poll_fn(|_| match std::mem::replace(&mut is_woken, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
    .await;
    std::hint::black_box(id);
}

fn poll(task: &mut Pin<Box<impl Future>>) -> bool {
    task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

#[test]
fn a_million_tasks_that_end_or_are_cancelled() {
    alone(&[], || {
        trace_into_a_small_buffer();
        // So that each call keeps its arguments on the heap.
        set("set_ftrace_filter", "task:traceoff if id > 1000 && cancelled");
        assert_flat(|| {
            for _ in 0..100 {
                let mut tasks: Vec<_> = (0..1000).map(|id| Box::pin(task(id))).collect();
                assert!(!tasks.iter_mut().any(poll));
                assert!(tasks.iter_mut().step_by(2).all(poll));
            }
        });
        assert_eq!(stat("", "entries") + stat("", "overrun"), 4_000_000);
        assert!(get("trace_calls").contains("still open: 0"));
    });
}

#[test]
fn ten_thousand_short_threads() {
    alone(&[], || {
        trace_into_a_small_buffer();
        assert_flat(|| {
            for _ in 0..50 {
                let threads = [(); 20].map(|()| std::thread::spawn(setups::visit));
                threads.into_iter().for_each(|thread| thread.join().unwrap());
            }
        });
        assert_eq!(stat("", "entries") + stat("", "overrun"), 5 * 10_000);
    });
}

#[test]
fn a_pipe_that_stalls_is_told_what_it_lost() {
    alone(&[], || {
        set("buffer_size_kb", "8");
        set("current_tracer", "function");
        let mut pipe = fs::open("trace_pipe").unwrap();
        setups::visit();
        let fs::Chunk::Data(mut read) = pipe.next_chunk() else { panic!("nothing was read") };
        assert_flat(|| (0..20_000).for_each(|_| setups::visit()));
        pipe.end_when_empty();
        while let fs::Chunk::Data(more) = pipe.next_chunk() {
            read.extend(more);
        }
        let stands_for = |line: &str| match line.split_once("[LOST ") {
            Some((_, lost)) => lost.strip_suffix(" EVENTS]").unwrap().parse().unwrap(),
            None => 1,
        };
        let records: u64 = str::from_utf8(&read).unwrap().lines().map(stands_for).sum();
        assert_eq!(records, 3 * setups::visits());
    });
}

#[needs(no_emulator)]
#[test]
fn reset_gives_back_what_buffers_and_readers_took() {
    #[traced]
    fn work() {}

    alone(&[], || {
        // The index of the symbol table stays, and its size depends on this test program's.
        set("set_ftrace_filter", "work:stacktrace:1");
        work();
        assert!(get("trace").contains(" => "));
        set("reset", "1");
        let before = resident_kib();
        cpus::pin_to_first();
        set("buffer_size_kb", "4M");
        set("current_tracer", "function_graph");
        set("set_ftrace_filter", "work:stacktrace:1");
        (0..100_000).for_each(|_| work());
        // The threads live on, as the endpoint's do, and the allocator keeps memory for each.
        let (turn, step) = (std::sync::Mutex::new(()), std::sync::Barrier::new(5));
        let after = std::thread::scope(|scope| {
            for path in ["trace", "trace.json", "trace", "trace_calls"] {
                let (turn, step) = (&turn, &step);
                scope.spawn(move || {
                    let turn = turn.lock();
                    (0..3).for_each(|_| drop(fs::open(path).unwrap().next_chunk()));
                    drop(turn);
                    (step.wait(), step.wait())
                });
            }
            step.wait();
            set("reset", "1");
            let after = resident_kib();
            step.wait();
            after
        });
        assert!(after - before < 4096, "{before} KiB, then {after}");
    });
}
