//! Records into call trees, in one pass, whichever threads and CPUs the calls ran on.
//!
//! Any record may be missing. A call whose entry is missing is made at its exit, and then adopts
//! what its thread did in the meantime.

mod coverage;
mod forest;
mod unfinished;

use std::collections::HashMap;

use ftrace_ring::Record;

pub use coverage::Coverage;
pub use forest::{Allocated, Fate, Forest, Id, Node, Start, What, push};
pub use unfinished::Present;

use crate::clock::{self, Clock};
use crate::open_calls::Waiting;
use crate::record::{self, Body, CallId, End, Entry, Exit, Totals};
use crate::site::SiteId;

/// An open call or poll on a thread.
#[derive(Clone, Copy)]
struct Frame {
    node: Id,
    site: SiteId,
    depth: u16,
    call: Option<CallId>,
    start: u64,
    /// How many orphans the thread had at the entry.
    orphans: usize,
    /// Whether a poll inside this one has ended pending.
    has_pending: bool,
    /// Whether anything was recorded inside.
    has_content: bool,
}

#[derive(Default)]
struct Thread {
    tid: u32,
    frames: Vec<Frame>,
    /// Nodes whose parents' entries are missing, oldest first, each with its depth.
    orphans: Vec<(Id, u16)>,
    /// The time of its latest record.
    last: u64,
}

/// An async call that has not ended.
#[derive(Clone, Copy)]
struct Active {
    node: Id,
    /// Since when it has been suspended, if it is and no call inside accounts for that.
    waits_since: Option<u64>,
    /// Its last wait, if it has done nothing since.
    wait: Option<Id>,
}

#[derive(Default)]
struct Stitcher<'a> {
    forest: Forest<'a>,
    active: HashMap<CallId, Active>,
    /// The open calls known from outside the records, less those that the records see end.
    waiting: HashMap<CallId, Waiting>,
}

/// The trees of `records`, which are in the order of a `clock` that tells time.
pub fn stitch<'a>(
    records: impl Iterator<Item = Record<'a>>,
    clock: Clock,
    present: Option<&Present>,
) -> Allocated<(Forest<'a>, Coverage)> {
    let (mut stitcher, mut coverage) = (Stitcher::default(), Coverage::default());
    let waiting = present.map_or(&[][..], |present| &present.waiting);
    stitcher.waiting.try_reserve(waiting.len())?;
    stitcher.waiting.extend(waiting.iter().map(|waiting| (waiting.call, *waiting)));
    let mut threads = Threads::default();
    for raw in records {
        let time = clock.shown(raw.time);
        coverage.count(raw, time)?;
        let Some(record::Record { tid, body }) = record::decode(raw.words) else { continue };
        let thread = threads.get(tid)?;
        match body {
            Body::Entry(entry) => {
                coverage.has_entries = true;
                stitcher.entry(thread, time, &entry, raw.words)?;
            }
            Body::Exit(exit) => stitcher.exit(thread, time, &exit, raw.words)?,
            Body::Spawn(call) => stitcher.spawn(thread, time, call)?,
            Body::Function { .. } => {}
            _ => {
                let node = stitcher.add(thread, What::Remark, time, None)?;
                stitcher.forest[node].head = stitcher.forest.keep(raw.words)?;
            }
        }
        thread.last = time;
    }
    stitcher.settle(threads, &coverage, present)?;
    stitcher.forest.link();
    Ok((stitcher.forest, coverage))
}

#[derive(Default)]
struct Threads {
    all: Vec<Thread>,
    places: HashMap<u32, usize>,
    /// Recent places, by the low bits of the id. Hashing would cost as much as all the rest.
    recent: [usize; 32],
}

impl Threads {
    fn get(&mut self, tid: u32) -> Allocated<&mut Thread> {
        let place = &mut self.recent[tid as usize % 32];
        if self.all.get(*place).is_none_or(|thread| thread.tid != tid) {
            self.places.try_reserve(1)?;
            *place = *self.places.entry(tid).or_insert(self.all.len());
            if *place == self.all.len() {
                push(&mut self.all, Thread { tid, ..Thread::default() })?;
            }
        }
        Ok(&mut self.all[*place])
    }
}

