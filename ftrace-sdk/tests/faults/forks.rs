//! The child of a fork has one thread, and every lock that the others held.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use ftrace_sdk::{fs, traced};

use crate::support::{get, records, set, wait_until};
use crate::{alone, forked, setups};

#[traced]
fn in_child() {}

#[traced]
fn around(inside: impl FnOnce() -> i32) -> i32 {
    inside()
}

fn record_and_read_it_back() {
    set("reset", "1");
    set("current_tracer", "function");
    set("options/func_stack_trace", "1");
    in_child();
    let trace = get("trace");
    let own = format!("-{} ", std::process::id());
    assert!(trace.lines().any(|line| line.contains(&own) && line.contains("in_child")), "{trace}");
    assert!(trace.contains(" => faults::forks::record_and_read_it_back"), "{trace}");
    assert!(!fs::read("trace.dat").unwrap().is_empty());
}

#[test]
fn a_child_records_under_its_own_id_whatever_the_other_threads_were_doing() {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    alone(&[], || {
        let again_and_again = |mut work: Box<dyn FnMut() + Send>| {
            std::thread::spawn(move || {
                while !IS_OVER.load(SeqCst) {
                    work();
                    std::thread::yield_now();
                }
            })
        };
        let mut setups = setups::all().leak().iter().rev().cycle();
        let others = [
            again_and_again(Box::new(setups::visit)),
            again_and_again(Box::new(move || setups.next().unwrap().apply())),
            again_and_again(Box::new(|| drop(get("trace_pipe")))),
            again_and_again(Box::new(|| drop(fs::read("trace.dat").unwrap()))),
        ];
        for _ in 0..20 {
            assert_eq!(forked(record_and_read_it_back), 0);
        }
        IS_OVER.store(true, SeqCst);
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}

#[test]
fn a_child_names_a_stack_though_another_thread_was_loading_the_symbols() {
    alone(&[], || {
        set("current_tracer", "function");
        set("options/func_stack_trace", "1");
        in_child();
        let before = crate::allocator::live_bytes();
        let reader = std::thread::spawn(|| get("trace"));
        wait_until("symbols are being loaded", || {
            crate::allocator::live_bytes() > before + (512 << 10) || reader.is_finished()
        });
        assert_eq!(forked(record_and_read_it_back), 0);
        reader.join().unwrap();
    });
}

#[test]
fn a_child_stops_a_tracer_whose_thread_stayed_behind() {
    alone(&[], || {
        set("current_tracer", "hwlat");
        assert_eq!(forked(record_and_read_it_back), 0);
    });
}

#[test]
fn a_call_that_is_open_goes_on_in_the_child_and_the_parent_sees_none_of_that() {
    alone(&[], || {
        set("current_tracer", "function");
        let status = around(|| {
            forked(|| {
                in_child();
                assert_eq!(records("trace"), ["around <-?", "in_child <-around"]);
            })
        });
        assert_eq!((status, records("trace")), (0, vec!["around <-?".to_owned()]));
    });
}

#[test]
fn a_child_is_not_held_up_by_files_that_were_open() {
    alone(&[], || {
        fs::mkdir("instances/a").unwrap();
        set("current_tracer", "function");
        set("options/pause-on-trace", "1");
        let files = ["trace_pipe", "instances/a/trace_pipe", "trace"].map(fs::open);
        assert!(files.iter().all(Result::is_ok));
        let files = std::cell::Cell::new(Some(files));
        let status = forked(|| {
            fs::rmdir("instances/a").unwrap();
            in_child();
            assert_eq!(records("trace_pipe"), ["in_child <-?"]);
            // Closing what it inherited frees no pipe of its own.
            let _own = fs::open("trace_pipe").unwrap();
            drop(files.take());
            assert_eq!(fs::open("trace_pipe").unwrap_err().errno(), fs::Errno::EBUSY);
            assert!(get("trace").starts_with('#') && get("tracing_on") == "1\n");
        });
        assert_eq!((status, get("tracing_on").as_str()), (0, "0\n"));
        assert_eq!(fs::open("trace_pipe").unwrap_err().errno(), fs::Errno::EBUSY);
    });
}

fn threads_named(name: &str) -> usize {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let names = tasks.filter_map(|task| std::fs::read(task.ok()?.path().join("comm")).ok());
    names.filter(|comm| comm.trim_ascii_end() == name.as_bytes()).count()
}

#[test]
fn a_child_starts_the_threads_that_its_tracers_need_and_no_others() {
    fn threads() -> usize {
        std::fs::read_dir("/proc/self/task").unwrap().count()
    }
    alone(&[], || {
        set("buffer_size_kb", "8");
        fs::mkdir("instances/a").unwrap();
        set("instances/a/current_tracer", "hwlat");
        set("current_tracer", "irqsoff");
        let status = forked(|| {
            let alone = threads();
            get("tracing_on");
            assert_eq!(threads(), alone + 2);
            wait_until("both have their names", || {
                ["ftrace-worker", "ftrace-hwlat"].map(threads_named) == [1, 1]
            });
            // Only the worker can keep a case whose records are then taken from the ring.
            wait_until("the worker has kept a case", || {
                set("tracing_max_latency", "0");
                let section = ftrace_sdk::Critical::new(());
                in_child();
                drop(section);
                std::thread::sleep(std::time::Duration::from_millis(50));
                get("trace_pipe");
                get("trace").contains("in_child")
            });
        });
        assert_eq!(status, 0);

        set("reset", "1");
        let status = forked(|| {
            let alone = threads();
            set("current_tracer", "function");
            assert_eq!(threads(), alone);
        });
        assert_eq!(status, 0);
    });
}
