//! Copies only the pages that hold given stretches of time, for a reader that knows when the
//! records it wants were written.
//!
//! It reads every page that has not been overwritten yet: on both sides, and whether or not its
//! records were consumed or cleared.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::fence;

use crate::lane::Lane;
use crate::page::{MARK_WORDS, OPENING_WORDS, PAGE_WORDS, join};
use crate::pages::{Bookmark, Pages};
use crate::read::View;
use crate::{Buffer, Error, pool};

/// What [`Buffer::copy_times`] found.
#[derive(Debug, Default)]
pub struct Excerpt {
    /// Runs of consecutive pages. They also hold records from other times.
    pub runs: Vec<Pages>,
    /// Records from before this time may have been overwritten. It is exact only if it is later
    /// than the start of the first stretch.
    pub complete_from: u64,
}

/// How far the rings have come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fill {
    /// For each ring, how many times it has been filled, with a fraction.
    laps: Vec<f64>,
    /// Some ring has had a third of its pages written since this time.
    pub third_of_a_lap_ago: u64,
    /// Some ring has had nearly all of its pages written since this time.
    pub lap_ago: u64,
}

impl Fill {
    /// How many laps the fastest ring has made since `earlier`. It counts whole pages.
    pub fn laps_since(&self, earlier: &Self) -> f64 {
        self.laps.iter().zip(&earlier.laps).map(|(now, then)| now - then).fold(0.0, f64::max)
    }
}

/// A ring as it is now, and its life, which changes when a resize reuses it.
pub(crate) fn view(lane: &Lane) -> Option<(View<'static>, impl Fn() -> bool)> {
    let _readers = pool::lock();
    let view = lane.view()?;
    let life = view.ring.life();
    let is_still_valid = move || {
        // Keeps the pages from being read after this check.
        fence(Acquire);
        lane.holds(view.ring) && view.ring.life() == life
    };
    Some((view, is_still_valid))
}

impl View<'_> {
    fn first_sequence(&self) -> u64 {
        (self.head.sequence + 1).saturating_sub(self.head.pages as u64)
    }

    /// The time of a page's first record. `None` if the page is empty or overwritten.
    fn opened_at(&self, sequence: u64) -> Option<u64> {
        let page = self.head.page_of(sequence);
        let mark = &self.ring.words[page * PAGE_WORDS..][2 * MARK_WORDS..OPENING_WORDS];
        let is_used = self.used(sequence) >= OPENING_WORDS;
        let time = join(mark[1].load(Relaxed), mark[2].load(Relaxed));
        // If a writer changed those words, the load below sees its claim.
        fence(Acquire);
        (is_used && self.ring.slots[page].claim.load(Relaxed) <= sequence).then_some(time)
    }
}

impl Buffer {
    pub(crate) fn all_lanes(&self) -> impl Iterator<Item = (usize, &Lane)> {
        self.lanes(0, None).chain(self.lanes(1, None))
    }

    /// How far the rings have come. Pages later than `now` are ignored: another clock stamped them.
    #[doc(hidden)]
    pub fn fill(&self, now: impl Fn() -> u64) -> Fill {
        let mut fill = Fill::default();
        for (_, lane) in self.all_lanes() {
            let view = lane.ring().and_then(|_| view(lane)).map(|(view, _)| view);
            let view = view.filter(|view| view.head.pages > 0);
            fill.laps.push(view.map_or(0.0, |it| it.head.sequence as f64 / it.head.pages as f64));
            let Some(view) = view else { continue };
            let ago = |pages: usize| {
                let sequences =
                    view.head.sequence.saturating_sub(pages as u64)..=view.head.sequence;
                let time = sequences.take(pages.clamp(1, 4)).find_map(|it| view.opened_at(it));
                time.filter(|&time| time <= now()).unwrap_or(0)
            };
            fill.third_of_a_lap_ago = fill.third_of_a_lap_ago.max(ago(view.head.pages / 3));
            fill.lap_ago = fill.lap_ago.max(ago(view.head.pages - 1));
        }
        fill
    }

    /// The pages that may hold records from any of `times`, which are in order and do not overlap.
    #[doc(hidden)]
    pub fn copy_times(&self, times: &[RangeInclusive<u64>]) -> Result<Excerpt, Error> {
        let mut excerpt = Excerpt::default();
        let Some(earliest) = times.first().map(|first| *first.start()) else { return Ok(excerpt) };
        for (cpu, lane) in self.all_lanes().filter(|(_, lane)| lane.ring().is_some()) {
            let Some((view, is_still_valid)) = view(lane) else { continue };
            // Each wanted page, with the time at which the next began. The newest comes first.
            let (mut wanted, mut until, mut has_reached_earliest) = (Vec::new(), u64::MAX, false);
            let mut oldest = None;
            let mut sequences = (view.first_sequence()..=view.head.sequence).rev();
            while !has_reached_earliest && let Some(sequence) = sequences.next() {
                let Some(from) = view.opened_at(sequence) else { continue };
                let next = times.get(times.partition_point(|time| *time.end() < from));
                if next.is_some_and(|time| *time.start() <= until) {
                    wanted.try_reserve(1)?;
                    wanted.push((sequence, until));
                }
                (until, has_reached_earliest) = (from, from < earliest);
                oldest = Some(sequence);
            }
            // A ring's life is the sequence of the first page written to it. Any before that one
            // were carried over by a resize, from a ring that may have lost older ones.
            let may_lack_older = oldest.is_some_and(|oldest| oldest != view.ring.life());
            if !has_reached_earliest && may_lack_older {
                excerpt.complete_from = excerpt.complete_from.max(until);
            }
            wanted.reverse();
            let count = excerpt.runs.len();
            for run in wanted.chunk_by(|a, b| a.0 + 1 == b.0) {
                copy_run(&view, cpu, run, &mut excerpt)?;
            }
            if !is_still_valid() {
                excerpt.runs.truncate(count);
                excerpt.complete_from = u64::MAX;
            }
        }
        Ok(excerpt)
    }
}

