//! The layout of `function_graph`: calls as nested braces, and all else as comments.

use ftrace_ring::Record;

use super::{Item, Printer, columns};
use crate::options::Flag;
use crate::record::{self, Body, End, Entry, Exit, SiteId};
use crate::render::View;
use crate::render::line::{Line, Nanos, digits};

const RULE: &str = " ------------------------------------------\n";

/// Where one thread stands in its graph.
#[derive(Clone, Copy, Default)]
pub struct Nesting {
    tid: u32,
    cpu: u32,
    /// How many calls are open.
    open: u16,
    /// The [`key`] of each opening brace that a reader can still find by eye, by depth modulo the length.
    entries: [u16; 24],
}

/// A short hash of a site. It is never zero.
fn key(site: SiteId) -> u16 {
    (site.0 % u32::from(u16::MAX)) as u16 + 1
}

impl Nesting {
    /// Has the closing braces of all open calls name their functions.
    pub fn forget_entries(&mut self) {
        self.entries.fill(0);
    }

    fn entry(&mut self, depth: u16) -> &mut u16 {
        &mut self.entries[usize::from(depth) % self.entries.len()]
    }
}

impl Printer {
    #[inline]
    pub(super) fn nesting(&mut self, tid: u32) -> &mut Nesting {
        let nesting = self.nestings.at(tid as usize);
        if nesting.tid != tid {
            *nesting = Nesting { tid, ..Nesting::default() };
        }
        nesting
    }

    /// True if `next` was folded into this line.
    pub(super) fn graph(
        &mut self,
        view: &View<'_>,
        item: &Item<'_>,
        previous_tid: Option<u32>,
        next: Option<Record<'_>>,
        line: &mut Line<'_>,
    ) -> bool {
        let switched_from = previous_tid.filter(|&tid| tid != item.tid);
        if let Some(previous) = switched_from {
            self.switch(view, item, previous, line);
        }
        let nesting = self.nesting(item.tid);
        if switched_from.is_some() || nesting.cpu != item.cpu as u32 {
            nesting.cpu = item.cpu as u32;
            nesting.forget_entries();
        }
        match &item.body {
            Body::Entry(entry) => {
                if let Some(exit) = next.and_then(|next| exit_of(entry, item.tid, next)) {
                    nesting.open = entry.depth;
                    self.columns(view, item, Some(exit.duration), entry.depth, line);
                    leaf(view, entry, &exit, line);
                    line.put("\n");
                    return true;
                }
                nesting.open = entry.depth + 1;
                *nesting.entry(entry.depth) = key(entry.site);
                self.columns(view, item, None, entry.depth, line);
                opening(view, entry, line);
                line.put("\n");
            }
            Body::Exit(exit) => {
                let entered = std::mem::take(nesting.entry(exit.depth)) == key(exit.site);
                let is_plain = entered && nesting.open == exit.depth + 1;
                nesting.open = exit.depth;
                self.columns(view, item, Some(exit.duration), exit.depth, line);
                closing(view, exit, !is_plain || view.has(Flag::FuncgraphTail), line);
                line.put("\n");
                if view.has(Flag::FuncgraphOverrun) {
                    line.format(format_args!(" (Overruns: {})\n", view.catalog.too_deep(item.tid)));
                }
            }
            Body::Function { .. } | Body::Stack(_) => self.plain(view, item, None, line),
            body => {
                // As in the kernel, a comment in an outermost call is not indented.
                let depth = if nesting.open > 1 { nesting.open } else { 0 };
                self.columns(view, item, None, depth, line);
                line.put("/* ");
                view.instant(body, line);
                line.put(" */\n");
            }
        }
        false
    }

    fn switch(&mut self, view: &View<'_>, item: &Item<'_>, previous: u32, line: &mut Line<'_>) {
        line.put(RULE);
        self.cpu(item.cpu, line);
        self.last_task.centred(view, previous, line);
        line.put(" => ");
        self.last_task.centred(view, item.tid, line);
        line.put("\n");
        line.put(RULE);
        line.put("\n");
    }

    #[inline]
    fn cpu(&self, cpu: usize, line: &mut Line<'_>) {
        line.right(cpu as u64, 1 + self.cpu_digits.max(digits(cpu as u64)));
        line.put(") ");
    }

