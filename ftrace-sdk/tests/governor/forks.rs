//! Forks while the governor is at work.

use ftrace_test_support::child::forked;

use super::spans::{linger, lookups, while_muting, with_quiet_log};
use super::*;

#[test]
fn a_child_can_reach_a_new_callsite_though_a_span_was_being_muted() {
    with_quiet_log(|| {
        while_muting(linger);
        assert_eq!(forked(|| tracing::info!("new")), 0);
    });
}

#[test]
fn a_layer_that_never_answers_holds_up_neither_a_fork_nor_the_worker_of_the_child() {
    with_quiet_log(|| {
        // A long plan gives the child's worker time to meet any job that is left from the parent.
        ftrace_sdk::__private::add_functions((0..20_000).map(|n| format!("many::f{n}")), &[]);
        set("kept/enable", "1");
        while_muting(|| {
            loop {
                std::thread::park()
            }
        });
        assert_eq!(forked(mute_both), 0);
    });
}

#[test]
fn a_child_that_only_reads_gets_its_muted_spans_back() {
    with_quiet_log(|| {
        while_muting(|| {});
        let status = forked(|| {
            // Too few calls to have the span muted again, and no write.
            support::wait_until("the span is recorded", || {
                let before = get("trace").matches("lookup(").count();
                lookups();
                get("trace").matches("lookup(").count() > before
            });
        });
        assert_eq!(status, 0);
    });
}
