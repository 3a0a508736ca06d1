//! Pairs the entries and exits of one thread.

use std::ops::Range;

use super::{Child, Ending, Sink, Slice};
use crate::error::{Allocated, push};
use crate::record::{CallId, Entry, Exit, Poll, Record, SiteId};
use crate::time::Timebase;
use crate::trace::RunningCall;
use crate::value::Values;

/// For a sink that needs no children, so many of one call's are merged into one.
const MAX_CHILDREN: usize = 4096;

pub struct Track<T> {
    pub tid: u32,
    /// Calls whose exit has not come, by rising depth.
    open: Vec<Open<T>>,
    /// The words of their arguments.
    words: Vec<u32>,
    /// Slices and instants that have no parent yet. They are in order of time, and do not overlap.
    orphans: Vec<Child<T>>,
    /// The time of the record at hand, and of the one before it.
    now: u64,
    before: u64,
    /// How many gaps all CPUs' records have had so far.
    gaps: u64,
    /// The calls that the program knew this thread to be in, outermost first.
    pub running: Vec<RunningCall>,
}

/// A call or a poll whose entry has been seen.
#[derive(Clone, Copy)]
struct Open<T> {
    tag: T,
    site: SiteId,
    depth: u16,
    poll: Option<Poll>,
    awaited_by: Option<CallId>,
    /// The time of the entry, and the count of gaps then.
    entered: u64,
    gaps: u64,
    /// The earliest that it can have begun.
    earliest: u64,
    /// The lengths of `words` and `orphans` before it.
    words: usize,
    orphans: usize,
}

/// How a slice ends.
#[derive(Clone, Copy)]
enum Close<'a> {
    Exit(Exit<'a>),
    /// It is still running.
    Open,
    /// Its exit is missing.
    Lost,
}

/// A call that is known to end now, or to be running now.
#[derive(Clone, Copy)]
struct Known<'a> {
    site: SiteId,
    depth: u16,
    /// When it began, if the clock tells time.
    began: Option<u64>,
    nanos: u64,
    close: Close<'a>,
}

impl<T: Copy> Track<T> {
    pub fn new(tid: u32) -> Self {
        let (open, words, orphans, running) = Default::default();
        Self { tid, open, words, orphans, now: 0, before: 0, gaps: 0, running }
    }

    /// Each record of the thread gets a later time than the one before.
    #[inline]
    pub fn advance_to(&mut self, time: u64, gaps: u64) {
        self.before = self.now;
        (self.now, self.gaps) = (time.max(self.now.saturating_add(1)), gaps);
    }

    #[inline]
    pub fn enter(&mut self, entry: &Entry<'_>, sink: &mut impl Sink<Tag = T>) -> Allocated<()> {
        while let Some(open) = self.open.pop_if(|open| open.depth >= entry.depth) {
            self.abandon(open, None, sink)?;
        }
        let earliest = self.earliest_after(self.orphans.len());
        if entry.depth == 0 {
            self.orphans.clear();
        }
        let open = Open {
            tag: sink.entry(self.tid, self.now, entry)?,
            site: entry.site,
            depth: entry.depth,
            poll: entry.poll,
            awaited_by: self.innermost_async_call(),
            entered: self.now,
            gaps: self.gaps,
            earliest,
            words: self.words.len(),
            orphans: self.orphans.len(),
        };
        if let args @ [_, ..] = entry.args.words() {
            self.words.try_reserve(args.len())?;
            self.words.extend_from_slice(args);
        }
        push(&mut self.open, open)
    }

    #[inline]
    pub fn exit(
        &mut self,
        exit: &Exit<'_>,
        timebase: &Timebase,
        sink: &mut impl Sink<Tag = T>,
    ) -> Allocated<()> {
        let nanos = timebase.nanos_in(exit.duration);
        let began = timebase.tells_time().then(|| self.now.saturating_sub(nanos));
        let (site, depth, close) = (exit.site, exit.depth, Close::Exit(*exit));
        self.close(Known { site, depth, began, nanos, close }, sink)
    }

    pub fn instant(
        &mut self,
        record: &Record<'_>,
        words: &[u32],
        sink: &mut impl Sink<Tag = T>,
    ) -> Allocated<()> {
        let Some(tag) = sink.instant(self.now, record, words)? else { return Ok(()) };
        let child = Child { tag, start: self.now, end: self.now, nanos: 0, depth: u16::MAX };
        push(&mut self.orphans, child)
    }

