use insta::assert_snapshot;

use super::*;
use crate::fixture::{Script, settings};
use crate::record::{End, encode};
use crate::rings::Rings;
use crate::time::{Timebase, Unit};
use crate::trace::{Settings, Trace};
use crate::value::Value;

const NOP: &str = "nop";
const FUNCTION: &str = "function";
const FUNCTION_GRAPH: &str = "function_graph";

fn with(tracer: &'static str, flags: &[(Flag, bool)]) -> Settings {
    let mut settings = settings(tracer);
    flags.iter().for_each(|&(flag, on)| settings.options = settings.options.with(flag, on));
    settings
}

/// The records' lines, each behind a `|`.
fn print(script: &Script, settings: Settings, style: Style) -> String {
    let view = View { catalog: &script.catalog, settings: &settings, cpus: 2, pid: 7 };
    let (mut printer, mut out) = (Printer::new(2, style), String::new());
    let mut records: Vec<_> = script.records().collect();
    while !records.is_empty() {
        let record = records.remove(0);
        let next = records.iter().position(|next| next.cpu == record.cpu);
        if printer.record(&view, record, next.map(|next| records[next]), &mut out) {
            records.remove(next.unwrap());
        }
    }
    out.lines().map(|line| format!("|{}\n", line.trim_end())).collect()
}

fn graph(script: &Script) -> String {
    print(script, settings(FUNCTION_GRAPH), Style::File)
}

fn header(settings: Settings) -> String {
    let (mut trace, mut out) = (Script::new().trace(), String::new());
    (trace.header.settings, trace.header.overwritten) = (settings, 3);
    let trace = Trace { rings: Rings::of_pages(2, std::iter::empty()).into(), ..trace };
    header::write(&trace, &mut Line::new(&mut out));
    out.replace("#P:2", "#P:N").replace(" \n", " $\n")
}

