//! Copies pages out of a ring while writers continue. All readers are built on this.

use std::ops::Range;

use crate::decode::Progress;
use crate::page::PAGE_WORDS;
use crate::ring::{Head, Ring};
use crate::sync::{Acquire, Relaxed, fence};

/// The positions that bound a ring's unread records at one instant.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) ring: &'a Ring,
    pub(crate) head: Head,
    pub(crate) floor: u64,
    pub(crate) progress: Progress,
    /// The first sequence that may hold an unread record.
    pub(crate) oldest: u64,
}

impl<'a> View<'a> {
    /// Calls `head` last, so that the head is not behind the tail or the consumer's progress.
    pub(crate) fn new(ring: &'a Ring, head: impl FnOnce() -> Head) -> Self {
        // Clearing raises the floor and then the tail. Loading them in the opposite order means
        // that cleared records are never counted as overwritten.
        let tail = ring.tail.load(Acquire);
        let (floor, progress) = ring.bookmark();
        let head = head();
        Self {
            ring,
            head,
            floor,
            progress,
            oldest: tail.max((head.sequence + 1).saturating_sub(head.pages as u64)),
        }
    }

    /// How many records are unread, including those that are already overwritten.
    pub(crate) fn pending(&self) -> u64 {
        self.head.number.saturating_sub(self.progress.next)
    }

    /// The sequences to read, oldest first.
    pub(crate) fn sequences(&self) -> Range<u64> {
        match self.pending() {
            0 => 0..0,
            _ => self.oldest..self.head.sequence + 1,
        }
    }

    pub(crate) fn page_count(&self) -> usize {
        let Range { start, end } = self.sequences();
        end.saturating_sub(start) as usize
    }

    /// How many words of a page hold finished records. Zero if writers skipped the page;
    /// meaningless if it has been overwritten.
    pub(crate) fn used(&self, sequence: u64) -> usize {
        let slot = &self.ring.slots[self.head.page_of(sequence)];
        let current = self.head.used.filter(|_| sequence == self.head.sequence);
        current.or_else(|| slot.end(sequence)).unwrap_or(0)
    }

    /// Copies a page to the start of `out`, and returns its length, or `None` if it is overwritten.
    pub(crate) fn read_page(&self, sequence: u64, out: &mut [u32]) -> Option<usize> {
        let page = self.head.page_of(sequence);
        let claim = &self.ring.slots[page].claim;
        if claim.load(Relaxed) > sequence {
            return None;
        }
        let used = self.used(sequence);
        let words = &self.ring.words[page * PAGE_WORDS..][..used];
        for (to, word) in out[..used].iter_mut().zip(words) {
            *to = word.load(Relaxed);
        }
        // Keeps the copy before the load below. If a writer changed any word, that load sees its
        // claim.
        fence(Acquire);
        (claim.load(Relaxed) <= sequence).then_some(used)
    }

    /// Copies as many of the newest pages as fit in `out`. It starts with the oldest, which writers
    /// overwrite next. Returns how many words it copied, and how many pages were overwritten first.
    pub(crate) fn read_pages(&self, out: &mut [u32]) -> (usize, usize) {
        let (mut len, mut missed) = (0, 0);
        let excess = self.page_count().saturating_sub(out.len() / PAGE_WORDS);
        for sequence in self.sequences().skip(excess) {
            match self.read_page(sequence, &mut out[len..]) {
                Some(used) => len += used,
                None => missed += 1,
            }
        }
        (len, missed)
    }
}
