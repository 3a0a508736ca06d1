//! What is said before, after or in place of the trees.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::stitch::{Coverage, Fate, Forest, Present};
use super::{Class, Ranked, tree};
use crate::render::line::{Line, Span};
use crate::render::{View, payload};
use crate::site::SiteId;
use crate::tracer::Calls;

/// The most functions that the note on what was left out names.
const MAX_NAMED: usize = 20;

pub fn why_empty(view: &View, coverage: &Coverage, present: Option<&Present>) -> String {
    let tracer = view.tracer.name;
    match present {
        _ if view.tracer.calls != Calls::Graph => format!(
            "the tracer is {tracer}, which does not record how calls nest and end; \
             write function_graph to current_tracer"
        ),
        Some(present) if !present.is_recording => "tracing is off; write 1 to tracing_on".into(),
        Some(_) => "none has been recorded since the buffer was cleared or read by trace_pipe; \
                    enabled_functions lists what is traced"
            .into(),
        None if coverage.records() == 0 => {
            "no snapshot has been taken, or it is empty; write 1 to snapshot, or a trigger such as \
             `FUNCTION:snapshot:1 if duration > 20ms` to set_ftrace_filter"
                .into()
        }
        None => "the snapshot has other records, but none of function_graph".into(),
    }
}

pub(super) fn summary(
    forest: &Forest<'_>,
    coverage: &Coverage,
    ranked: &[Ranked],
    present: Option<&Present>,
    line: &mut Line<'_>,
) {
    let open = ranked.iter().filter(|tree| tree.class == Class::Open).count();
    let (trees, records) = (ranked.len(), coverage.records());
    let since = |time| Span(coverage.last.saturating_sub(time));
    line.format(format_args!("# outermost calls: {trees}, slowest first; still open: {open}\n"));
    line.format(format_args!("# records: {records} over {}", since(coverage.first)));
    if coverage.lost() > 0 {
        let (lost, whole) = (coverage.lost(), since(coverage.whole_from));
        line.format(format_args!("; lost: {lost}, but none in the last {whole}"));
    }
    line.put("\n");
    let strays = forest.roots().count() - trees;
    if strays > 0 {
        line.format(format_args!("# events and messages outside any call, not shown: {strays}\n"));
    }
    if !coverage.has_entries && ranked.iter().any(|tree| forest[tree.root].fate != Fate::Open) {
        line.put("# only exits were recorded, as under tracing_thresh: ");
        line.put("short calls, arguments and waits are missing\n");
    }
    if present.is_some_and(|present| !present.is_recording) {
        line.put("# tracing is off: open calls may have got further than is shown\n");
    }
    if let Some(unlisted @ 1..) = present.map(|present| present.unlisted) {
        line.put("# open calls that their table had no room for, ");
        line.format(format_args!("shown only while they have records: {unlisted}\n"));
    }
    line.put("#\n");
    line.put(tree::CAPTIONS);
}

/// `trees` has the longest time and the count of those of each outermost function.
pub fn left_out(trees: HashMap<Option<SiteId>, (u64, u64)>, line: &mut Line<'_>) {
    let total: u64 = trees.values().map(|&(_, count)| count).sum();
    if total == 0 {
        return;
    }
    line.format(format_args!("\n# trees left out: {total}\n"));
    let mut functions: Vec<_> = trees.into_iter().collect();
    functions.sort_unstable_by_key(|&(site, (longest, _))| (Reverse(longest), site));
    for &(site, (longest, count)) in functions.iter().take(MAX_NAMED) {
        line.put("#   ");
        match site {
            Some(site) => payload::name(site, line),
            None => line.put("spawned"),
        }
        line.format(format_args!(" x{count}, longest {}\n", Span(longest)));
    }
    if functions.len() > MAX_NAMED {
        line.format(format_args!("#   and {} more functions\n", functions.len() - MAX_NAMED));
    }
}
