//! The layout of `nop` and `function`: a thread, a CPU and a time before each record.

use super::{Item, Printer, Style, columns, graph};
use crate::options::Flag;
use crate::record::{Addresses, Body};
use crate::render::line::{Line, Span};
use crate::render::payload;
use crate::site::{self, SiteId};
use crate::value::Values;

impl Printer {
    pub(super) fn plain(&mut self, item: &Item<'_>, next_stamp: Option<u64>, line: &mut Line<'_>) {
        let speaker = payload::speaker(&item.body);
        if speaker.is_none() || !self.view.has(Flag::PrintkMsgOnly) {
            match (self.view.has(Flag::ContextInfo), self.view.has(Flag::LatencyFormat)) {
                (false, _) => {}
                (true, false) => self.context(item, line),
                (true, true) => self.latency_context(item, next_stamp, line),
            }
            if let Some(speaker) = speaker {
                line.escaped(speaker);
                line.put(": ");
            }
        }
        match &item.body {
            &Body::Function { site, parent, args } => self.function(site, parent, args, line),
            Body::Entry(entry) => graph::opening(&self.view, entry, line),
            Body::Exit(exit) => {
                graph::closing(&self.view, exit, true, line);
                line.format(format_args!(" {}", Span(crate::clock::nanos_in(exit.duration))));
            }
            body => payload::remark(body, line),
        }
        line.put("\n");
        if let Body::Stack(stack) = item.body {
            self.stack(stack, line);
        }
    }

    fn context(&mut self, item: &Item<'_>, line: &mut Line<'_>) {
        self.last_task.aligned(item.tid, 16, usize::MAX, line);
        if self.view.has(Flag::RecordTgid) {
            line.put(" (");
            line.right((*self.tgid.get_or_insert_with(std::process::id)).into(), 7);
            line.put(")");
        }
        line.put(" [");
        line.zero_padded(item.cpu as u64, 3);
        line.put("] ");
        if self.view.has(Flag::IrqInfo) {
            line.put(".....");
        }
        line.put(" ");
        if self.view.clock.is_time() {
            columns::seconds(item.time.saturating_add(500) / 1000, line);
        } else {
            line.right(item.time, 12);
        }
        line.put(": ");
    }

    fn latency_context(&mut self, item: &Item<'_>, next_stamp: Option<u64>, line: &mut Line<'_>) {
        self.last_task.aligned(item.tid, 8, 8, line);
        line.put(" ");
        line.right(item.cpu as u64, 3);
        line.put("..... ");
        let since_start = item.time.saturating_sub(self.start.unwrap_or(item.time));
        if self.view.clock.is_time() {
            let next = next_stamp.map_or(item.time, |stamp| self.view.clock.shown(stamp));
            line.right(since_start.saturating_add(500) / 1000, 4);
            line.put("us");
            line.put(columns::mark(next.saturating_sub(item.time)));
        } else {
            line.right(since_start, 4);
        }
        line.put(": ");
    }

    fn function(
        &self,
        site: SiteId,
        parent: Option<SiteId>,
        args: Values<'_>,
        line: &mut Line<'_>,
    ) {
        if args.words_left() > 0 && self.view.has(Flag::FuncgraphArgs) {
            payload::call(&self.view, site, args, line);
        } else {
            payload::name(site, line);
        }
        self.whereabouts(site, line);
        match parent {
            _ if !self.view.has(Flag::PrintParent) => {}
            None => line.put(" <-?"),
            Some(parent) => {
                line.put(" <-");
                payload::name(parent, line);
                self.whereabouts(parent, line);
            }
        }
    }

    /// What `sym-offset` and `sym-addr` add to a name.
    #[inline]
    fn whereabouts(&self, site: SiteId, line: &mut Line<'_>) {
        let (offset, address) = (self.view.has(Flag::SymOffset), self.view.has(Flag::SymAddr));
        let Some(listed) = (offset || address).then(|| site::get(site)).flatten() else { return };
        let info = &listed.site.info;
        if info.address != 0 {
            // A site is its function's start.
            line.put(if offset { "+0x0" } else { "" });
            if address {
                line.format(format_args!(" <{:016x}>", info.address));
            }
        } else if !info.file.is_empty() {
            line.put(" <");
            line.escaped(info.file);
            line.format(format_args!(":{}>", info.line));
        }
    }

    fn stack(&self, stack: Addresses<'_>, line: &mut Line<'_>) {
        if self.style == Style::Crash {
            stack.iter().for_each(|address| line.format(format_args!(" => {address:#x}\n")));
        } else {
            payload::callers(&self.view, stack, line, |line| line.put(" => "));
        }
    }
}
