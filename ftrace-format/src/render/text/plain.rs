//! The layout of `nop` and `function`: a thread, a CPU and a time before each record.

use super::{Item, Printer, Style, columns, graph};
use crate::options::Flag;
use crate::record::{Addresses, Body, SiteId};
use crate::render::View;
use crate::render::line::{Line, Nanos};
use crate::value::Values;

impl Printer {
    pub(super) fn plain(
        &mut self,
        view: &View<'_>,
        item: &Item<'_>,
        next_stamp: Option<u64>,
        line: &mut Line<'_>,
    ) {
        let author = view.author(&item.body);
        if author.is_none() || !view.has(Flag::PrintkMsgOnly) {
            match (view.has(Flag::ContextInfo), view.has(Flag::LatencyFormat)) {
                (false, _) => {}
                (true, false) => self.context(view, item, line),
                (true, true) => self.latency_context(view, item, next_stamp, line),
            }
            if let Some(author) = author {
                line.escaped(author);
                line.put(": ");
            }
        }
        match &item.body {
            &Body::Function { site, parent, args } => function(view, site, parent, args, line),
            Body::Entry(entry) => graph::opening(view, entry, line),
            Body::Exit(exit) => {
                graph::closing(view, exit, true, line);
                line.format(format_args!(" {}", Nanos(view.timebase().nanos_in(exit.duration))));
            }
            body => view.instant(body, line),
        }
        line.put("\n");
        if let Body::Stack(stack) = item.body {
            self.stack(view, stack, line);
        }
    }

    fn context(&mut self, view: &View<'_>, item: &Item<'_>, line: &mut Line<'_>) {
        self.last_task.aligned(view, item.tid, 16, usize::MAX, line);
        if view.has(Flag::RecordTgid) {
            line.put(" (");
            line.right(view.pid.into(), 7);
            line.put(")");
        }
        line.put(" [");
        line.zero_padded(item.cpu as u64, 3);
        line.put("] ");
        if view.has(Flag::IrqInfo) {
            line.put(".....");
        }
        line.put(" ");
        if view.timebase().tells_time() {
            columns::seconds(item.time.saturating_add(500) / 1000, line);
        } else {
            line.right(item.time, 12);
        }
        line.put(": ");
    }

    fn latency_context(
        &mut self,
        view: &View<'_>,
        item: &Item<'_>,
        next_stamp: Option<u64>,
        line: &mut Line<'_>,
    ) {
        self.last_task.aligned(view, item.tid, 8, 8, line);
        line.put(" ");
        line.right(item.cpu as u64, 3);
        line.put("..... ");
        let since_start = item.time.saturating_sub(self.start.unwrap_or(item.time));
        if view.timebase().tells_time() {
            let next = next_stamp.map_or(item.time, |stamp| view.timebase().time(stamp));
            line.right(since_start.saturating_add(500) / 1000, 4);
            line.put("us");
            line.put(columns::mark(next.saturating_sub(item.time)));
        } else {
            line.right(since_start, 4);
        }
        line.put(": ");
    }

    fn stack(&self, view: &View<'_>, stack: Addresses<'_>, line: &mut Line<'_>) {
        if self.style == Style::Crash {
            stack.iter().for_each(|address| line.format(format_args!(" => {address:#x}\n")));
        } else {
            view.callers(stack, line, |line| line.put(" => "));
        }
    }
}

fn function(
    view: &View<'_>,
    site: SiteId,
    parent: Option<SiteId>,
    args: Values<'_>,
    line: &mut Line<'_>,
) {
    if !args.words().is_empty() && view.has(Flag::FuncgraphArgs) {
        view.call(site, args, line);
    } else {
        view.name(site, line);
    }
    location(view, site, line);
    match parent {
        _ if !view.has(Flag::PrintParent) => {}
        None => line.put(" <-?"),
        Some(parent) => {
            line.put(" <-");
            view.name(parent, line);
            location(view, parent, line);
        }
    }
}

/// What `sym-offset` and `sym-addr` add to a name.
#[inline]
fn location(view: &View<'_>, site: SiteId, line: &mut Line<'_>) {
    let (offset, address) = (view.has(Flag::SymOffset), view.has(Flag::SymAddr));
    let Some(function) = (offset || address).then(|| view.catalog.function(site)).flatten() else {
        return;
    };
    if function.address != 0 {
        // A site is its function's start.
        line.put(if offset { "+0x0" } else { "" });
        if address {
            line.format(format_args!(" <{:016x}>", function.address));
        }
    } else if !function.file.is_empty() {
        line.put(" <");
        line.escaped(function.file);
        line.format(format_args!(":{}>", function.line));
    }
}
