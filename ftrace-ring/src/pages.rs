//! Pages of one ring as plain words, so that they can be stored and read in another process.

use std::collections::TryReserveError;

use crate::decode::{Decoder, Progress};
use crate::merge::Lookahead;
use crate::page::{AHEAD, Mark, OPENING_WORDS, Prefix};
use crate::records::Run;
use crate::{Record, Records};

/// What a reader knew before the first word of some [`Pages`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bookmark {
    /// The number of the first unread record. Earlier ones are skipped, and a gap is a loss.
    pub next_record: u64,
    /// How many dropped records had been reported.
    pub dropped: u64,
    /// The time of the last record read. No record reads as earlier.
    pub time: u64,
}

/// Consecutive pages of one ring. The words may be anything: reading damaged ones never panics.
#[derive(Clone, Debug)]
pub struct Pages(Run);

/// A stretch of [`Pages`] that decodes alone: `opening` and then `words`, read from `bookmark`.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    /// Where reading starts.
    pub bookmark: Bookmark,
    /// The marks that held where the stretch was cut.
    pub opening: [u32; OPENING_WORDS],
    /// The rest.
    pub words: &'a [u32],
}

impl Records {
    /// The pages of each ring that has any, by CPU.
    #[doc(hidden)]
    pub fn into_pages(self) -> impl Iterator<Item = Pages> {
        self.runs.into_iter().map(Pages)
    }
}

impl Pages {
    /// Pages that were stored.
    pub fn new(cpu: usize, bookmark: Bookmark, words: Vec<u32>) -> Self {
        let Bookmark { next_record: next, dropped, time } = bookmark;
        Self(Run { cpu, words, start: Decoder::new(Progress { next, overrun: 0, dropped, time }) })
    }

    /// The CPU whose ring they are from.
    pub fn cpu(&self) -> usize {
        self.0.cpu
    }

    /// Their size in bytes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.0.words[..])
    }

    /// The position before the first record.
    pub fn start(&self) -> Position {
        Position(Lookahead::new(self.0.start, &self.0.words))
    }

    /// The records, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        let mut position = self.start();
        std::iter::from_fn(move || {
            let record = position.record(self)?;
            position.advance(self);
            Some(record)
        })
    }

    /// Gives `each` the records, oldest first. Quicker than [`Self::iter`].
    #[inline(always)]
    pub fn for_each<'a>(&'a self, mut each: impl FnMut(Record<'a>)) {
        let (mut decoder, cpu) = (self.0.start, self.0.cpu);
        decoder.read_until(
            &self.0.words,
            u64::MAX,
            #[inline(always)]
            |time, lost, words| each(Record { time, cpu, lost, words }),
        );
    }

    /// Cuts the records from `position` on into a piece of about `bytes`, and moves past them.
    pub fn cut(&self, position: &mut Cut, bytes: usize) -> Option<Piece<'_>> {
        let decoder = position.0.get_or_insert(self.0.start);
        let (Progress { next, dropped, time, .. }, (start, marks)) =
            (decoder.progress, decoder.marks());
        let mut end = start;
        while (end - start) * 4 < bytes
            && let Some(entry) = decoder.next(&self.0.words)
        {
            end = entry.end;
        }
        let mut opening = [0; OPENING_WORDS];
        opening.copy_from_slice(marks.as_flattened());
        let bookmark = Bookmark { next_record: next, dropped, time };
        (end > start).then(|| Piece { bookmark, opening, words: &self.0.words[start..end] })
    }
}

/// How far [`Pages::cut`] has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cut(Option<Decoder>);

/// A place in some [`Pages`]. It borrows nothing: give every call the same ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position(Lookahead);

impl Position {
    /// The time of the record here, or `None` at the end.
    #[inline]
    pub fn time(&self) -> Option<u64> {
        Some(self.0.next?.time)
    }

    /// The record here.
    #[inline]
    pub fn record<'a>(&self, pages: &'a Pages) -> Option<Record<'a>> {
        Record::at(self.0.next?, pages.0.cpu, &pages.0.words)
    }

    /// Moves to the next record.
    #[inline]
    pub fn advance(&mut self, pages: &Pages) {
        self.0.advance(&pages.0.words);
    }
}

/// Builds [`Pages`] from records that are given in order of time.
#[derive(Clone, Debug, Default)]
pub struct PagesBuilder {
    words: Vec<u32>,
    lost: u64,
    marked_time: Option<u64>,
}

impl PagesBuilder {
    /// Adds a record. Its `cpu` is ignored.
    pub fn push(&mut self, record: Record<'_>) -> Result<(), TryReserveError> {
        let mut prefix = Prefix::default();
        self.words.try_reserve(OPENING_WORDS + 2 + record.words.len())?;
        if record.lost > 0 {
            self.lost = self.lost.saturating_add(record.lost);
            prefix.mark(Mark::Dropped, self.lost);
        }
        if self.marked_time.is_none_or(|marked| record.time.wrapping_sub(marked) >= AHEAD) {
            self.marked_time = Some(record.time);
            prefix.mark(Mark::Time, record.time);
        }
        prefix.record(record.time, record.words);
        self.words.extend(prefix.words().iter().chain(record.words));
        Ok(())
    }

    /// The pages, as those of `cpu`.
    pub fn finish(mut self, cpu: usize) -> Pages {
        // They may be kept for long, under a budget that counts only their words.
        self.words.shrink_to_fit();
        Pages::new(cpu, Bookmark::default(), self.words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Buffer, Side};

    #[test]
    fn pieces_and_rebuilt_pages_hold_the_same_records_and_losses() {
        let buffer = Buffer::new();
        buffer.resize(None, 1 << 15).unwrap();
        for n in 0..2000u32 {
            if n % 50 == 1 {
                buffer.count_dropped();
            }
            buffer.writer().write(|| u64::from(n) << 24, &vec![n; 1 + n as usize % 40]).unwrap();
        }
        for pages in buffer.copy(Side::Live, None).unwrap().into_pages() {
            let (mut cut, mut pieces) = (Cut::default(), Vec::new());
            while let Some(piece) = pages.cut(&mut cut, 300) {
                let words = [&piece.opening, piece.words].concat();
                pieces.push(Pages::new(pages.cpu(), piece.bookmark, words));
            }
            assert!(pages.iter().eq(pieces.iter().flat_map(Pages::iter)));

            let mut builder = PagesBuilder::default();
            pages.for_each(|record| builder.push(record).unwrap());
            let rebuilt = builder.finish(pages.cpu());
            assert!(pages.iter().eq(rebuilt.iter()));
            assert_eq!(rebuilt.0.words.capacity() * 4, rebuilt.bytes());
        }
    }
}