    /// All that comes before a function's name.
    fn columns(
        &mut self,
        view: &View<'_>,
        item: &Item<'_>,
        ticks: Option<u64>,
        depth: u16,
        line: &mut Line<'_>,
    ) {
        if view.has(Flag::ContextInfo) {
            if view.has(Flag::FuncgraphAbstime) {
                match view.timebase().tells_time() {
                    true => columns::seconds(item.time / 1000, line),
                    false => line.right(item.time, 12),
                }
                line.put(" |  ");
            }
            if view.has(Flag::FuncgraphCpu) {
                self.cpu(item.cpu, line);
            }
            if view.has(Flag::FuncgraphProc) {
                self.last_task.centred(view, item.tid, line);
                line.put(" | ");
            }
            if view.has(Flag::LatencyFormat) {
                line.put(" ..... | ");
            }
            match ticks {
                _ if !view.has(Flag::FuncgraphDuration) => {}
                Some(ticks) => duration(view, view.timebase().nanos_in(ticks), line),
                None => line.put("              |  "),
            }
        }
        line.indent(depth.into());
    }
}

/// The exit in `next`, if it is that of `entry`.
#[inline]
fn exit_of<'a>(entry: &Entry<'_>, tid: u32, next: Record<'a>) -> Option<Exit<'a>> {
    let decoded = record::decode(next.words).filter(|_| next.lost == 0)?;
    let Body::Exit(exit) = decoded.body else { return None };
    (decoded.tid == tid && exit.site == entry.site && exit.depth == entry.depth).then_some(exit)
}

/// Microseconds to seven digits, of which three at most follow the point.
fn duration(view: &View<'_>, nanos: u64, line: &mut Line<'_>) {
    line.put(if view.has(Flag::FuncgraphOverhead) { columns::mark(nanos) } else { " " });
    line.put(" ");
    let (micros, fraction) = (nanos / 1000, nanos % 1000);
    let mut len = digits(micros);
    line.number(micros);
    if len < 7 {
        let (fraction, places) = match len {
            6 => (fraction / 100, 1),
            5 => (fraction / 10, 2),
            _ => (fraction, 3),
        };
        line.put(".");
        line.zero_padded(fraction, places);
        len += 1 + places;
    }
    line.put(" us ");
    line.blanks(8_usize.saturating_sub(len));
    line.put("|  ");
}

fn is_resumed(entry: &Entry<'_>) -> bool {
    entry.poll.is_some_and(|poll| !poll.is_first)
}

/// `name(args) {`
pub fn opening(view: &View<'_>, entry: &Entry<'_>, line: &mut Line<'_>) {
    view.call(entry.site, entry.args, line);
    line.put(if is_resumed(entry) { " { /* resumed */" } else { " {" });
}

/// `}`, and the function's name if that is wanted or there is more to say.
pub fn closing(view: &View<'_>, exit: &Exit<'_>, named: bool, line: &mut Line<'_>) {
    let result = view.shown_result(exit.retval);
    line.put("}");
    if !named && result.is_none() && !has_notes(exit) {
        return;
    }
    line.put(" /* ");
    view.name(exit.site, line);
    if let Some(result) = result {
        line.put(" ");
        view.result(result, line);
    }
    if has_notes(exit) {
        line.put(" (");
        notes(view, exit, line);
        line.put(")");
    }
    line.put(" */");
}

/// `name(args);`
fn leaf(view: &View<'_>, entry: &Entry<'_>, exit: &Exit<'_>, line: &mut Line<'_>) {
    let result = view.shown_result(exit.retval);
    view.call(entry.site, entry.args, line);
    line.put(";");
    if result.is_none() && !has_notes(exit) {
        return;
    }
    line.put(" /* ");
    if let Some(result) = result {
        view.result(result, line);
    }
    if has_notes(exit) {
        line.put(if result.is_some() { " (" } else { "" });
        line.put(if is_resumed(entry) && exit.totals.is_none() { "resumed, " } else { "" });
        notes(view, exit, line);
        line.put(if result.is_some() { ")" } else { "" });
    }
    line.put(" */");
}

fn has_notes(exit: &Exit<'_>) -> bool {
    exit.end != End::Returned || exit.totals.is_some()
}

/// How a poll or a call ended, unless it simply returned.
fn notes(view: &View<'_>, exit: &Exit<'_>, line: &mut Line<'_>) {
    line.put(exit.end.word().unwrap_or_default());
    if let Some(totals) = exit.totals {
        let [wall, busy] =
            [totals.wall, totals.busy].map(|ticks| Nanos(view.timebase().nanos_in(ticks)));
        line.put(if exit.end == End::Returned { "" } else { ", " });
        line.format(format_args!("wall {wall}, busy {busy}, {} poll", totals.polls));
        line.put(if totals.polls == 1 { "" } else { "s" });
    }
}
