//! `always_on`, as a call and in `FTRACE`.

use ftrace_sdk::always_on;

use crate::support::{get, in_child, passes_in_child};
use crate::*;

fn settings() -> [String; 2] {
    ["kept/enable", "current_tracer"].map(|file| get(file).trim().to_owned())
}

#[test]
fn one_call_keeps_requests_and_a_second_changes_nothing() {
    passes_in_child(&[], || {
        always_on();
        ordinary_orders(3);
        always_on();
        assert_eq!(counts(""), [counted("order", 3, 0)]);
    });
}

#[test]
fn the_variable_does_the_same() {
    passes_in_child(&[("FTRACE", "Always_On kept/size_kb=4M set_root_function=stall")], || {
        assert_eq!(settings(), ["1", "function_graph"]);
        order(1, 1).unwrap();
        assert_eq!(counts(""), [counted("order", 1, 0), counted("stall", 1, 0)]);
    });
}

#[test]
fn the_variable_can_turn_the_call_off() {
    for variable in ["always_on=0", "always_on=False"] {
        passes_in_child(&[("FTRACE", variable)], || {
            always_on();
            assert_eq!(settings(), ["0", "nop"]);
        });
    }
}

#[test]
fn the_variables_own_tracer_has_the_last_word() {
    passes_in_child(&[("FTRACE", "always_on ftrace=function")], || {
        always_on();
        assert_eq!(settings(), ["1", "function"]);
    });
}

#[test]
fn a_refusal_is_printed_and_the_program_goes_on() {
    let output = in_child(&[("FTRACE", "trace_clock=counter")], always_on);
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success());
    assert!(
        printed.starts_with("ftrace: always_on() has failed: keeping requests needs"),
        "{printed}"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn the_child_of_a_fork_keeps_its_own_requests() {
    passes_in_child(&[], || {
        always_on();
        ordinary_orders(3);
        let status = ftrace_test_support::child::forked(|| {
            ordinary_orders(1);
            always_on();
            ordinary_orders(1);
            assert_eq!(counts(""), [counted("order", 2, 0)]);
        });
        assert_eq!((status, counts("")), (0, vec![counted("order", 3, 0)]));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_child_of_a_fork_keeps_its_requests_in_every_instance() {
    passes_in_child(&[], || {
        let instances = ["instances/a/", "instances/b/", "instances/c/"];
        for instance in instances {
            ftrace_sdk::fs::mkdir(instance).unwrap();
            crate::support::set(&format!("{instance}kept/enable"), "1");
            crate::support::set(&format!("{instance}current_tracer"), "function_graph");
        }
        for _ in 0..10 {
            let status = ftrace_test_support::child::forked(|| {
                ordinary_orders(1);
                assert_eq!(instances.map(counts), [0; 3].map(|_| [counted("order", 1, 0)]));
            });
            assert_eq!(status, 0);
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_program_stays_idle_and_its_next_request_is_kept() {
    /// How often the tracer's threads have gone to sleep.
    fn sleeps() -> u64 {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap();
        let statuses =
            tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("status")).ok());
        let sleeps = |status: String| {
            let count =
                status.split_once("\nvoluntary_ctxt_switches:")?.1.split_whitespace().next()?;
            count.parse::<u64>().ok()
        };
        statuses.filter(|status| status.starts_with("Name:\tftrace")).filter_map(sleeps).sum()
    }
    let falls_asleep = || {
        crate::support::wait_until("the background thread sleeps", || {
            let before = sleeps();
            std::thread::sleep(Duration::from_millis(500));
            before > 0 && sleeps() == before
        });
    };
    passes_in_child(&[], || {
        always_on();
        ordinary_orders(3);
        falls_asleep();
        let asleep = sleeps();
        order(0, 0).unwrap_err();
        crate::support::wait_until("it wakes", || sleeps() > asleep);
        falls_asleep();
        overwrite();
        assert_eq!(shape(&tree("failed")), ["order [failed]", "  step"]);
    });
}
