//! Merges the records of several rings by time.

use crate::decode::{Decoder, Entry};
use crate::{Record, Records};

/// A ring's next time, and the ring's index. The lower index wins a tie.
pub(crate) type Key = (u64, usize);

/// A binary min-heap of rings, ordered by the time of their next record. The caller supplies the
/// storage, so that the crash reader needs no allocator.
#[derive(Clone, Debug)]
pub(crate) struct Queue<S> {
    keys: S,
    len: usize,
}

impl<S: AsMut<[Key]>> Queue<S> {
    /// A queue of the first `len` of `keys`.
    pub(crate) fn new(keys: S, len: usize) -> Self {
        let mut queue = Self { keys, len };
        for index in (0..len / 2).rev() {
            queue.sink(index);
        }
        queue
    }

    /// The ring whose next record is the oldest.
    #[inline]
    pub(crate) fn first(&mut self) -> Option<usize> {
        self.keys.as_mut()[..self.len].first().map(|key| key.1)
    }

    /// Reorders the heap after the first ring has advanced to `next`. `None` removes that ring.
    #[inline]
    pub(crate) fn update_first(&mut self, next: Option<Entry>) {
        let keys = self.keys.as_mut();
        match next {
            Some(entry) => keys[0].0 = entry.time,
            None => {
                self.len -= 1;
                keys[0] = keys[self.len];
            }
        }
        self.sink(0);
    }

    #[inline]
    fn sink(&mut self, mut at: usize) {
        let keys = &mut self.keys.as_mut()[..self.len];
        let Some(&key) = keys.get(at) else { return };
        // A 128-bit comparison needs no branch, which matters because the outcome is unpredictable.
        let rank = |key: Key| u128::from(key.0) << 64 | key.1 as u128;
        while 2 * at + 1 < keys.len() {
            let (left, right) = (2 * at + 1, (2 * at + 2).min(keys.len() - 1));
            let child = left + usize::from(rank(keys[right]) < rank(keys[left]));
            if rank(key) < rank(keys[child]) {
                break;
            }
            keys[at] = keys[child];
            at = child;
        }
        keys[at] = key;
    }
}

/// A decoder that has already decoded its next record.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lookahead {
    decoder: Decoder,
    pub(crate) next: Option<Entry>,
}

impl Lookahead {
    pub(crate) fn new(mut decoder: Decoder, words: &[u32]) -> Self {
        let next = decoder.next(words);
        Self { decoder, next }
    }

    #[inline]
    pub(crate) fn advance(&mut self, words: &[u32]) -> Option<Entry> {
        std::mem::replace(&mut self.next, self.decoder.next(words))
    }

    /// How many of the lane's drops came before the last record that was decoded.
    pub(crate) fn dropped(&self) -> u64 {
        self.decoder.progress.dropped
    }
}

/// A position in [`Records`], oldest first. It borrows nothing, so it can be kept beside them.
///
/// Give every call the records that it was made for.
#[derive(Clone, Debug)]
pub struct Merge {
    rings: Vec<Lookahead>,
    queue: Queue<Vec<Key>>,
    /// The ring of the last record. It stays first in the queue until the next is asked for.
    last: Option<usize>,
}

impl Merge {
    /// The position before the oldest record.
    pub fn new(records: &Records) -> Self {
        Self::among(records, |_| true)
    }

    /// As [`new`](Self::new), but it skips the records of all other CPUs.
    pub fn of_cpu(records: &Records, cpu: usize) -> Self {
        Self::among(records, |of| of == cpu)
    }

    fn among(records: &Records, wants: impl Fn(usize) -> bool) -> Self {
        let runs = records.runs.iter();
        let rings: Vec<_> = runs.map(|run| Lookahead::new(run.start, &run.words)).collect();
        let key = |(index, ring): (usize, &Lookahead)| Some((ring.next?.time, index));
        let wanted = rings.iter().enumerate().filter(|&(index, _)| wants(records.runs[index].cpu));
        let keys: Vec<_> = wanted.filter_map(key).collect();
        let len = keys.len();
        Self { rings, queue: Queue::new(keys, len), last: None }
    }

    /// The next record by time.
    #[inline]
    pub fn next<'a>(&mut self, records: &'a Records) -> Option<Record<'a>> {
        if let Some(last) = self.last {
            self.queue.update_first(self.rings[last].next);
        }
        self.last = self.queue.first();
        self.advance_ring(records)
    }

    /// The record that follows the last one returned in its own ring.
    #[inline]
    #[doc(hidden)]
    pub fn peek_ring<'a>(&self, records: &'a Records) -> Option<Record<'a>> {
        let run = records.runs.get(self.last?)?;
        Record::at(self.rings[self.last?].next?, run.cpu, &run.words)
    }

    /// Skips the record that [`peek_ring`](Self::peek_ring) returns.
    #[inline]
    #[doc(hidden)]
    pub fn skip_peeked(&mut self, records: &Records) {
        self.advance_ring(records);
    }

    #[inline]
    fn advance_ring<'a>(&mut self, records: &'a Records) -> Option<Record<'a>> {
        let run = records.runs.get(self.last?)?;
        Record::at(self.rings[self.last?].advance(&run.words)?, run.cpu, &run.words)
    }
}
