use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::clock::Clock;
use crate::open_calls::{Running, Waiting};
use crate::record::End::{self, Cancelled, Returned};
use crate::render::fixture::{Script, TIDS, site, view};
use crate::tracer::{FUNCTION_GRAPH, NOP};
use crate::value::Value::Unsigned;

fn text(script: &Script, present: Option<&Present>) -> String {
    report(&view(&FUNCTION_GRAPH), script.records(), present).unwrap()
}

/// A snapshot's trees, without the header.
fn trees(script: &Script) -> String {
    text(script, None).split_once("\n\n").unwrap().1.to_owned()
}

fn present(script: &Script) -> Present {
    let (waiting, running) = (Vec::new(), Vec::new());
    Present {
        copied: script.now,
        now: script.now,
        is_recording: true,
        waiting,
        unlisted: 0,
        running,
    }
}

#[test]
fn polls_on_two_threads_make_one_tree_with_its_wait() {
    let mut script = Script::new();
    script.mark("outside").begin("handle", 1).with(&[Unsigned(7)]).leaf("parse");
    script.begin("query", 2).mark("sent").pend().pend();
    script
        .begin("handle", 3)
        .with(&[Unsigned(8)])
        .enter("parse")
        .end(End::Panicked)
        .end(End::Panicked);
    script.after(20_000).resume("handle", 1).resume("query", 2).pend().pend();
    script.after(30_000).on(1, 2).resume("handle", 1).resume("query", 2);
    script.finish(Returned, 2, [50_013, 4], 3).leaf("encode").leaf("encode").leaf("encode");
    script.finish(Returned, 1, [50_023, 18], 3).with(&[Unsigned(200)]);
    assert_snapshot!(text(&script, None), @r"
    # tracer: function_graph
    #
    # outermost calls: 2, slowest first; still open: 0
    # records: 26 over 50.0 ms
    # events and messages outside any call, not shown: 1
    #
    #     AT      WALL      BUSY  POLLS  |  CALL

    # at 5.000001 on <...>-4190001
           0   50.0 ms   18.0 us      3  |  handle(id=7) = 200
     1.00 us   1.00 us   1.00 us         |    parse()
     3.00 us   50.0 ms   4.00 us      3  |    query()
     4.00 us                             |      /* sent */
     5.00 us   50.0 ms                   |      ~ waiting
     50.0 ms   3.00 us   3.00 us         |    encode() x3, longest 1.00 us

    # at 5.000008 on <...>-4190001
           0   3.00 us   3.00 us      1  |  handle(id=8) [panicked]
     1.00 us   1.00 us   1.00 us         |    parse() [panicked]
    ");
}

#[test]
fn spawned_work_is_inside_the_call_that_spawned_it() {
    let mut script = Script::new();
    script.enter("handle").spawn(5).spawn(6).exit().after(300);
    script.on(1, 2).begin("spawned", 5).leaf("flush").exit().enter("other").after(100).exit();
    assert_snapshot!(trees(&script), @r"
    # at 5.000000 on <...>-4190001
           0   3.00 us   3.00 us         |  handle()
     1.00 us    306 us   3.00 us      1  |    spawned()
     1.00 us    303 us                   |      ~ waiting
      305 us   1.00 us   1.00 us         |      flush()
     2.00 us   >407 us                   |    spawned() [open]
     2.00 us   >407 us                   |      ~ still waiting

    # at 5.000308 on <...>-4190002
           0    101 us    101 us         |  other()
    ");
}

#[test]
fn a_tree_whose_start_was_overwritten_says_so() {
    let mut script = Script::new();
    script.begin("handle", 1).begin("query", 2).pend().pend();
    (0..4000).for_each(|_| _ = script.leaf("noise"));
    script.resume("handle", 1).resume("query", 2).overwrite().leaf("inner").pend().pend();
    (0..1000).for_each(|_| _ = script.mark("noise"));
    script.resume("handle", 1).resume("query", 2).finish(Returned, 2, [9_011, 5], 3);
    script.finish(Returned, 1, [9_013, 11], 3);
    assert_snapshot!(trees(&script), @r"
    # at 5.000000 on <...>-4190001
    # its start was overwritten; a buffer_size_kb of 512 would have held it
           0   9.01 ms   11.0 us      3  |  handle()
     1.00 us   9.01 ms   5.00 us      3  |    query()

    # before 5.008004 on <...>-4190001
    # one poll, whose missing entry would have told of which call
           0  >5.00 us  >5.00 us      1  |  handle() [pending]
     1.00 us  >3.00 us  >3.00 us      1  |    query() [pending]
     2.00 us   1.00 us   1.00 us         |      inner()
    ");
}

#[test]
fn a_call_whose_end_may_be_lost_is_not_taken_for_a_hang() {
    let mut script = Script::new();
    script.begin("ended", 1).pend().on(1, 2).resume("ended", 1).finish(Returned, 1, [3, 2], 2);
    script.overwrite().begin("hung", 2).begin("lock", 3).pend().pend().after(500).enter("busy");
    assert_snapshot!(trees(&script), @r"
    # at 5.000004 on <...>-4190002
           0   >504 us  >3.00 us      1  |  hung() [open]
     1.00 us   >503 us  >1.00 us      1  |    lock() [open]
     2.00 us   >502 us                   |      ~ still waiting

    # at 5.000000 on <...>-4190001
    # parts were overwritten; a buffer_size_kb of 8 would have held it
           0  >1.00 us  >1.00 us      1  |  ended() [end not recorded]

    # at 5.000508 on <...>-4190002
           0     >0 ns                   |  busy() [open]
    ");
}

#[test]
fn the_live_program_tells_of_open_calls_that_have_no_records() {
    let mut script = Script::new();
    let start = script.now;
    script.begin("hung", 1).pend().on(0, 2).enter("stuck").after(1000).overwrite().leaf("inner");
    script.begin("ended_unrecorded", 2).pend().begin("recent", 3).pend().after(1000);
    let mut present = present(&script);
    for (call, name) in [(1, "hung"), (3, "recent")] {
        present.waiting.push(Waiting { call, site: site(name), tid: TIDS + 1, start });
    }
    present.running.push(Running {
        site: site("stuck"),
        tid: TIDS + 2,
        depth: 0,
        start: start + 2000,
    });
    assert_snapshot!(text(&script, Some(&present)), @r"
    # tracer: function_graph
    #
    # outermost calls: 2, slowest first; still open: 2
    # records: 6 over 5.00 us; lost: 3, but none in the last 5.00 us
    #
    #     AT      WALL      BUSY  POLLS  |  CALL

    # at 5.000000 on <...>-4190001
    # its start was overwritten; a buffer_size_kb of 8 would have held it
           0  >2.00 ms                   |  hung() [open]

    # at 5.000002 on <...>-4190002
    # its start was overwritten; a buffer_size_kb of 8 would have held it
           0  >2.00 ms  >2.00 ms         |  stuck() [open]
     1.00 ms   1.00 us   1.00 us         |    inner()
     1.00 ms  >1.00 us  >1.00 us      1  |    ended_unrecorded() [end not recorded]
     1.00 ms  >1.00 ms  >1.00 us      1  |    recent() [open]
     1.00 ms  >1.00 ms                   |      ~ still waiting
    ");
}

#[test]
fn exits_alone_nest_by_depth_and_time() {
    let mut script = Script::new();
    script.enter("short").unrecorded().enter("stray").unrecorded().exit().exit().unrecorded();
    script.enter("outer").unrecorded().mark("before").enter("inner").unrecorded().mark("inside");
    script.after(50).exit().exit();
    assert_snapshot!(text(&script, None), @r"
    # tracer: function_graph
    #
    # outermost calls: 2, slowest first; still open: 0
    # records: 5 over 57.0 us
    # only exits were recorded, as under tracing_thresh: short calls, arguments and waits are missing
    #
    #     AT      WALL      BUSY  POLLS  |  CALL

    # at 5.000004 on <...>-4190001
           0   55.0 us   55.0 us         |  outer()
     1.00 us                             |    /* before */
     2.00 us   52.0 us   52.0 us         |    inner()
     3.00 us                             |      /* inside */

    # at 5.000001 on <...>-4190001
           0   1.00 us   1.00 us         |  stray()
    ");
}

#[test]
fn short_runs_keep_their_values_and_long_ones_name_the_slowest() {
    let mut script = Script::new();
    script.enter("handle");
    for (name, count) in [("read", 2), ("write", 20)] {
        for id in 0..count {
            script.enter(name).with(&[Unsigned(id)]).after(if id == 13 { 900 } else { 0 }).exit();
        }
    }
    assert_snapshot!(trees(script.exit()), @r"
    # at 5.000000 on <...>-4190001
           0    945 us    945 us         |  handle()
     1.00 us   1.00 us   1.00 us         |    read(id=0)
     3.00 us   1.00 us   1.00 us         |    read(id=1)
     5.00 us    920 us    920 us         |    write(...) x20, longest 901 us with (id=13)
    ");
}

#[test]
fn a_huge_tree_keeps_what_took_longest() {
    let mut script = Script::new();
    script.enter("handle");
    (0..3000).for_each(|_| _ = script.enter("step").leaf("inner").exit());
    script.enter("step").enter("slow").after(900).exit().exit().exit();
    let text = trees(&script);
    assert!(text.contains("# of its 6003 lines, the 1000 that took longest are shown\n"));
    assert!(text.ends_with("|      slow()\n"));
    let hidden = text.lines().filter_map(|line| line.split_once("... ")?.1.strip_suffix(" more"));
    assert_eq!(hidden.map(|count| count.parse::<usize>().unwrap()).sum::<usize>(), 5003);
}

#[test]
fn a_crowd_of_trees_is_counted_and_hides_no_failure() {
    let mut script = Script::new();
    (0..600).for_each(|_| _ = script.enter("handle").after(5).exit());
    script.begin("dropped", 1).pend().resume("dropped", 1).finish(Cancelled, 1, [3, 2], 1);
    let text = trees(&script);
    assert_eq!(text.matches("handle()").count(), MAX_TREES);
    assert!(text.contains("dropped() [cancelled]\n"));
    assert!(text.ends_with("\n\n# trees left out: 100\n#   handle x100, longest 6.00 us\n"));
}

#[test]
fn a_long_chain_of_spawns_needs_no_stack() {
    let mut script = Script::new();
    script.spawn(1);
    (1..10_000).for_each(|call| _ = script.begin("spawned", call).spawn(call + 1).exit());
    assert!(trees(&script).contains("lines, the 1000 that took longest are shown"));
}

#[test]
fn an_empty_result_says_why() {
    let script = Script::new();
    let off = Present { is_recording: false, ..present(&script) };
    let counted = View { clock: Clock::Counter, ..view(&FUNCTION_GRAPH) };
    for (text, cause) in [
        (report(&view(&NOP), script.records(), None).unwrap(), "the tracer is nop"),
        (report(&counted, script.records(), None).unwrap(), "this trace_clock"),
        (text(&script, None), "no snapshot has been taken"),
        (text(&script, Some(&off)), "tracing is off"),
        (text(&script, Some(&present(&script))), "none has been recorded"),
    ] {
        assert!(text.contains(&format!("\n# no calls: {cause}")), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_pattern_of_loss_loses_or_repeats_a_marker(steps in prop::collection::vec((0..6, 1..3_u32, any::<bool>()), 0..80)) {
        let (mut script, mut depths, mut markers) = (Script::new(), [0; 3], 0);
        for (step, thread, is_lost) in steps {
            script.on(0, thread);
            let depth = &mut depths[thread as usize];
            // A call is polled at one depth of one thread, and so never inside itself.
            let call = u64::from(thread) * 100 + *depth;
            match step {
                0 => (script.enter("plain"), *depth += 1),
                1 => (script.resume("polled", call), *depth += 1),
                2 if *depth > 0 => (script.exit(), *depth -= 1),
                3 if *depth > 0 => (script.pend(), *depth -= 1),
                _ => (script.mark("marker"), markers += usize::from(!is_lost)),
            };
            if is_lost {
                script.unrecorded();
            }
        }
        let (forest, _) = stitch::stitch(script.records(), Clock::Mono, None).unwrap();
        let nodes: Vec<_> = forest.roots().flat_map(|root| forest.tree(root)).collect();
        prop_assert_eq!(nodes.iter().filter(|node| node.what == What::Remark).count(), markers);
        prop_assert!(nodes.iter().all(|node| node.fate != Fate::Suspended));
        prop_assert!(text(&script, None).lines().all(|line| line.is_empty() || line.starts_with('#') || line.contains("  |  ")));
    }
}
