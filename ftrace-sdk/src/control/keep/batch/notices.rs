//! How a batch holds its notices.

use std::ops::Range;

use crate::control::keep::stats::{LabelId, Labelled};
use crate::hook::notice::ShortPoll;
use crate::record::SiteId;

/// The size of [`FirstPolls`]. Calls' ids come nearly in sequence, so few collide.
pub const SLOTS: usize = 1 << 15;

/// What becomes of a request. Only its first poll and its last say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Undecided,
    /// The tracker gets its notices.
    Followed,
    /// It has been counted, and is not wanted.
    Done,
}

/// Whether a poll has been given the label for its value of `by`. See [`Labelled`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Split {
    No,
    Yes,
    PastLimit,
}

/// The notice of a poll, in half a cache line.
#[derive(Clone, Copy)]
pub struct Poll {
    pub time: u64,
    pub words: ShortPoll,
    pub label: LabelId,
    pub split: Split,
    pub fate: Fate,
}

impl Poll {
    /// Whether a call of `site` began with it, on that thread and at that time.
    #[inline(always)]
    pub fn begins(&self, tid: u32, site: SiteId, start: u64) -> bool {
        let poll = self.words.decode(self.time);
        (self.words.tid(), poll.site, poll.start, poll.is_first) == (tid, site, start, true)
    }

    pub fn label(&self) -> Option<Labelled> {
        let is_past_limit = self.split == Split::PastLimit;
        (self.split != Split::No).then_some(Labelled { id: Some(self.label), is_past_limit })
    }
}

/// Any other notice.
pub struct Other {
    pub time: u64,
    /// How many polls were taken before it.
    pub position: usize,
    /// Where it is in its batch's words. Empty once it has been dealt with.
    pub words: Range<usize>,
}

/// For a call's id modulo [`SLOTS`], the index of its first poll in a batch. It is never emptied, and
/// is checked when read. A call that has lost its slot to another is left to the tracker.
pub type FirstPolls = [u16; SLOTS + 1];

/// The index of the first poll of the call that the poll at `index` is of, if that is known.
#[inline(always)]
pub fn first_poll(polls: &[Poll], first_polls: &FirstPolls, index: usize) -> Option<usize> {
    let Poll { time, words, .. } = &polls[index];
    if words.is_first() {
        return Some(index);
    }
    let first = usize::from(first_polls[words.decode(*time).call as usize % SLOTS]);
    polls.get(first)?.words.precedes(words).then_some(first)
}