    /// Ends the calls that have no exit. One is open if the program says that it is running, or if
    /// no record can be missing since the thread's last.
    pub fn finish(mut self, ending: &Ending<'_>, sink: &mut impl Sink<Tag = T>) -> Allocated<()> {
        let trusted_from = ending.open_calls.map_or(ending.complete_from, |open| open.copied);
        let is_up_to_date = self.now >= trusted_from;
        (self.before, self.now) = (self.now, self.now.max(ending.now));
        while let Some(RunningCall { site, depth, start, .. }) = self.running.pop() {
            if is_up_to_date {
                self.keep_open(depth.saturating_add(1), sink)?;
            }
            let nanos = self.now.saturating_sub(start);
            self.close(Known { site, depth, began: Some(start), nanos, close: Close::Open }, sink)?;
        }
        if is_up_to_date {
            self.keep_open(0, sink)?;
        }
        while let Some(open) = self.open.pop() {
            self.abandon(open, None, sink)?;
        }
        Ok(())
    }

    /// Takes the calls at `depth` and deeper to be running still.
    fn keep_open(&mut self, depth: u16, sink: &mut impl Sink<Tag = T>) -> Allocated<()> {
        while let Some(open) = self.open.pop_if(|open| open.depth >= depth) {
            let children = open.orphans..self.orphans.len();
            let time = open.entered..self.end_after(&children, self.now);
            self.give(open.site, open.depth, time, Some(open), Close::Open, 0, children, sink)?;
        }
        Ok(())
    }

    #[inline]
    fn close(&mut self, known: Known<'_>, sink: &mut impl Sink<Tag = T>) -> Allocated<()> {
        while let Some(open) = self.open.pop_if(|open| open.depth >= known.depth) {
            if self.is_same_call(&open, &known) {
                return self.close_entered(open, known, sink);
            }
            self.abandon(open, known.began.filter(|&began| began > open.entered), sink)?;
        }
        self.close_unentered(known, sink)
    }

    /// False also where `open` lost its exit, and `known` is a later call that lost its entry.
    #[inline]
    fn is_same_call(&self, open: &Open<T>, known: &Known<'_>) -> bool {
        if (open.site, open.depth) != (known.site, known.depth) {
            return false;
        }
        if let Close::Exit(Exit { totals: Some(totals), .. }) = known.close
            && open.poll.is_none_or(|poll| poll.call != totals.call)
        {
            return false;
        }
        let slack = 1000 + known.nanos / 1024;
        let due = open.entered.saturating_add(known.nanos).saturating_add(slack);
        if known.began.is_none() || self.now <= due {
            return true;
        }
        // A late exit alone proves nothing: a thread can be preempted before its exit is stamped.
        let last_child = self.orphans[open.orphans..].last();
        matches!(known.close, Close::Exit(_))
            && open.gaps == self.gaps
            && last_child.is_none_or(|child| child.end <= due)
    }

    /// Ends a call whose exit is missing, at the thread's previous record. If another call is known
    /// to begin at `limit`, it ends before that.
    #[cold]
    fn abandon(
        &mut self,
        open: Open<T>,
        limit: Option<u64>,
        sink: &mut impl Sink<Tag = T>,
    ) -> Allocated<()> {
        let later = &self.orphans[open.orphans..];
        let count = later.partition_point(|child| limit.is_none_or(|limit| child.start < limit));
        let is_limited = count < later.len() || limit.is_some_and(|limit| limit < self.before);
        let children = open.orphans..open.orphans + count;
        let end = self.end_after(&children, if is_limited { 0 } else { self.before });
        let time = open.entered..end.max(open.entered);
        self.give(open.site, open.depth, time, Some(open), Close::Lost, 0, children, sink)
    }

    /// Ends a call that has its entry. Either record is stamped late if the thread was preempted
    /// while writing it, so the slice is placed by the earlier of the starts that the two give.
    #[inline]
    fn close_entered(
        &mut self,
        open: Open<T>,
        Known { site, depth, began, nanos, close }: Known<'_>,
        sink: &mut impl Sink<Tag = T>,
    ) -> Allocated<()> {
        let start = began.unwrap_or(u64::MAX).max(open.earliest).min(open.entered);
        let end = began.map_or(self.now, |_| start.saturating_add(nanos).min(self.now));
        let children = open.orphans..self.orphans.len();
        let time = start..self.end_after(&children, end);
        self.give(site, depth, time, Some(open), close, nanos, children, sink)
    }

