//! The consuming reader: it removes the records that it reads, which frees their pages.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::decode::{Decoder, Entry, Progress};
use crate::lane::Lane;
use crate::merge::Queue;
use crate::page::PAGE_WORDS;
use crate::read::View;
use crate::records::Run;
use crate::{Buffer, Error, Record, Records, Side, pool};

/// The exclusive right to consume the live rings, or the snapshot, of one CPU or of all.
///
/// It keeps no pointer into the rings, so it stays valid through clearing, resizing and snapshots.
#[derive(Debug)]
pub struct Consumer<'a> {
    buffer: &'a Buffer,
    side: Side,
    cpu: Option<usize>,
    process: u64,
}

impl Buffer {
    /// A consumer of one CPU or of all; [`Error::Busy`] if one of them already has one.
    pub fn consumer(&self, side: Side, cpu: Option<usize>) -> Result<Consumer<'_>, Error> {
        let readers = pool::lock();
        self.select(cpu)?;
        self.make_table(&readers);
        let process = readers.process;
        if self.consumed(side, cpu).any(|taken| taken.load(Relaxed) == process) {
            return Err(Error::Busy);
        }
        self.consumed(side, cpu).for_each(|taken| taken.store(process, Relaxed));
        Ok(Consumer { buffer: self, side, cpu, process })
    }

    fn consumed(&self, side: Side, cpu: Option<usize>) -> impl Iterator<Item = &AtomicU64> {
        let rows = &self.table()[self.select(cpu).unwrap_or_default()];
        rows.iter().map(move |row| &row.consumed[side as usize])
    }
}

impl Consumer<'_> {
    /// Takes the oldest records, none later than `until`. It stops once it has `max_bytes`, so it
    /// may go over by less than one record.
    pub fn take(&mut self, until: u64, max_bytes: usize) -> Records {
        let _readers = pool::lock();
        let mut readers: Vec<_> =
            self.views().map(|(cpu, view)| RingReader::new(cpu, view)).collect();
        let key = |(index, reader): (usize, &RingReader)| Some((reader.next?.time, index));
        let keys: Vec<_> = readers.iter().enumerate().filter_map(key).collect();
        let len = keys.len();
        let mut queue = Queue::new(keys, len);

        let mut records = Records::default();
        while records.bytes() < max_bytes
            && let Some(reader) = queue.first().map(|index| &mut readers[index])
            && let Some(entry) = reader.next.filter(|entry| entry.time <= until)
        {
            records.count(entry);
            reader.accept(entry);
            queue.update_first(reader.next);
        }
        for reader in readers {
            reader.finish(&mut records);
        }
        records
    }

    /// Takes all records up to the time `until`, and gives each to `each`: one ring's, and then the
    /// next one's. All other readers wait meanwhile, so `each` may only copy what it is given.
    #[doc(hidden)]
    #[inline(always)]
    pub fn take_by_ring(&mut self, until: u64, mut each: impl FnMut(Record<'_>)) {
        let _readers = pool::lock();
        let mut page = [0; PAGE_WORDS];
        for (cpu, view) in self.views() {
            let mut progress = view.progress;
            for sequence in view.sequences() {
                let used = view.read_page(sequence, &mut page).unwrap_or(0);
                let mut decoder = Decoder::new(progress);
                let has_later = decoder.read_until(
                    &page[..used],
                    until,
                    #[inline(always)]
                    |time, lost, words| each(Record { time, cpu, lost, words }),
                );
                progress = decoder.progress;
                if has_later || sequence == view.head.sequence {
                    view.ring.set_bookmark(view.floor, progress);
                    view.ring.tail.fetch_max(sequence, AcqRel);
                    break;
                }
            }
        }
    }

    /// Times, in order, that divide the unread records into parts of about `pages` pages.
    #[doc(hidden)]
    pub fn times_every(&self, pages: usize) -> Vec<u64> {
        let _readers = pool::lock();
        if self.views().map(|(_, view)| view.page_count()).sum::<usize>() <= pages {
            return Vec::new();
        }
        let opened = |(_, view): (usize, View<'static>)| {
            view.sequences().filter_map(move |sequence| view.opened_at(sequence))
        };
        let mut times: Vec<u64> = self.views().flat_map(opened).collect();
        times.sort_unstable();
        times.into_iter().step_by(pages.max(1)).skip(1).collect()
    }

    /// Takes the counts of records that were dropped after the last record of a ring that has been
    /// read to its end, as pairs of a CPU and a count.
    ///
    /// Each drop is reported once: here, or else in [`Record::lost`](crate::Record::lost) of the
    /// ring's next record, if one is ever written.
    pub fn take_trailing_drops(&mut self) -> Vec<(usize, u64)> {
        let _readers = pool::lock();
        let set = self.side.set(self.buffer.live.load(Acquire));
        let take = |(cpu, lane): (usize, &Lane)| {
            // Loaded before the view, so that no unread record precedes a drop that it counts.
            let dropped = lane.dropped.load(Acquire);
            let view = lane.view().filter(|view| view.pending() == 0)?;
            let count = dropped.checked_sub(view.progress.dropped).filter(|&count| count > 0)?;
            view.ring.set_bookmark(view.floor, Progress { dropped, ..view.progress });
            Some((cpu, count))
        };
        self.buffer.lanes(set, self.cpu).filter_map(take).collect()
    }

    /// How many bytes of the rings the unread records fill. Zero if there is nothing to take.
    pub fn unread_bytes(&self) -> usize {
        let _readers = pool::lock();
        self.views().map(|(_, view)| view.unread().bytes).sum()
    }

    fn views(&self) -> impl Iterator<Item = (usize, View<'static>)> {
        let set = self.side.set(self.buffer.live.load(Acquire));
        let lanes = self.buffer.lanes(set, self.cpu);
        lanes.filter_map(|(cpu, lane)| Some((cpu, lane.view().filter(|view| view.pending() > 0)?)))
    }
}

