//! One thread's calls.

use super::{Slice, Span, Trace};
use crate::clock;
use crate::record::{self, Body, Entry, Exit};
use crate::site::SiteId;

pub struct Track {
    tid: u32,
    /// Calls whose exit has not come, by rising depth.
    open: Vec<Open>,
    /// Their entries' words.
    words: Vec<u32>,
    /// Slices that have no parent yet. They are in order of time, and do not overlap.
    orphans: Vec<Span>,
    /// The thread's latest record.
    seen: Moment,
}

#[derive(Clone, Copy, Default)]
struct Moment {
    time: u64,
    losses: u64,
}

#[derive(Clone, Copy)]
struct Open {
    site: SiteId,
    depth: u16,
    entered: Moment,
    /// The earliest that it can have begun.
    floor: u64,
    /// The lengths of `words` and `orphans` before it.
    words: usize,
    orphans: usize,
}

impl Trace {
    fn moment(&self) -> Moment {
        Moment { time: self.now, losses: self.losses }
    }

    fn span(&mut self, start: u64, end: u64, nanos: u64, depth: u16) -> Span {
        self.slices += 1;
        Span { number: self.slices - 1, start, end, nanos, depth }
    }
}

impl Track {
    pub fn new(tid: u32) -> Self {
        let seen = Moment::default();
        Self { tid, open: Vec::new(), words: Vec::new(), orphans: Vec::new(), seen }
    }

    pub(super) fn note_record(&mut self, trace: &Trace) {
        self.seen = trace.moment();
    }

