//! Dumps on request and on panics.

use crate::support::{get, in_child, set};
use crate::{assert_dumped, newest, serve, stderr, step, work_until};

#[test]
fn dump_writes_the_trace_and_consumes_nothing() {
    let output = in_child(&[], || {
        work_until(ftrace_sdk::dump);
        assert!(get("trace").contains("step()"));
    });
    assert!(output.status.success());
    assert_dumped(&output, "on request");
}

#[test]
fn a_dump_reports_the_drops_after_the_last_record() {
    let output = in_child(&[], || {
        set("options/overwrite", "0");
        work_until(ftrace_sdk::dump);
    });
    assert!(stderr(&output).contains(" EVENTS]\n-----"), "{}", stderr(&output));
}

#[test]
fn the_dump_triggers_act_once_and_end_with_their_call() {
    let output = in_child(&[], || {
        set("current_tracer", "function");
        set("set_ftrace_filter", "step:dump newest:cpudump");
        serve(|| (0..2).for_each(|_| step()));
        (0..2).for_each(|_| newest(|| {}));
    });
    let text = stderr(&output);
    assert_eq!(text.matches("Dumping").count(), 2, "{text}");
    assert!(text.contains("process::step <-process::serve\n-----"), "{text}");
    assert!(text.contains("process::newest <-?\n-----"), "{text}");
}

#[test]
fn a_panic_is_dumped_and_then_the_earlier_hook_runs() {
    let output = in_child(&[], || {
        std::panic::set_hook(Box::new(|_| eprintln!("the earlier hook")));
        work_until(|| panic!());
    });
    assert_dumped(&output, "panic");
    assert!(stderr(&output).ends_with("the earlier hook\n"));
    assert_eq!(output.status.code(), Some(101));
}

#[test]
fn a_panic_is_dumped_though_the_earlier_hook_exits() {
    let output = in_child(&[], || {
        std::panic::set_hook(Box::new(|_| std::process::exit(7)));
        work_until(|| panic!());
    });
    assert_dumped(&output, "panic");
    assert_eq!(output.status.code(), Some(7));
}

#[test]
fn nothing_is_dumped_once_that_is_turned_off() {
    let output = in_child(&[], || {
        work_until(|| {
            set("ftrace_dump_on_oops", "0");
            panic!("all on its own");
        });
    });
    assert!(stderr(&output).contains("all on its own") && !stderr(&output).contains("Dumping"));
}

#[test]
fn a_storm_of_caught_panics_gets_a_few_short_dumps() {
    let output = in_child(&[], || {
        std::panic::set_hook(Box::new(|_| {}));
        set("current_tracer", "function");
        set("ftrace_dump_on_oops", "1");
        (0..3000).for_each(|_| step());
        for _ in 0..2000 {
            std::panic::catch_unwind(|| serve(|| panic!())).unwrap_err();
        }
    });
    let text = stderr(&output);
    assert!(output.status.success());
    let steps: Vec<_> =
        text.split("Dumping").skip(1).map(|dump| dump.matches("step <-").count()).collect();
    assert_eq!(steps[..3], [3000, 998, 997]);
    // One more is due for each minute that a busy machine takes over this.
    assert!(steps.len() < 10);
}
