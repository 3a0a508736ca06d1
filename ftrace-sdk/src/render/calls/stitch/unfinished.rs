//! The calls that the records do not see end: which of them are open, and since when.

use super::forest::{Allocated, Fate, Id, Node, Start, What, push};
use super::{Coverage, Stitcher, Threads, end_wait};
use crate::open_calls::{Running, Waiting};

/// What the live program knows of its open calls. Times are nanoseconds of the records' clock.
pub struct Present {
    /// Just before the records were copied.
    pub copied: u64,
    pub now: u64,
    pub is_recording: bool,
    /// Outermost async calls, as of `copied`.
    pub waiting: Vec<Waiting>,
    /// How many more there are than `waiting` has.
    pub unlisted: u64,
    /// Calls and polls that have been on their threads since before `copied`, outermost first.
    pub running: Vec<Running>,
}

impl Stitcher<'_> {
    pub(super) fn settle(
        &mut self,
        mut threads: Threads,
        coverage: &Coverage,
        present: Option<&Present>,
    ) -> Allocated<()> {
        let now = present.map_or(coverage.last, |present| present.now.max(coverage.last));
        // Whatever was last heard of before this may have ended unrecorded.
        let trusted_from = present.map_or(coverage.whole_from, |present| present.copied);

        for running in present.iter().flat_map(|present| present.running.iter().rev()) {
            let thread = threads.get(running.tid)?;
            if thread.last >= trusted_from {
                self.keep_open(thread, running.depth + 1, now);
            }
            let frame = self.pop(thread, running.site, running.depth, None, running.start)?;
            self.count_busy(&frame, now);
            self.forest[frame.node].fate = Fate::Open;
        }
        for thread in &mut threads.all {
            match thread.last >= trusted_from {
                true => self.keep_open(thread, 0, now),
                false => self.abandon(thread, 0),
            }
        }

        for waiting in std::mem::take(&mut self.waiting).into_values() {
            let mut fresh = Node::new(What::Call(waiting.site), waiting.start, waiting.tid, None);
            fresh.began = Start::Unknown;
            let id = match self.active.get(&waiting.call) {
                Some(active) => active.node,
                None => self.forest.add(fresh)?,
            };
            let node = &mut self.forest[id];
            if node.began != Start::Recorded {
                node.began_at(waiting.start);
                node.has_gaps = true;
            }
            node.fate = Fate::Open;
            node.reach(now);
        }

        let is_listed = present.is_some_and(|present| present.unlisted == 0);
        let open_if_seen_from = if is_listed { trusted_from } else { coverage.whole_from };
        let heard_until =
            if present.is_none_or(|present| present.is_recording) { now } else { coverage.last };
        let mut path = Vec::new();
        for mut active in std::mem::take(&mut self.active).into_values() {
            self.decide(active.node, open_if_seen_from, &mut path)?;
            if self.forest[active.node].fate == Fate::Open {
                self.forest[active.node].reach(now);
                if let Some(wait) = end_wait(&mut self.forest, &mut active, heard_until)? {
                    self.forest[wait].fate = Fate::Open;
                }
            }
        }
        Ok(())
    }

    /// Takes the thread's calls at `depth` and deeper to be running still.
    fn keep_open(&mut self, thread: &mut super::Thread, depth: u16, now: u64) {
        while let Some(frame) = thread.frames.pop_if(|frame| frame.depth >= depth) {
            self.count_busy(&frame, now);
            self.forest[frame.node].fate = Fate::Open;
        }
    }

    /// A suspended call shares the fate of an unfinished async call that it is awaited by.
    /// Failing that, it is open if it was seen at `recent` or later.
    fn decide(&mut self, id: Id, recent: u64, path: &mut Vec<Id>) -> Allocated<()> {
        let mut next = Some(id);
        let mut is_open = false;
        while let Some(id) = next {
            let node = self.forest[id];
            if node.fate != Fate::Suspended {
                is_open |= node.fate == Fate::Open && node.polls > 0;
                break;
            }
            self.forest[id].fate = Fate::Unknown;
            push(path, id)?;
            is_open = node.end() >= recent;
            next = node.parent.filter(|_| node.what != What::Spawned);
        }
        for id in path.drain(..).filter(|_| is_open) {
            self.forest[id].fate = Fate::Open;
        }
        Ok(())
    }
}
