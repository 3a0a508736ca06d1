//! The kernel's text layouts: `trace`, `trace_pipe` and crash dumps.

mod columns;
mod cursor;
mod graph;
mod header;
mod plain;
mod slots;
#[cfg(test)]
mod tests;

use std::fmt::Write;

use ftrace_ring::Record;

pub use cursor::{Cursor, open};

use super::View;
use super::line::Line;
use crate::options::Flag;
use crate::record::{self, Body};
use crate::tracer::Calls;
use crate::tracer::worst::Case;
use slots::Slots;

/// Where the text goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// A copy of the buffer, whose header counts what was overwritten.
    File,
    /// A stream, which reports each loss where it happened.
    Pipe,
    /// As a pipe, but from a signal handler: nothing is allocated or locked.
    Crash,
}

/// Turns records into lines, given them in the order of time.
pub struct Printer {
    view: View,
    style: Style,
    /// The first record's time, as shown.
    start: Option<u64>,
    /// The thread that recorded last on each CPU.
    last_tids: Slots<Option<u32>, 64>,
    nestings: Slots<graph::Nesting, 16>,
    last_task: columns::Task,
    cpu_digits: usize,
    /// The process id, once it has been asked for.
    tgid: Option<u32>,
}

/// One record, and its place.
struct Item<'a> {
    cpu: usize,
    /// As shown: nanoseconds or a count.
    time: u64,
    tid: u32,
    body: Body<'a>,
}

impl Printer {
    pub fn new(view: View, style: Style) -> Self {
        let cpus = ftrace_ring::cpus();
        let may_allocate = usize::from(style != Style::Crash);
        Self {
            view,
            style,
            start: None,
            last_tids: Slots::new(may_allocate * cpus),
            nestings: Slots::new(may_allocate * 1024),
            last_task: columns::Task::default(),
            tgid: None,
            cpu_digits: super::line::digits(cpus.saturating_sub(1) as u64),
        }
    }

    /// Follows a change of the tracer, the options or the clock.
    pub fn set_view(&mut self, view: View) {
        if view.clock != self.view.clock {
            self.start = None;
        }
        self.view = view;
        // The thread may have a new name by now.
        self.last_task = columns::Task::default();
    }

    /// The lines above the records.
    pub fn header(&self, entries: u64, written: u64, worst: Option<Case>, out: &mut dyn Write) {
        header::write(&self.view, entries, written, worst, &mut Line::new(out));
    }

    /// Writes one record. True if the next one of its ring was its exit, and is written too.
    ///
    /// [`Cursor`] does better where all the records are at hand.
    pub fn record(
        &mut self,
        record: Record<'_>,
        next_of_same_ring: Option<Record<'_>>,
        out: &mut dyn Write,
    ) -> bool {
        self.write(record, next_of_same_ring, &mut Line::new(out))
    }

    /// `next` is the exit to fold in if this is a graph, and else ends the delay that is marked.
    fn write(&mut self, raw: Record<'_>, next: Option<Record<'_>>, line: &mut Line<'_>) -> bool {
        let Some(record::Record { tid, body }) = record::decode(raw.words) else {
            self.losses(raw, line);
            line.format(format_args!("CPU:{} [UNREADABLE EVENT]\n", raw.cpu));
            return false;
        };
        let item = Item { cpu: raw.cpu, time: self.view.clock.shown(raw.time), tid, body };
        self.losses(raw, line);
        self.start.get_or_insert(item.time);
        let previous_tid = self.last_tids.at(raw.cpu).replace(tid);
        if self.is_graph() {
            if raw.lost > 0 {
                self.nesting(tid).forget_entries();
            }
            return self.graph(&item, previous_tid, next, line);
        }
        self.plain(&item, next.map(|next| next.time), line);
        false
    }

    fn is_graph(&self) -> bool {
        self.view.tracer.calls == Calls::Graph
    }

    #[inline]
    fn losses(&mut self, Record { cpu, lost, .. }: Record<'_>, line: &mut Line<'_>) {
        if lost == 0 {
            return;
        }
        if self.style != Style::File || self.last_tids.at(cpu).is_some() {
            line.format(format_args!("CPU:{cpu} [LOST {lost} EVENTS]\n"));
        } else if self.start.is_some() && self.view.has(Flag::Annotate) {
            line.format(format_args!("##### CPU {cpu} buffer started ####\n"));
        }
    }
}

// A crash is reported on what is left of a small signal stack.
const _: () = assert!(size_of::<Printer>() < 2048);
