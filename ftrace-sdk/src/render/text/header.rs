//! The lines above the records. Other programs recognise a layout by them.

use crate::clock;
use crate::options::Flag;
use crate::render::View;
use crate::render::escape;
use crate::render::line::Line;
use crate::thread::names;
use crate::tracer::worst::{Case, Place};
use crate::tracer::{Calls, Stretch};

/// The captions of the flags column, each behind its share of the lines that lead down to it.
const FLAGS: [&str; 6] = [
    " _-----=> irqs-off/BH-disabled",
    "/ _----=> need-resched",
    "| / _---=> hardirq/softirq",
    "|| / _--=> preempt-depth",
    "||| / _-=> migrate-disable",
    "|||| /     delay",
];

const LATENCY_CAPTIONS: &str = "\
#                    _------=> CPU#           \x20
#                   / _-----=> irqs-off/BH-disabled
#                  | / _----=> need-resched   \x20
#                  || / _---=> hardirq/softirq\x20
#                  ||| / _--=> preempt-depth  \x20
#                  |||| / _-=> migrate-disable\x20
#                  ||||| /     delay          \x20
#  cmd     pid     |||||| time  |   caller    \x20
#     \\   /        ||||||  \\    |    /      \x20
";

const GRAPH_FLAGS: [&str; 5] = [
    "  _-----=> irqs-off        ",
    " / _----=> need-resched    ",
    "| / _---=> hardirq/softirq ",
    "|| / _--=> preempt-depth   ",
    "||| /                      ",
];

/// A graph's optional columns, each with its two lines of caption.
const GRAPH_COLUMNS: [(Flag, [&str; 2]); 5] = [
    (Flag::FuncgraphAbstime, ["     TIME       ", "      |         "]),
    (Flag::FuncgraphCpu, [" CPU", " |  "]),
    (Flag::FuncgraphProc, ["  TASK/PID       ", "   |    |        "]),
    (Flag::LatencyFormat, ["||||   ", "||||   "]),
    (Flag::FuncgraphDuration, ["  DURATION   ", "   |   |      "]),
];

pub fn write(view: &View, entries: u64, written: u64, worst: Option<Case>, line: &mut Line<'_>) {
    line.format(format_args!("# tracer: {}\n#\n", view.tracer.name));
    let is_latency = view.has(Flag::LatencyFormat);
    if !view.has(Flag::ContextInfo) || (is_latency && entries == 0 && worst.is_none()) {
        return;
    }
    if is_latency {
        latency_summary(view, entries, written, worst, line);
    }
    match view.tracer.calls {
        Calls::Graph => graph_captions(view, line),
        _ if is_latency => line.put(LATENCY_CAPTIONS),
        _ => plain_captions(view, entries, written, line),
    }
}

fn plain_captions(view: &View, entries: u64, written: u64, line: &mut Line<'_>) {
    let cpus = ftrace_ring::cpus();
    line.format(format_args!(
        "# entries-in-buffer/entries-written: {entries}/{written}   #P:{cpus}\n#\n"
    ));
    let [tgid, tgid_tick] =
        if view.has(Flag::RecordTgid) { ["  TGID    ", "    |     "] } else { ["", ""] };
    let [flags, flags_tick] =
        if view.has(Flag::IrqInfo) { ["|||||  ", " |||||     "] } else { ["   ", "       "] };
    if view.has(Flag::IrqInfo) {
        for (row, caption) in FLAGS.iter().enumerate() {
            line.put("#");
            line.blanks(30 + usize::from(row < 2) + tgid.len());
            line.format(format_args!("{caption}\n"));
        }
    }
    line.format(format_args!("#           TASK-PID     {tgid}CPU#  {flags}TIMESTAMP  FUNCTION\n"));
    line.format(format_args!("#              | |       {tgid_tick}  |  {flags_tick}|         |\n"));
}

fn latency_summary(
    view: &View,
    entries: u64,
    written: u64,
    worst: Option<Case>,
    line: &mut Line<'_>,
) {
    let (tracer, cpus) = (view.tracer.name, ftrace_ring::cpus());
    let version = env!("CARGO_PKG_VERSION");
    let micros = |ticks| clock::nanos_in(ticks) / 1000;
    let task = |tid, line: &mut Line<'_>| {
        if let Some(name) = names::of(tid) {
            let _ = escape::bytes(name.as_bytes(), line);
        }
        line.format(format_args!("-{tid}"));
    };
    let (latency, cpu, tid) =
        worst.map_or((0, 0, 0), |case| (micros(case.ticks), case.cpu, case.tids[1]));
    line.format(format_args!(
        "# {tracer} latency trace v1.1.5 on ftrace-sdk-{version}\n\
         # {:-<68}\n\
         # latency: {latency} us, #{entries}/{written}, CPU#{cpu} | \
         (M:preempt VP:0, KP:0, SP:0 HP:0 #P:{cpus})\n\
         #    -----------------\n\
         #    | task: ",
        ""
    ));
    task(tid, line);
    line.put(" (uid:0 nice:0 policy:0 rt_prio:0)\n#    -----------------\n");
    if let Some(case) = worst {
        line.put("#  => started at: ");
        if case.stretch == Stretch::Wakeup {
            line.put("a wake by ");
            task(case.tids[0], line);
        } else {
            line.escaped(&case.place.to_string());
        }
        line.put("\n#  => ended at:   ");
        line.escaped(&case.place.to_string());
        if let Some((site, ticks)) = case.slowest {
            line.format(format_args!(
                "\n#  => longest in: {} ({} us of its own)",
                Place::Function(site),
                micros(ticks)
            ));
        }
        if entries == 0 {
            line.put("\n#  => its records were overwritten or read before they could be kept");
        }
        line.put("\n#\n");
    }
    line.put("#\n");
}

fn graph_captions(view: &View, line: &mut Line<'_>) {
    let columns = GRAPH_COLUMNS.iter().filter(|(flag, _)| view.has(*flag));
    if view.has(Flag::LatencyFormat) {
        let before = columns.clone().take_while(|(flag, _)| *flag != Flag::LatencyFormat);
        let width = before.map(|(_, captions)| captions[0].len()).sum();
        for caption in GRAPH_FLAGS {
            line.put("#");
            line.blanks(width);
            line.format(format_args!("{caption}\n"));
        }
    }
    for (row, last) in ["FUNCTION CALLS", "|   |   |   |"].into_iter().enumerate() {
        line.put("#");
        columns.clone().for_each(|(_, captions)| line.put(captions[row]));
        line.format(format_args!("{:15}{last}\n", ""));
    }
}
