//! Copies a few of the pages that were written since the last time, for a reader that wants only
//! statistics. Like [`by_time`](crate::by_time), it also reads records that were consumed or cleared.

use std::sync::atomic::Ordering::Acquire;

use crate::Buffer;
use crate::by_time::view;
use crate::page::PAGE_WORDS;
use crate::pages::{Bookmark, Pages};

/// How far each ring had come at the last [`Buffer::sample`].
#[derive(Debug, Default)]
pub struct SampleCursor(Vec<Option<Seen>>);

#[derive(Clone, Copy, Debug)]
struct Seen {
    /// The ring's address and its life. Positions in different ones cannot be compared.
    ring: (usize, u64),
    sequence: u64,
    number: u64,
    dropped: u64,
}

/// What [`Buffer::sample`] found.
#[derive(Debug, Default)]
pub struct Sample {
    /// Single pages, without the records that are older than the last sample.
    pub pages: Vec<Pages>,
    /// How many records have been written since then, including those that are overwritten.
    pub written: u64,
    /// How many have been dropped.
    pub dropped: u64,
}

impl Buffer {
    /// About `most` of the pages since the last call, evenly spaced. `phase`, from 0 to 1, places the
    /// first of them. A ring that is new since that call adds nothing.
    #[doc(hidden)]
    pub fn sample(&self, cursor: &mut SampleCursor, most: usize, phase: f64) -> Sample {
        let (mut sample, mut rings, mut pages) = (Sample::default(), Vec::new(), 0);
        for (index, (cpu, lane)) in self.all_lanes().enumerate() {
            cursor.0.resize(cursor.0.len().max(index + 1), None);
            let before = cursor.0[index].take();
            let Some((view, is_valid)) = lane.ring().and_then(|_| view(lane)) else { continue };
            let now = *cursor.0[index].insert(Seen {
                ring: (std::ptr::from_ref(view.ring).addr(), view.ring.life()),
                sequence: view.head.sequence,
                number: view.head.number,
                dropped: lane.dropped.load(Acquire),
            });
            let Some(before) = before.filter(|before| before.ring == now.ring) else { continue };
            sample.dropped += now.dropped.saturating_sub(before.dropped);
            if now.number > before.number && view.head.pages > 0 {
                let count = now.sequence.saturating_sub(before.sequence) + 1;
                (sample.written, pages) =
                    (sample.written + now.number - before.number, pages + count);
                rings.push((cpu, view, is_valid, before.number, count));
            }
        }

        // Each ring gives pages in proportion to how many it wrote, even if it has lapped.
        let mut due = phase;
        for (cpu, view, is_valid, next_record, count) in rings {
            due += most as f64 * count as f64 / pages as f64;
            let intact = count.min(view.head.pages as u64);
            let picks = (due as u64).min(intact);
            due = due.fract();
            for pick in 0..picks {
                let back = ((pick as f64 + phase) * intact as f64 / picks as f64) as u64;
                let sequence = view.head.sequence.saturating_sub(back.min(intact - 1));
                let mut words = vec![0; PAGE_WORDS];
                if let Some(used) = view.read_page(sequence, &mut words).filter(|_| is_valid()) {
                    words.truncate(used);
                    let bookmark = Bookmark { next_record, ..Bookmark::default() };
                    sample.pages.push(Pages::new(cpu, bookmark, words));
                }
            }
        }
        sample
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Side;

    fn write(buffer: &Buffer, numbers: std::ops::Range<u32>) {
        for number in numbers {
            // One ring, wherever the test runs.
            let on_cpu_zero = |_| (0, crate::append::Method::Portable);
            buffer.writer().write_on(on_cpu_zero, || number.into(), |_| [number; 3]).unwrap();
        }
    }

    fn numbers(sample: &Sample) -> Vec<u32> {
        let records = sample.pages.iter().flat_map(Pages::iter);
        let mut numbers: Vec<_> = records.map(|record| record.words[0]).collect();
        numbers.sort_unstable();
        numbers
    }

    #[test]
    fn few_records_are_each_sampled_once_even_if_consumed() {
        let (buffer, mut cursor) = (Buffer::new(), SampleCursor::default());
        buffer.resize(None, 30 << 12).unwrap();
        write(&buffer, 0..10);
        assert_eq!(buffer.sample(&mut cursor, 8, 0.5).written, 0);
        for new in [10..20, 20..700, 700..700, 700..701] {
            write(&buffer, new.clone());
            buffer.consumer(Side::Live, None).unwrap().take(u64::MAX, usize::MAX);
            let sample = buffer.sample(&mut cursor, 8, 0.5);
            assert_eq!((sample.written, numbers(&sample)), (new.len() as u64, new.collect()));
        }
    }

    #[test]
    fn a_ring_that_has_lapped_gives_its_whole_count_and_a_few_pages() {
        let (buffer, mut cursor) = (Buffer::new(), SampleCursor::default());
        buffer.resize(None, 30 << 12).unwrap();
        buffer.sample(&mut cursor, 0, 0.0);
        write(&buffer, 0..50_000);
        let sample = buffer.sample(&mut cursor, 4, 0.3);
        assert_eq!((sample.written, sample.pages.len()), (50_000, 4));
        let numbers = numbers(&sample);
        assert!(numbers[0] < 45_000 && numbers[numbers.len() - 1] > 48_000);
        buffer.resize(None, 60 << 12).unwrap();
        assert_eq!(buffer.sample(&mut cursor, 4, 0.3).written, 0);
    }
}