impl Drop for Consumer<'_> {
    fn drop(&mut self) {
        for taken in self.buffer.consumed(self.side, self.cpu) {
            let _ = taken.compare_exchange(self.process, 0, Relaxed, Relaxed);
        }
    }
}

/// Reads one ring during a take. A page is copied only when the merge needs its first record.
struct RingReader {
    view: View<'static>,
    uncopied: Range<u64>,
    run: Run,
    decoder: Decoder,
    next: Option<Entry>,
    /// The reader's progress, and the length of `run` in words, just after the last accepted
    /// record.
    taken: (Progress, usize),
}

impl RingReader {
    fn new(cpu: usize, view: View<'static>) -> Self {
        let start = Decoder::new(view.progress);
        let mut reader = Self {
            view,
            uncopied: view.sequences(),
            run: Run { cpu, words: Vec::new(), start },
            decoder: start,
            next: None,
            taken: (view.progress, 0),
        };
        reader.next = reader.decode();
        reader
    }

    #[inline]
    fn accept(&mut self, entry: Entry) {
        self.taken = (self.decoder.progress, entry.end);
        self.next = self.decode();
    }

    #[inline]
    fn decode(&mut self) -> Option<Entry> {
        loop {
            if let Some(entry) = self.decoder.next(&self.run.words) {
                return Some(entry);
            }
            self.copy_page()?;
        }
    }

    /// Copies the next page. `None` if there is none, or no memory for it; the rest then stays in
    /// the ring.
    fn copy_page(&mut self) -> Option<()> {
        let words = &mut self.run.words;
        words.try_reserve(PAGE_WORDS).ok()?;
        let (sequence, len) = (self.uncopied.next()?, words.len());
        words.resize(len + PAGE_WORDS, 0);
        let used = self.view.read_page(sequence, &mut words[len..]);
        words.truncate(len + used.unwrap_or(0));
        Some(())
    }

    fn finish(mut self, records: &mut Records) {
        let (progress, len) = self.taken;
        let ring = self.view.ring;
        ring.set_bookmark(self.view.floor, progress);
        // Only the last page copied can still hold unread records.
        ring.tail.fetch_max(self.uncopied.start.saturating_sub(1), AcqRel);
        self.run.words.truncate(len);
        records.add(self.run, progress.overrun - self.view.progress.overrun);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(buffer: &Buffer, times: Range<u64>) {
        for time in times {
            // One ring, wherever the test runs.
            let on_cpu_zero = |_| (0, crate::append::Method::Portable);
            let words = vec![time as u32; time as usize % 35];
            buffer.writer().write_on(on_cpu_zero, || time << 22, |_| &words).unwrap();
        }
    }

    #[test]
    fn taking_by_ring_gives_the_records_and_losses_that_a_merged_take_does() {
        let buffers = [Buffer::new(), Buffer::new()];
        buffers.iter().for_each(|buffer| buffer.resize(None, 12 << 12).unwrap());
        let own = |record: Record<'_>| (record.time, record.lost, record.words.to_vec());
        let (mut taken, mut lost) = (0, 0);
        // The second stretch laps the ring.
        for times in [1..300, 300..2000, 2000..2400] {
            buffers.iter().for_each(|buffer| write(buffer, times.clone()));
            let [mut by_ring, mut merged] =
                buffers.each_ref().map(|buffer| buffer.consumer(Side::Live, None).unwrap());
            let parts = by_ring.times_every(2);
            assert!(parts.len() >= 2);
            for until in parts.into_iter().chain([(times.end - 9) << 22, u64::MAX]) {
                let mut records = Vec::new();
                by_ring.take_by_ring(until, |record| records.push(own(record)));
                assert_eq!(records, Vec::from_iter(merged.take(until, usize::MAX).iter().map(own)));
                assert!(records.len() < 200, "a part has {} records", records.len());
                taken += records.len() as u64;
                lost += records.iter().map(|record| record.1).sum::<u64>();
            }
        }
        assert!(lost > 0 && taken + lost == 2399, "{taken} + {lost}");
    }
}