impl<'a> Stitcher<'a> {
    /// A new node in the thread's innermost call. Only calls know their depth.
    fn add(
        &mut self,
        thread: &mut Thread,
        what: What,
        time: u64,
        depth: Option<u16>,
    ) -> Allocated<Id> {
        let outer = thread.frames.last_mut();
        let parent = outer.as_ref().map(|frame| frame.node);
        let node = self.forest.add(Node::new(what, time, thread.tid, parent))?;
        let has_its_parent = match (outer, depth) {
            (Some(outer), _) => {
                outer.has_content = true;
                depth.is_none_or(|depth| depth == outer.depth + 1)
            }
            (None, depth) => depth == Some(0),
        };
        if !has_its_parent {
            push(&mut thread.orphans, (node, depth.unwrap_or(u16::MAX)))?;
        }
        Ok(node)
    }

    fn activate(&mut self, call: CallId, node: Id, waits_since: Option<u64>) -> Allocated<()> {
        self.active.try_reserve(1)?;
        self.active.insert(call, Active { node, waits_since, wait: None });
        self.forest[node].fate = Fate::Suspended;
        Ok(())
    }

    fn spawn(&mut self, thread: &mut Thread, time: u64, call: CallId) -> Allocated<()> {
        let node = self.add(thread, What::Spawned, time, None)?;
        self.activate(call, node, Some(time))
    }

    /// Gives up on the open calls at `depth` and deeper, whose exits are missing.
    fn abandon(&mut self, thread: &mut Thread, depth: u16) {
        while let Some(frame) = thread.frames.pop_if(|frame| frame.depth >= depth) {
            self.count_busy(&frame, thread.last);
            self.forest[frame.node].has_gaps = true;
        }
    }

    /// Counts a call or a poll that has no exit as busy until `time`.
    fn count_busy(&mut self, frame: &Frame, time: u64) {
        let node = &mut self.forest[frame.node];
        node.reach(time);
        node.busy = node.busy.saturating_add(time.saturating_sub(frame.start));
        node.polls = node.polls.saturating_add(frame.call.is_some().into());
    }

    fn entry(
        &mut self,
        thread: &mut Thread,
        time: u64,
        entry: &Entry<'_>,
        words: &'a [u32],
    ) -> Allocated<()> {
        let &Entry { site, depth, poll, args } = entry;
        self.abandon(thread, depth);
        let call = poll.map(|poll| poll.call);
        let node = match call.map(|call| self.resume(thread, call, time)).transpose()?.flatten() {
            Some(node) => node,
            None => {
                let node = self.add(thread, What::Call(site), time, Some(depth))?;
                if let Some(poll) = poll {
                    self.activate(poll.call, node, None)?;
                    self.forest[node].began =
                        if poll.is_first { Start::Recorded } else { Start::Unknown };
                }
                node
            }
        };
        if args.words_left() > 0 {
            self.forest[node].head = self.forest.keep(words)?;
        }
        let orphans = thread.orphans.len();
        let (has_pending, has_content) = (false, false);
        let frame =
            Frame { node, site, depth, call, start: time, orphans, has_pending, has_content };
        push(&mut thread.frames, frame)
    }

    /// The node of `call`, if it has one, as a new poll of it begins.
    fn resume(&mut self, thread: &mut Thread, call: CallId, time: u64) -> Allocated<Option<Id>> {
        let Some(active) = self.active.get_mut(&call) else { return Ok(None) };
        end_wait(&mut self.forest, active, time)?;
        let node = active.node;
        if let Some(outer) = thread.frames.last_mut() {
            outer.has_content = true;
            // The poll that it was first seen in had no entry, and so belongs to no known call.
            let parent = self.forest[node].parent.map(|parent| self.forest[parent].began);
            if parent == Some(Start::Stray) && self.forest[node].what != What::Spawned {
                self.forest[node].parent = Some(outer.node);
            }
        }
        Ok(Some(node))
    }