/// Copies consecutive pages, each given with the time at which the next began.
fn copy_run(
    view: &View<'_>,
    cpu: usize,
    run: &[(u64, u64)],
    excerpt: &mut Excerpt,
) -> Result<(), Error> {
    let (mut words, mut len) = (Vec::new(), 0);
    words.try_reserve_exact(run.len() * PAGE_WORDS)?;
    words.resize(run.len() * PAGE_WORDS, 0);
    for &(sequence, until) in run {
        match view.read_page(sequence, &mut words[len..]) {
            Some(used) => len += used,
            // Writers overwrite the oldest page first, so start afresh after it.
            None => (len, excerpt.complete_from) = (0, excerpt.complete_from.max(until)),
        }
    }
    words.truncate(len);
    if let [_, number_low, number_high, _, dropped_low, dropped_high, ..] = words[..] {
        let (next_record, dropped) =
            (join(number_low, number_high), join(dropped_low, dropped_high));
        excerpt.runs.try_reserve(1)?;
        excerpt.runs.push(Pages::new(cpu, Bookmark { next_record, dropped, time: 0 }, words));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::{Buffer, Side};

    fn write(buffer: &Buffer, times: std::ops::Range<u64>) {
        for time in times {
            // One ring, wherever the test runs.
            let on_cpu_zero = |_| (0, crate::append::Method::Portable);
            buffer.writer().write_on(on_cpu_zero, || time, |time| [time as u32; 3]).unwrap();
        }
    }

    fn times(buffer: &Buffer, wanted: &[std::ops::RangeInclusive<u64>]) -> (Vec<u64>, u64) {
        let excerpt = buffer.copy_times(wanted).unwrap();
        let records = excerpt.runs.iter().flat_map(|run| run.iter());
        let times = records.inspect(|it| assert_eq!((it.lost, it.words[0].into()), (0, it.time)));
        (times.map(|record| record.time).collect(), excerpt.complete_from)
    }

    #[test]
    fn only_the_pages_of_the_wanted_times_are_copied_even_if_consumed_or_put_aside() {
        let buffer = Buffer::new();
        buffer.resize(None, 30 << 12).unwrap();
        buffer.alloc_snapshot().unwrap();
        write(&buffer, 1..4000);
        buffer.consumer(Side::Live, None).unwrap().take(u64::MAX, usize::MAX);
        buffer.snapshot().unwrap();
        write(&buffer, 4000..6000);
        let wanted = [700..=710, 3000..=3001, 5999..=7000];
        let (found, complete_from) = times(&buffer, &wanted);
        assert!([700, 710, 3000, 3001, 5999].iter().all(|time| found.contains(time)));
        assert!(found.len() < 4 * 256 && complete_from <= 700, "{} {complete_from}", found.len());
    }

    #[test]
    fn a_ring_that_began_late_lacks_nothing_and_one_that_was_resized_remembers_its_losses() {
        let buffer = Buffer::new();
        buffer.resize(None, 30 << 12).unwrap();
        write(&buffer, 500..4000);
        assert_eq!(times(&buffer, &[1..=4000]), ((500..4000).collect(), 0));
        for pages in [4, 60] {
            buffer.resize(None, pages << 12).unwrap();
            let (found, complete_from) = times(&buffer, &[1..=4000]);
            assert!(found[0] > 500 && complete_from == found[0], "{} {complete_from}", found[0]);
        }
    }

    #[test]
    fn it_says_from_when_nothing_is_overwritten_and_how_fast_the_rings_turn() {
        let buffer = Buffer::new();
        buffer.resize(None, 30 << 12).unwrap();
        write(&buffer, 1..1000);
        let before = buffer.fill(|| u64::MAX);
        assert_eq!(before.third_of_a_lap_ago, 0);
        write(&buffer, 1000..20_000);
        let (found, complete_from) = times(&buffer, &[1..=20_000]);
        assert_eq!((found[0], found.len() as u64), (complete_from, 20_000 - complete_from));
        let (fill, lap) = (buffer.fill(|| u64::MAX), found.len() as f64);
        assert!((fill.laps_since(&before) - 19_000.0 / lap).abs() < 0.2);
        assert!(((20_000 - fill.third_of_a_lap_ago) as f64 / lap - 0.35).abs() < 0.05);
    }
}