#[test]
fn plain_headers() {
    let headers = [
        with(NOP, &[]),
        with(FUNCTION, &[(Flag::RecordTgid, true)]),
        with(FUNCTION, &[(Flag::IrqInfo, false)]),
        with(FUNCTION, &[(Flag::ContextInfo, false)]),
        with(FUNCTION, &[(Flag::LatencyFormat, true)]),
    ];
    assert_snapshot!(headers.map(header).concat(), @r"
    # tracer: nop
    #
    # entries-in-buffer/entries-written: 2/5   #P:N
    #
    #                                _-----=> irqs-off/BH-disabled
    #                               / _----=> need-resched
    #                              | / _---=> hardirq/softirq
    #                              || / _--=> preempt-depth
    #                              ||| / _-=> migrate-disable
    #                              |||| /     delay
    #           TASK-PID     CPU#  |||||  TIMESTAMP  FUNCTION
    #              | |         |   |||||     |         |
    # tracer: function
    #
    # entries-in-buffer/entries-written: 2/5   #P:N
    #
    #                                          _-----=> irqs-off/BH-disabled
    #                                         / _----=> need-resched
    #                                        | / _---=> hardirq/softirq
    #                                        || / _--=> preempt-depth
    #                                        ||| / _-=> migrate-disable
    #                                        |||| /     delay
    #           TASK-PID       TGID    CPU#  |||||  TIMESTAMP  FUNCTION
    #              | |           |       |   |||||     |         |
    # tracer: function
    #
    # entries-in-buffer/entries-written: 2/5   #P:N
    #
    #           TASK-PID     CPU#     TIMESTAMP  FUNCTION
    #              | |         |         |         |
    # tracer: function
    #
    # tracer: function
    #
    # function latency trace v1.1.5 on ftrace-sdk-V
    # --------------------------------------------------------------------
    # latency: 0 us, #2/5, CPU#0 | (M:preempt VP:0, KP:0, SP:0 HP:0 #P:N)
    #    -----------------
    #    | task: -0 (uid:0 nice:0 policy:0 rt_prio:0)
    #    -----------------
    #
    #                    _------=> CPU#            $
    #                   / _-----=> irqs-off/BH-disabled
    #                  | / _----=> need-resched    $
    #                  || / _---=> hardirq/softirq $
    #                  ||| / _--=> preempt-depth   $
    #                  |||| / _-=> migrate-disable $
    #                  ||||| /     delay           $
    #  cmd     pid     |||||| time  |   caller     $
    #     \   /        ||||||  \    |    /       $
    ");
}

#[test]
fn graph_headers() {
    let headers = [
        with(FUNCTION_GRAPH, &[]),
        with(FUNCTION_GRAPH, &[(Flag::FuncgraphAbstime, true), (Flag::FuncgraphProc, true)]),
        with(FUNCTION_GRAPH, &[(Flag::FuncgraphCpu, false), (Flag::FuncgraphDuration, false)]),
        with(FUNCTION_GRAPH, &[(Flag::LatencyFormat, true)]),
    ];
    assert_snapshot!(headers.map(header).concat(), @r"
    # tracer: function_graph
    #
    # CPU  DURATION                  FUNCTION CALLS
    # |     |   |                     |   |   |   |
    # tracer: function_graph
    #
    #     TIME        CPU  TASK/PID         DURATION                  FUNCTION CALLS
    #      |          |     |    |           |   |                     |   |   |   |
    # tracer: function_graph
    #
    #               FUNCTION CALLS
    #               |   |   |   |
    # tracer: function_graph
    #
    # function_graph latency trace v1.1.5 on ftrace-sdk-V
    # --------------------------------------------------------------------
    # latency: 0 us, #2/5, CPU#0 | (M:preempt VP:0, KP:0, SP:0 HP:0 #P:N)
    #    -----------------
    #    | task: -0 (uid:0 nice:0 policy:0 rt_prio:0)
    #    -----------------
    #
    #      _-----=> irqs-off        $
    #     / _----=> need-resched    $
    #    | / _---=> hardirq/softirq $
    #    || / _--=> preempt-depth   $
    #    ||| /                      $
    # CPU||||     DURATION                  FUNCTION CALLS
    # |  ||||      |   |                     |   |   |   |
    ");
}

#[test]
fn functions_under_each_option() {
    let mut script = Script::new();
    script.function("native", None).after(150);
    script.function("write", Some("native")).with(&[Value::Unsigned(7), Value::Str("a\"\n")]);
    let counted = Settings {
        timebase: Timebase { unit: Unit::Sequence, ..Timebase::default() },
        ..settings(FUNCTION)
    };
    let views = [
        with(FUNCTION, &[]),
        with(FUNCTION, &[(Flag::PrintParent, false), (Flag::IrqInfo, false)]),
        with(FUNCTION, &[(Flag::SymOffset, true), (Flag::FuncgraphArgs, false)]),
        with(FUNCTION, &[(Flag::SymAddr, true), (Flag::ContextInfo, false)]),
        with(FUNCTION, &[(Flag::LatencyFormat, true)]),
        counted,
    ];
    assert_snapshot!(views.map(|view| print(&script, view, Style::File)).concat(), @r#"
    |           <...>-4190001 [000] .....     5.000000: native <-?
    |           <...>-4190001 [000] .....     5.000151: write(id=7, text="a\"\n") <-native
    |           <...>-4190001 [000]      5.000000: native
    |           <...>-4190001 [000]      5.000151: write(id=7, text="a\"\n")
    |           <...>-4190001 [000] .....     5.000000: native+0x0 <-?
    |           <...>-4190001 [000] .....     5.000151: write <src/app.rs:7> <-native+0x0
    |native <0000000000001234> <-?
    |write(id=7, text="a\"\n") <src/app.rs:7> <-native <0000000000001234>
    |   <...>-4190001   0.....    0us!: native <-?
    |   <...>-4190001   0.....  151us : write(id=7, text="a\"\n") <-native
    |           <...>-4190001 [000] .....   5000000000: native <-?
    |           <...>-4190001 [000] .....   5000151000: write(id=7, text="a\"\n") <-native
    "#);
}

#[test]
fn any_record_under_any_tracer() {
    let mut script = Script::new();
    script.enter("outer").mark("one\ntwo").enter("inner").mark("").spawn(9);
    script.bytes(encode::raw_marker, &[42_u32.to_ne_bytes(), *b"hi\0\xff"].concat());
    script.function("write", Some("inner")).exit().exit();
    script.write(|tag| [&encode::stack(tag)[..], &[0x10, 0, 0x20, 0]].concat());
    script.write(|_| vec![1]);
    let both = [NOP, FUNCTION_GRAPH].map(|tracer| print(&script, settings(tracer), Style::Crash));
    assert_snapshot!(both.concat(), @r"
    |           <...>-4190001 [000] .....     5.000000: outer() {
    |           <...>-4190001 [000] .....     5.000001: tracing_mark_write: one\ntwo
    |           <...>-4190001 [000] .....     5.000002: inner() {
    |           <...>-4190001 [000] .....     5.000003: tracing_mark_write:
    |           <...>-4190001 [000] .....     5.000004: spawn: call=9
    |           <...>-4190001 [000] .....     5.000005: # 2a buf: 68 69 00 ff
    |           <...>-4190001 [000] .....     5.000006: write <-inner
    |           <...>-4190001 [000] .....     5.000007: } /* inner */ 5.00 us
    |           <...>-4190001 [000] .....     5.000008: } /* outer */ 8.00 us
    |           <...>-4190001 [000] .....     5.000009: <stack trace>
    | => 0x10
    | => 0x20
    |CPU:0 [UNREADABLE EVENT]
    | 0)               |  outer() {
    | 0)               |  /* one\ntwo */
    | 0)               |    inner() {
    | 0)               |      /*  */
    | 0)               |      /* spawn: call=9 */
    | 0)               |      /* # 2a buf: 68 69 00 ff */
    |           <...>-4190001 [000] .....     5.000006: write <-inner
    | 0)   5.000 us    |    }
    | 0)   8.000 us    |  }
    |           <...>-4190001 [000] .....     5.000009: <stack trace>
    | => 0x10
    | => 0x20
    |CPU:0 [UNREADABLE EVENT]
    ");
}

