//! Turns copied pages back into records.

use crate::page::{BEHIND, LONG, MARK, MARK_WORDS, Mark, TYPE_BITS, join};

/// A reader's position in a ring, and the losses that it has seen so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Progress {
    /// The number of the first record that is neither read nor known to be overwritten.
    pub(crate) next: u64,
    /// The records before `next` that were overwritten unread.
    pub(crate) overrun: u64,
    /// The ring's count of dropped records, as far as this reader has reported it.
    pub(crate) dropped: u64,
    /// The time of the last record read.
    pub(crate) time: u64,
}

/// A decoded record. `start`, `payload` and `end` are indexes into the words that it came from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) time: u64,
    pub(crate) lost: u64,
    pub(crate) start: usize,
    pub(crate) payload: usize,
    pub(crate) end: usize,
}

impl Entry {
    pub(crate) fn bytes(&self) -> usize {
        (self.end - self.start) * 4
    }
}

/// A position in pages joined end to end. It borrows nothing: each step is given the words.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Decoder {
    pub(crate) progress: Progress,
    at: usize,
    number: u64,
    dropped: u64,
    earliest: u64,
}

impl Decoder {
    pub(crate) fn new(progress: Progress) -> Self {
        Self { progress, ..Self::default() }
    }

    /// The next unread record. After `None`, more pages may be added to `words`.
    #[inline]
    pub(crate) fn next(&mut self, words: &[u32]) -> Option<Entry> {
        loop {
            let start = self.at;
            let header = *words.get(start)?;
            let (payload, len) = match header % (1 << TYPE_BITS) {
                MARK => {
                    self.mark(header, join(*words.get(start + 1)?, *words.get(start + 2)?));
                    continue;
                }
                LONG => (start + 2, *words.get(start + 1)?),
                short => (start + 1, short),
            };
            let end = payload.checked_add(len as usize)?;
            if end > words.len() {
                return None;
            }
            self.at = end;
            let number = self.number;
            self.number = number.wrapping_add(1);
            let Some(overwritten) = number.checked_sub(self.progress.next) else {
                continue;
            };
            let dropped = self.dropped.saturating_sub(self.progress.dropped);
            self.progress = Progress {
                next: self.number,
                overrun: self.progress.overrun.saturating_add(overwritten),
                dropped: self.progress.dropped + dropped,
                time: self.progress.time.max(self.time(header)),
            };
            return Some(Entry {
                time: self.progress.time,
                lost: overwritten.saturating_add(dropped),
                start,
                payload,
                end,
            });
        }
    }

    /// Gives `each` the time, the losses and the payload of every unread record up to the time
    /// `until`. True if it has stopped before a later one. Quicker than calling [`Self::next`].
    #[inline(always)]
    pub(crate) fn read_until<'a>(
        &mut self,
        words: &'a [u32],
        until: u64,
        mut each: impl FnMut(u64, u64, &'a [u32]),
    ) -> bool {
        loop {
            let before = *self;
            let Some(entry) = self.next(words) else { return false };
            if entry.time > until {
                *self = before;
                return true;
            }
            each(entry.time, entry.lost, &words[entry.payload..entry.end]);

            // Up to the next mark, no record is skipped and none follows a loss.
            let (mut rest, mut time, mut number) = (&words[entry.end..], entry.time, self.number);
            while let Some((&header, after)) = rest.split_first()
                && let len @ ..LONG = header % (1 << TYPE_BITS)
                && let Some((payload, after)) = after.split_at_checked(len as usize)
                && self.time(header) <= until
            {
                (rest, time, number) = (after, time.max(self.time(header)), number.wrapping_add(1));
                each(time, 0, payload);
            }
            (self.at, self.number) = (words.len() - rest.len(), number);
            (self.progress.next, self.progress.time) = (number, time);
        }
    }

    /// The index of the next word, and the marks with which a new decoder could start there.
    pub(crate) fn marks(&self) -> (usize, [[u32; MARK_WORDS]; 3]) {
        let time = Mark::Time.encode(self.earliest.wrapping_add(BEHIND));
        (self.at, [Mark::Number.encode(self.number), Mark::Dropped.encode(self.dropped), time])
    }

    #[inline]
    fn mark(&mut self, header: u32, value: u64) {
        if header == Mark::Number.header() {
            self.number = value;
        } else if header == Mark::Dropped.header() {
            self.dropped = value;
        } else {
            self.earliest = value.wrapping_sub(BEHIND);
        }
        self.at += MARK_WORDS;
    }

    /// The record's full time: the first from `earliest` on whose low 27 bits are those in
    /// `header`.
    #[inline]
    fn time(&self, header: u32) -> u64 {
        let since = header.wrapping_sub((self.earliest as u32) << TYPE_BITS) >> TYPE_BITS;
        self.earliest.wrapping_add(u64::from(since))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn damaged_counts_do_not_overflow() {
        let page = [&Mark::Number.encode(u64::MAX)[..], &Mark::Dropped.encode(9), &[0]].concat();
        let (words, mut decoder) = (page.repeat(2), Decoder::default());
        let lost: Vec<_> = std::iter::from_fn(|| decoder.next(&words)).map(|it| it.lost).collect();
        assert_eq!(lost, [u64::MAX; 2]);
    }
}