    /// Ends a call that has no entry. It takes in the deeper slices since it began.
    fn close_unentered(
        &mut self,
        Known { site, depth, began, nanos, close }: Known<'_>,
        sink: &mut impl Sink<Tag = T>,
    ) -> Allocated<()> {
        let candidates = &self.orphans[self.open.last().map_or(0, |open| open.orphans)..];
        let is_inside = |child: &&Child<T>| child.depth > depth && child.end >= began.unwrap_or(0);
        let first = self.orphans.len() - candidates.iter().rev().take_while(is_inside).count();
        let latest = self.orphans.get(first).map_or(self.now, |child| child.start);
        let start = began.unwrap_or(latest).max(self.earliest_after(first)).min(latest);
        let children = first..self.orphans.len();
        let time = start..self.end_after(&children, self.now);
        self.give(site, depth, time, None, close, nanos, children, sink)
    }

    /// The earliest start of a slice in the innermost open call, after so many of `orphans`.
    #[inline]
    fn earliest_after(&self, orphans: usize) -> u64 {
        let sibling = self.orphans[..orphans].last().map(|sibling| sibling.end);
        let parent = self.open.last().map(|parent| parent.entered);
        sibling.max(parent).map_or(0, |time| time.saturating_add(1))
    }

    /// `end`, or later if that is needed to outlast the `children`.
    #[inline]
    fn end_after(&self, children: &Range<usize>, end: u64) -> u64 {
        let last = self.orphans[children.clone()].last();
        last.map_or(end, |child| child.end.saturating_add(1).max(end))
    }

    #[inline]
    fn innermost_async_call(&self) -> Option<CallId> {
        self.open.last().and_then(|open| open.poll.map(|poll| poll.call).or(open.awaited_by))
    }

    /// Gives out a slice, which takes its children's place among the orphans.
    #[inline(always)]
    #[allow(clippy::too_many_arguments)]
    fn give<S: Sink<Tag = T>>(
        &mut self,
        site: SiteId,
        depth: u16,
        Range { start, mut end }: Range<u64>,
        open: Option<Open<T>>,
        close: Close<'_>,
        nanos: u64,
        children: Range<usize>,
        sink: &mut S,
    ) -> Allocated<()> {
        if let Some(next) = self.orphans.get(children.end) {
            end = end.min(next.start);
        }
        let inside = &self.orphans[children.clone()];
        let words = open.map_or(self.words.len(), |open| open.words);
        let args = Values::new(&self.words[words..]);
        let entry = open.map(|open| (Entry { site, depth, poll: open.poll, args }, open.tag));
        let (exit, nanos) = match close {
            Close::Exit(exit) => (Some((exit, self.now)), nanos),
            _ => (None, inside.iter().fold(0, |sum, child| child.nanos.saturating_add(sum))),
        };
        let tag = sink.slice(&Slice {
            tid: self.tid,
            site,
            start,
            end,
            nanos,
            entry,
            exit,
            is_open: matches!(close, Close::Open),
            awaited_by: self.innermost_async_call(),
            children: inside,
        })?;
        self.words.truncate(words);
        // Later slices begin after this one, whose end may have been moved past the thread's time.
        self.now = self.now.max(end.saturating_add(u64::from(matches!(close, Close::Lost))));
        let child = Child { tag, start, end, nanos, depth };
        if children.end < self.orphans.len() {
            self.orphans.try_reserve(1)?;
            self.orphans.splice(children, [child]);
            return Ok(());
        }
        // Nothing is around an outermost call, so what came before it is of no more use.
        self.orphans.truncate(if depth == 0 { 0 } else { children.start });
        if !S::NEEDS_CHILDREN {
            self.merge_old_children();
        }
        push(&mut self.orphans, child)
    }

    /// Merges the older half of the innermost open call's children, if there are very many.
    fn merge_old_children(&mut self) {
        let first = self.open.last().map_or(0, |open| open.orphans);
        if self.orphans.len() - first > MAX_CHILDREN {
            let last = self.orphans.drain(first + 1..first + MAX_CHILDREN / 2).next_back();
            let merged = &mut self.orphans[first];
            merged.end = last.map_or(merged.end, |last| last.end);
        }
    }
}