    pub(super) fn enter(
        &mut self,
        trace: &mut Trace,
        Entry { site, depth, .. }: Entry<'_>,
        words: &[u32],
        emit: &mut impl FnMut(Slice<'_>),
    ) {
        while let Some(open) = self.open.pop_if(|open| open.depth >= depth) {
            self.abandon(trace, open, self.seen.time, None, emit);
        }
        let floor = self.floor(self.orphans.len());
        if depth == 0 {
            self.orphans.clear();
        }
        let (entered, orphans) = (trace.moment(), self.orphans.len());
        self.open.push(Open { site, depth, entered, floor, words: self.words.len(), orphans });
        self.words.extend_from_slice(words);
    }

    pub(super) fn leave(
        &mut self,
        trace: &mut Trace,
        exit: Exit<'_>,
        emit: &mut impl FnMut(Slice<'_>),
    ) {
        let nanos = clock::nanos_in(exit.duration);
        let began = trace.clock.is_time().then(|| trace.now.saturating_sub(nanos));
        while let Some(open) = self.open.pop_if(|open| open.depth >= exit.depth) {
            let is_alike = open.depth == exit.depth && open.site == exit.site;
            if is_alike && !self.is_earlier_call(trace, open, nanos) {
                return self.leave_entered(trace, open, exit, nanos, began, emit);
            }
            let cut = began.filter(|&began| began > open.entered.time);
            self.abandon(trace, open, self.seen.time, cut, emit);
        }
        self.leave_unentered(trace, exit, nanos, began, emit);
    }

    /// The calls still open run to the end of the trace, unless their exits may have been lost.
    pub(super) fn finish(mut self, trace: &mut Trace, emit: &mut impl FnMut(Slice<'_>)) {
        let mut end = if self.seen.losses == trace.losses { trace.now } else { self.seen.time };
        while let Some(open) = self.open.pop() {
            self.abandon(trace, open, end, None, emit);
            // Readers add in floating point, and could see a child outlast a parent that ends with it.
            end = end.saturating_add(2);
        }
    }

    /// Whether `open` lost its exit, and the exit at hand is a later call's that lost its entry.
    fn is_earlier_call(&self, trace: &Trace, open: Open, nanos: u64) -> bool {
        let slack = 1000 + nanos / 1024;
        let due = open.entered.time.saturating_add(nanos).saturating_add(slack);
        // Lateness alone proves nothing: a thread can be preempted before its exit is stamped.
        let child_is_late =
            self.orphans[open.orphans..].last().is_some_and(|child| child.end > due);
        let has_gap = open.entered.losses != trace.losses || child_is_late;
        trace.clock.is_time() && trace.now > due && has_gap
    }

    /// Ends a call that has no exit at `end`, or before `cut` if a call is known to begin there.
    fn abandon(
        &mut self,
        trace: &mut Trace,
        open: Open,
        end: u64,
        cut: Option<u64>,
        emit: &mut impl FnMut(Slice<'_>),
    ) {
        let later = &self.orphans[open.orphans..];
        let count = later.partition_point(|span| cut.is_none_or(|cut| span.start < cut));
        let children = &later[..count];
        let known = children.last().map_or(open.entered.time, |child| child.end);
        let is_cut = count < later.len() || cut.is_some_and(|cut| cut < end);
        let end = if is_cut { known } else { end.max(known) };
        let nanos = children.iter().fold(0, |sum, child| child.nanos.saturating_add(sum));
        let span = trace.span(open.entered.time, end, nanos, open.depth);
        self.give(span, Some(open), None, open.orphans..open.orphans + count, emit);
    }

    /// Ends a call that has both records. Either bears a late stamp if its thread was preempted
    /// while writing it, so the slice is placed by the earlier of the starts that they tell.
    fn leave_entered(
        &mut self,
        trace: &mut Trace,
        open: Open,
        exit: Exit<'_>,
        nanos: u64,
        began: Option<u64>,
        emit: &mut impl FnMut(Slice<'_>),
    ) {
        let start = began.unwrap_or(u64::MAX).max(open.floor).min(open.entered.time);
        let end = began.map_or(trace.now, |_| start.saturating_add(nanos).min(trace.now));
        let children = open.orphans..self.orphans.len();
        let end = self.orphans[children.clone()].last().map_or(end, |child| child.end.max(end));
        let span = trace.span(start, end, nanos, exit.depth);
        self.give(span, Some(open), Some(exit), children, emit);
    }

    /// Ends a call that has no entry. It takes in the deeper slices since it `began`.
    fn leave_unentered(
        &mut self,
        trace: &mut Trace,
        exit: Exit<'_>,
        nanos: u64,
        began: Option<u64>,
        emit: &mut impl FnMut(Slice<'_>),
    ) {
        let mark = self.open.last().map_or(0, |open| open.orphans);
        let is_inside = |span: &Span| span.depth > exit.depth && span.end >= began.unwrap_or(0);
        let inside = self.orphans[mark..].iter().rev().take_while(|span| is_inside(span)).count();
        let first = self.orphans.len() - inside;
        let ceiling = self.orphans.get(first).map_or(trace.now, |child| child.start);
        let start = began.unwrap_or(ceiling).max(self.floor(first)).min(ceiling);
        let span = trace.span(start, trace.now, nanos, exit.depth);
        self.give(span, None, Some(exit), first..self.orphans.len(), emit);
    }

    /// The earliest start of a slice that is in the innermost open call, after so many `orphans`.
    fn floor(&self, orphans: usize) -> u64 {
        let sibling = self.orphans[..orphans].last().map_or(0, |span| span.end);
        sibling.max(self.open.last().map_or(0, |parent| parent.entered.time))
    }

    /// Gives out a slice, which takes its children's place among the orphans.
    fn give(
        &mut self,
        span: Span,
        open: Option<Open>,
        exit: Option<Exit<'_>>,
        children: std::ops::Range<usize>,
        emit: &mut impl FnMut(Slice<'_>),
    ) {
        let words = open.map_or(self.words.len(), |open| open.words);
        let entry = match record::decode(&self.words[words..]).map(|record| record.body) {
            Some(Body::Entry(entry)) => Some(entry),
            _ => None,
        };
        if let Some(site) = open.map(|open| open.site).or(exit.map(|exit| exit.site)) {
            let children = &self.orphans[children.clone()];
            emit(Slice { tid: self.tid, site, span, entry, exit, children });
        }
        self.words.truncate(words);
        self.orphans.drain(children.clone());
        self.orphans.insert(children.start, span);
    }
}
