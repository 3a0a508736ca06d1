//! The governor in a program that has no root. Its other tests are a binary of their own.

use super::outer;
use crate::support::{fresh, get, set, wait_until};

#[test]
fn an_outermost_call_is_spared_while_it_is_a_request() {
    let _turn = fresh();
    set("overhead_budget", "0.001");
    set("current_tracer", "function_graph");
    let work_until = |what: &str, is_done: fn(&str) -> bool| {
        wait_until(what, || {
            (0..20_000).for_each(|_| outer());
            is_done(&get("muted_functions"))
        });
    };
    work_until("all are muted", |text| text.contains("::outer") && text.contains("functions: 3"));
    set("kept/enable", "1");
    work_until("its callees are muted", |text| text.contains("roots") && text.contains("::leaf"));
    assert!(!get("muted_functions").contains("::outer"));
}