    fn exit(
        &mut self,
        thread: &mut Thread,
        time: u64,
        exit: &Exit<'_>,
        words: &'a [u32],
    ) -> Allocated<()> {
        let duration = clock::nanos_in(exit.duration);
        let call = exit.totals.map(|totals| totals.call);
        let frame = self.pop(thread, exit.site, exit.depth, call, time.saturating_sub(duration))?;
        let node = &mut self.forest[frame.node];
        node.busy = node.busy.saturating_add(duration);
        let is_poll = frame.call.is_some() || exit.end == End::Pending;
        node.polls = node.polls.saturating_add((is_poll && exit.end != End::Cancelled).into());
        node.fate = match exit.end {
            End::Returned => Fate::Returned,
            End::Panicked => Fate::Panicked,
            End::Cancelled => Fate::Cancelled,
            End::Pending => {
                self.suspend(thread, &frame, time);
                return Ok(());
            }
        };
        match exit.totals {
            // It counts from the spawning, which is before its first poll.
            _ if node.what == What::Spawned => node.reach(time),
            Some(totals) => take_totals(node, totals, time),
            None => node.wall = duration,
        }
        if exit.retval.words_left() > 0 {
            self.forest[frame.node].tail = self.forest.keep(words)?;
        }
        if let Some(call) = frame.call {
            self.active.remove(&call);
            self.waiting.remove(&call);
        }
        Ok(())
    }

    /// Takes the frame of a call or a poll that began at `start`, or makes up for its lack.
    fn pop(
        &mut self,
        thread: &mut Thread,
        site: SiteId,
        depth: u16,
        call: Option<CallId>,
        start: u64,
    ) -> Allocated<Frame> {
        self.abandon(thread, depth + 1);
        let is_it = |frame: &mut Frame| {
            (frame.site, frame.depth) == (site, depth) && (call.is_none() || call == frame.call)
        };
        if let Some(frame) = thread.frames.pop_if(is_it) {
            thread.orphans.truncate(frame.orphans);
            return Ok(frame);
        }
        self.abandon(thread, depth);

        let floor = thread.frames.last().map_or(0, |outer| outer.orphans);
        let candidates = thread.orphans.get(floor..).unwrap_or_default().iter().rev();
        let is_inside =
            |&&(id, inner): &&(Id, u16)| inner > depth && self.forest[id].end() >= start;
        let (count, len) = (candidates.take_while(is_inside).count(), thread.orphans.len());
        let node = match call.and_then(|call| self.active.get(&call)) {
            Some(active) => {
                self.forest[active.node].has_gaps = true;
                active.node
            }
            None => {
                let node = self.add(thread, What::Call(site), start, Some(depth))?;
                self.forest[node].began = Start::Inferred;
                node
            }
        };
        for (orphan, _) in thread.orphans.drain(len - count..len).filter(|&(id, _)| id != node) {
            self.forest[orphan].parent = Some(node);
        }
        let (orphans, has_pending, has_content) = (0, false, false);
        Ok(Frame { node, site, depth, call, start, orphans, has_pending, has_content })
    }

    fn suspend(&mut self, thread: &mut Thread, frame: &Frame, time: u64) {
        self.forest[frame.node].reach(time);
        if let Some(outer) = thread.frames.last_mut() {
            outer.has_pending = true;
        }
        match frame.call.and_then(|call| self.active.get_mut(&call)) {
            Some(active) => {
                active.waits_since = (!frame.has_pending).then_some(time);
                // What a task waits for before its first poll is only its turn.
                let goes_on = !frame.has_content && self.forest[frame.node].polls > 1;
                active.wait = active.wait.filter(|_| goes_on);
            }
            None => self.forest[frame.node].began = Start::Stray,
        }
    }
}

/// Notes that the call's wait, if it has one, lasted until `time`.
fn end_wait(forest: &mut Forest<'_>, active: &mut Active, time: u64) -> Allocated<Option<Id>> {
    let Some(since) = active.waits_since.take() else { return Ok(None) };
    let fresh = Node::new(What::Wait, since, forest[active.node].tid, Some(active.node));
    let wait = active.wait.map_or_else(|| forest.add(fresh), Ok)?;
    forest[wait].reach(time);
    active.wait = Some(wait);
    Ok(active.wait)
}

/// Prefers what a call has counted itself to what its records add up to.
fn take_totals(node: &mut Node, totals: Totals, time: u64) {
    let wall = clock::nanos_in(totals.wall);
    node.has_gaps |= node.polls < totals.polls;
    match node.began {
        Start::Recorded => {}
        Start::Unknown if !node.has_gaps => node.began = Start::Untraced,
        _ => node.began_at(time.saturating_sub(wall)),
    }
    (node.wall, node.busy, node.polls) = (wall, clock::nanos_in(totals.busy), totals.polls);
}
