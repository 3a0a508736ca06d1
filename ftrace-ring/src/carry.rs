//! Carries a closed ring's newest records into its successor, where writers are already at work.
//!
//! The records go into the sequences just before the successor's first, newest first. Writers
//! move up from there and the carry moves down, so they meet only when the ring is full.

use std::ops::Range;

use crate::decode::Progress;
use crate::page::{MARK_WORDS, Mark, PAGE_WORDS, ROOM, join};
use crate::read::View;
use crate::ring::{Head, Ring};
use crate::sync::{AcqRel, Relaxed, Release, SeqCst, fence};

/// How many pages of a successor with `pages` pages to set aside for what `old` holds.
pub(crate) fn pages_to_carry(old: &View, pages: usize) -> usize {
    // `old` still grows. Of the pages left over, half are for that, and half for the writers.
    let used = old.page_count();
    let wanted = used + pages.saturating_sub(used).div_ceil(2);
    wanted.min(old.head.pages).min(pages - 1)
}

/// Carries `old` into at most `pages` pages of `ring`, which was opened at `origin`.
pub(crate) fn carry(old: &View, ring: &Ring, origin: Head, pages: usize) {
    let renumber = |number: u64| origin.number.saturating_sub(old.head.number - number);
    let mut filler =
        Filler { ring, origin, free: origin.sequence + 1 - pages as u64..origin.sequence + 1 };
    // Pages that fit together are joined, or each resize would leave one more nearly empty.
    let mut joined = [0; ROOM];
    let mut start = ROOM;
    let mut page = [0; PAGE_WORDS];
    for sequence in old.sequences().rev() {
        let used = match old.read_page(sequence, &mut page) {
            Some(0) => continue,
            Some(used) => used,
            None => break,
        };
        if start < ROOM && used <= start + MARK_WORDS {
            start += MARK_WORDS;
        } else if start < ROOM {
            filler.fill(&joined[start..]);
            start = ROOM;
        }
        if filler.free.is_empty() {
            break;
        }
        let number = renumber(join(page[1], page[2]));
        page[..MARK_WORDS].copy_from_slice(&Mark::Number.encode(number));
        start -= used;
        joined[start..][..used].copy_from_slice(&page[..used]);
    }
    if start < ROOM {
        filler.fill(&joined[start..]);
    }
    ring.tail.fetch_max(filler.free.end, AcqRel);
    let progress = Progress { next: renumber(old.progress.next), ..old.progress };
    ring.set_bookmark(renumber(old.floor), progress);
}

struct Filler<'a> {
    ring: &'a Ring,
    origin: Head,
    free: Range<u64>,
}

impl Filler<'_> {
    /// Makes `words` the page of the highest free sequence, unless the writers have taken it.
    fn fill(&mut self, words: &[u32]) {
        self.ring.touched.store(true, Relaxed);
        while let Some(sequence) = self.free.next_back() {
            let page = self.origin.page_of(sequence);
            let slot = &self.ring.slots[page];
            if !slot.try_pin() {
                continue;
            }
            // Writers claim and then look at the pin; this pins and then claims. One sees the other.
            if slot.claim.fetch_max(sequence, SeqCst) <= sequence {
                // A reader that sees one of these words must also see the claim.
                fence(Release);
                for (to, word) in self.ring.words[page * PAGE_WORDS..].iter().zip(words) {
                    to.store(*word, Relaxed);
                }
                slot.raise_end(sequence, words.len());
            } else {
                self.free.start = self.free.end;
            }
            slot.unpin();
            return;
        }
    }
}
