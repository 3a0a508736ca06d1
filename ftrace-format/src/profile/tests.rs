use insta::assert_snapshot;
use serde_json::Value;

use crate::Format;
use crate::fixture::Script;
use crate::kept::Root;
use crate::record::End::Returned;
use crate::render::diff;

fn function(script: &Script, name: &str) -> Value {
    let profile: Value = serde_json::from_str(&script.render(Format::ProfileJson)).unwrap();
    profile["functions"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
}

#[test]
fn a_profile_tells_busy_from_waiting_and_counts_recursion_once() {
    let mut script = Script::new();
    script.begin("handle", 1).enter("walk").enter("walk").after(10).exit().exit().pend();
    script.after(1000).resume("handle", 1).finish(Returned, 1, [1017, 16], 2);
    assert_snapshot!(script.render(Format::Profile), @r"
    # tracer: function_graph
    #
    # functions: 2, most self time first
    # records: 8 over 1.01 ms
    #
    #            ---------- SUM OF ALL CALLS ---------   ---- WALL OF ONE CALL -----
    #    CALLS      WALL      BUSY SELF BUSY   WAITING       P50       P99       MAX  FUNCTION
             2   13.0 us   13.0 us   13.0 us         0   11.0 us   13.0 us   13.0 us  walk
             1   1.01 ms   16.0 us   3.00 us   1.00 ms   1.01 ms   1.01 ms   1.01 ms  handle
    ");
    let site = script.site("walk");
    script.header.roots.push(Root { site, by: None });
    assert_eq!(function(&script, "walk")["wall_ns"], 13_000);
}

#[test]
fn overwritten_callees_do_not_become_self_time() {
    let mut script = Script::new();
    script.enter("outer").enter("lost").after(500).exit().overwrite().leaf("seen").exit();
    let outer = function(&script, "outer");
    assert_eq!((&outer["self_ns"], &outer["wall_ns"]), (&0.into(), &505_000.into()));
    let text = script.render(Format::Profile);
    assert!(text.contains("lost: 3") && text.contains("add no self time or waiting: 1"), "{text}");
}

/// Requests that make so many queries, and call `last`.
fn service(requests: u64, queries: u64, last: &'static str) -> Script {
    let mut script = Script::new();
    // Sites are numbered differently in each program.
    script.site(last);
    for request in 0..requests {
        script.enter("handle").enter("parse").after(request % 5).exit();
        (0..queries).for_each(|_| _ = script.enter("query").after(20).exit());
        script.leaf(last).exit();
    }
    script
}

#[test]
fn a_diff_ranks_functions_by_their_change_for_one_request() {
    let (old, mut new) = (service(20, 2, "encode").trace(), service(52, 5, "compress"));
    let new = new.leaf("tick").trace();
    assert_snapshot!(diff::text(&old, &new).unwrap(), @r"
    # means for one outermost call, largest change first; ~ marks one that may be noise
    # old: records: 200 over 1.03 ms
    # new: records: 834 over 6.13 ms
    #
    # --------- SELF BUSY ---------  ---------- WAITING ----------  ---- CALLS ----
    #      OLD       NEW     CHANGE       OLD       NEW     CHANGE      OLD      NEW  FUNCTION

    handle   20 -> 52 calls   wall 51.0 us -> 116 us (+65.9 us)
       42.0 us    105 us   +63.0 us         0         0          0     2.00     5.00  query
       5.00 us   8.00 us   +3.00 us         0         0          0     1.00     1.00  handle
             0   1.00 us   +1.00 us         0         0          0     0.00     1.00  compress [new]
       1.00 us         0   -1.00 us         0         0          0     1.00     0.00  encode [vanished]
       3.00 us   2.94 us    ~-58 ns         0         0          0     1.00     1.00  parse

    tick [new]   1 calls   wall 1.00 us
    ");
    let json: Value = serde_json::from_str(&diff::json(&old, &new).unwrap()).unwrap();
    assert_eq!(json["roots"][0]["functions"][0]["calls"]["new"], 5.0);
    assert_eq!(json["roots"][1]["status"], "new");
}

#[test]
fn a_diff_says_when_there_is_too_little_to_compare() {
    let (few, many) = (service(3, 1, "encode").trace(), service(20, 9, "encode").trace());
    assert!(diff::text(&few, &many).unwrap().contains("too few calls"));
    assert!(!diff::json(&few, &many).unwrap().contains("\"clear\":true"));
    let empty = diff::text(&many, &Script::new().trace()).unwrap();
    assert!(empty.contains("nothing to compare: the new trace has no calls"), "{empty}");

    let endless = Script::new().enter("main").leaf("step").leaf("step").trace();
    assert!(diff::text(&endless, &endless).unwrap().contains("\nstep   2 -> 2 calls"));
}