#[test]
fn durations_keep_their_column_and_get_their_marks() {
    let mut script = Script::new();
    for micros in [0, 9, 10, 100, 1_000, 15_000, 150_000, 1_200_000, 11_000_000] {
        script.enter("sleep").after(micros).exit();
    }
    assert_snapshot!(graph(&script), @r"
    | 0)   1.000 us    |  sleep();
    | 0)   10.000 us   |  sleep();
    | 0) + 11.000 us   |  sleep();
    | 0) ! 101.000 us  |  sleep();
    | 0) # 1001.000 us |  sleep();
    | 0) * 15001.00 us |  sleep();
    | 0) @ 150001.0 us |  sleep();
    | 0) $ 1200001 us  |  sleep();
    | 0) $ 11000001 us |  sleep();
    ");
}

#[test]
fn a_graph_under_each_option() {
    let mut script = Script::new();
    script.enter("write").with(&[Value::Signed(-7), Value::Bytes(b"ab")]).after(20);
    script.leaf("flush").with(&[Value::Unsigned(512)]).exit();
    let views = [
        &[][..],
        &[(Flag::FuncgraphAbstime, true), (Flag::FuncgraphProc, true), (Flag::FuncgraphTail, true)],
        &[
            (Flag::FuncgraphCpu, false),
            (Flag::FuncgraphOverhead, false),
            (Flag::FuncgraphArgs, false),
        ],
        &[(Flag::FuncgraphDuration, false), (Flag::FuncgraphRetval, false)],
        &[(Flag::LatencyFormat, true), (Flag::FuncgraphOverrun, true)],
        &[(Flag::ContextInfo, false), (Flag::FuncgraphRetvalHex, true)],
    ];
    let texts = views.map(|flags| print(&script, with(FUNCTION_GRAPH, flags), Style::File));
    assert_snapshot!(texts.concat(), @r"
    | 0)               |  write(id=-7, text=[6162]) {
    | 0)   1.000 us    |    flush(); /* = 512 */
    | 0) + 23.000 us   |  }
    |    5.000000 |   0) <...>-4190001  |               |  write(id=-7, text=[6162]) {
    |    5.000021 |   0) <...>-4190001  |   1.000 us    |    flush(); /* = 512 */
    |    5.000023 |   0) <...>-4190001  | + 23.000 us   |  } /* write */
    |              |  write() {
    |  1.000 us    |    flush(); /* = 512 */
    |  23.000 us   |  }
    | 0) write(id=-7, text=[6162]) {
    | 0)   flush();
    | 0) }
    | 0)  ..... |               |  write(id=-7, text=[6162]) {
    | 0)  ..... |   1.000 us    |    flush(); /* = 512 */
    | 0)  ..... | + 23.000 us   |  }
    | (Overruns: 0)
    |write(id=-7, text=[6162]) {
    |  flush(); /* = 0x200 */
    |}
    ");
}

#[test]
fn polls_and_ends_are_comments() {
    let mut script = Script::new();
    script.begin("handle", 1).begin("query", 2).pend().pend().after(100);
    script.resume("handle", 1).resume("query", 2).pend().pend().after(50_000);
    script.resume("handle", 1).resume("query", 2).finish(End::Cancelled, 2, [50_100, 3], 2);
    script.enter("parse").end(End::Panicked);
    script.finish(End::Returned, 1, [50_200, 11], 3).with(&[Value::Formatted("Err(Late)")]);
    assert_snapshot!(graph(&script), @r"
    | 0)               |  handle() {
    | 0)   1.000 us    |    query(); /* pending */
    | 0)   3.000 us    |  } /* handle (pending) */
    | 0)               |  handle() { /* resumed */
    | 0)   1.000 us    |    query(); /* resumed, pending */
    | 0)   3.000 us    |  } /* handle (pending) */
    | 0)               |  handle() { /* resumed */
    | 0)   1.000 us    |    query(); /* cancelled, wall 50.1 ms, busy 3.00 us, 2 polls */
    | 0)   1.000 us    |    parse(); /* panicked */
    | 0)   5.000 us    |  } /* handle = Err(Late) (wall 50.2 ms, busy 11.0 us, 3 polls) */
    ");
}

#[test]
fn a_brace_is_named_when_its_entry_is_not_in_plain_sight() {
    let mut script = Script::new();
    script.enter("overwritten").overwrite().leaf("inner").exit();
    script.enter("moved").leaf("inner").on(1, 1).exit();
    script.enter("preempted").on(1, 2).leaf("other").on(1, 1).exit();
    script.enter("cut_short").leaf("inner").exit().unrecorded().enter("late").unrecorded().exit();
    assert_snapshot!(graph(&script), @r"
    | 0)   1.000 us    |    inner();
    | 0)   3.000 us    |  } /* overwritten */
    | 0)               |  moved() {
    | 0)   1.000 us    |    inner();
    | 1)   3.000 us    |  } /* moved */
    | 1)               |  preempted() {
    | ------------------------------------------
    | 1) <...>-4190001  => <...>-4190002
    | ------------------------------------------
    |
    | 1)   1.000 us    |  other();
    | ------------------------------------------
    | 1) <...>-4190002  => <...>-4190001
    | ------------------------------------------
    |
    | 1)   3.000 us    |  } /* preempted */
    | 1)               |  cut_short() {
    | 1)   1.000 us    |    inner();
    | 1)   1.000 us    |  } /* late */
    ");
}

#[test]
fn files_mark_where_a_cpu_starts_and_pipes_count_the_loss() {
    let mut script = Script::new();
    script
        .mark("gone")
        .overwrite()
        .mark("a")
        .on(1, 2)
        .mark("gone")
        .mark("gone")
        .overwrite()
        .mark("b");
    let bare = with(NOP, &[(Flag::PrintkMsgOnly, true)]);
    let quiet = with(NOP, &[(Flag::PrintkMsgOnly, true), (Flag::Annotate, false)]);
    assert_eq!(
        print(&script, bare.clone(), Style::File),
        "|a\n|##### CPU 1 buffer started ####\n|b\n"
    );
    assert_eq!(print(&script, quiet, Style::File), "|a\n|b\n");
    assert_eq!(
        print(&script, bare, Style::Pipe),
        "|CPU:0 [LOST 1 EVENTS]\n|a\n|CPU:1 [LOST 2 EVENTS]\n|b\n"
    );
}

#[test]
fn a_runaway_recursion_is_not_indented_without_end() {
    let mut script = Script::new();
    (0..4000).for_each(|_| _ = script.enter("again"));
    let text = graph(&script);
    assert!(text.lines().all(|line| line.len() < 180), "a line is too long");
    assert!(text.ends_with("  [3999] again() {\n"));
}

#[test]
fn drops_after_the_last_record_end_the_file() {
    let mut script = Script::new();
    script.leaf("last").header.trailing_drops.push((1, 40));
    assert!(script.render(crate::Format::Text).ends_with("last();\nCPU:1 [LOST 40 EVENTS]\n"));
}
