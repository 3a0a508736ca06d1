//! Copies only the pages that hold given stretches of time, for a reader that knows when the
//! records it wants were written.
//!
//! It reads every page that has not been overwritten yet: on both sides, and whether or not its
//! records were consumed or cleared.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::fence;

use crate::decode::Decoder;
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
    pub(crate) fn opened_at(&self, sequence: u64) -> Option<u64> {
        (self.used(sequence) >= OPENING_WORDS).then_some(())?;
        let page = self.head.page_of(sequence);
        let mark = &self.ring.words[page * PAGE_WORDS..][2 * MARK_WORDS..OPENING_WORDS];
        let time = join(mark[1].load(Relaxed), mark[2].load(Relaxed));
        // If a writer changed those words, the load below sees its claim.
        fence(Acquire);
        (self.ring.slots[page].claim.load(Relaxed) <= sequence).then_some(time)
    }

    /// The first page from `sequence` on that has records, and the time of its first.
    fn next_opened(&self, sequence: u64) -> Option<(u64, u64)> {
        (sequence..=self.head.sequence).find_map(|it| Some((it, self.opened_at(it)?)))
    }

    /// As [`Self::next_opened`], for the oldest page.
    fn oldest_opened(&self) -> Option<(u64, u64)> {
        // Pages from before a ring's life are in use only if a resize has carried them over.
        let (first, life) = (self.first_sequence(), self.ring.life());
        let has_carried = (first..life).rev().take(4).any(|it| self.opened_at(it).is_some());
        self.next_opened(if has_carried { first } else { first.max(life) })
    }

    /// Whether no page before this one has a record from `time` on.
    ///
    /// Its first record does not tell: a writer that was preempted after reading the clock opens a
    /// page with a time from long before. So this looks at the second.
    fn follows_only_earlier(&self, sequence: u64, time: u64) -> bool {
        let mut page = [0; PAGE_WORDS];
        let used = self.read_page(sequence, &mut page).unwrap_or(0);
        let mut decoder = Decoder::default();
        let second = std::iter::from_fn(|| decoder.next(&page[..used])).take(2).last();
        second.is_some_and(|record| record.time < time)
    }

    /// The first page from `from` on that may hold a record from `time` or later.
    fn search(&self, from: u64, time: u64) -> u64 {
        let is_before = |sequence| self.next_opened(sequence).is_some_and(|(_, at)| at < time);
        if !is_before(from + 1) {
            return from;
        }
        let (mut low, mut high) = (from + 1, self.head.sequence + 1);
        while high - low > 1 {
            let middle = low.midpoint(high);
            *if is_before(middle) { &mut low } else { &mut high } = middle;
        }
        (from + 1..=low).rev().find(|&it| self.follows_only_earlier(it, time)).unwrap_or(from)
    }

    /// The runs of pages from `next` on that may hold records from any of `times`.
    fn runs_of(
        &self,
        times: &[RangeInclusive<u64>],
        mut next: u64,
    ) -> Result<Vec<Range<u64>>, Error> {
        let mut runs: Vec<Range<u64>> = Vec::new();
        for time in times {
            let first = self.search(next, *time.start());
            let is_later = |&it: &u64| self.opened_at(it).is_some_and(|at| at > *time.end());
            next = (first..=self.head.sequence).find(is_later).unwrap_or(self.head.sequence + 1);
            runs.try_reserve(1)?;
            match runs.last_mut() {
                Some(run) if run.end == first => run.end = next,
                _ => runs.extend((first < next).then_some(first..next)),
            }
        }
        Ok(runs)
    }
}

impl Buffer {
    pub(crate) fn all_lanes(&self) -> impl Iterator<Item = (usize, &Lane)> {
        self.lanes(0, None).chain(self.lanes(1, None))
    }

    /// How far the rings have come. Pages later than `now` are ignored: another clock stamped them.
    #[doc(hidden)]
    pub fn fill(&self, now: impl Fn() -> u64) -> Fill {
        let mut fill =
            Fill { laps: Vec::with_capacity(self.all_lanes().count()), ..Fill::default() };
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
            let oldest = (view.head.pages > 0).then(|| view.oldest_opened()).flatten();
            let Some((oldest, opened)) = oldest else { continue };
            // A ring's life is the sequence of the first page written to it. Any before that one
            // were carried over by a resize, from a ring that may have lost older ones.
            if opened >= earliest && oldest != view.ring.life() {
                excerpt.complete_from = excerpt.complete_from.max(opened);
            }
            let count = excerpt.runs.len();
            for run in view.runs_of(times, oldest)? {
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

/// Copies consecutive pages.
fn copy_run(
    view: &View<'_>,
    cpu: usize,
    run: Range<u64>,
    excerpt: &mut Excerpt,
) -> Result<(), Error> {
    let (mut words, mut len) = (Vec::new(), 0);
    let size = (run.end - run.start) as usize * PAGE_WORDS;
    words.try_reserve_exact(size)?;
    words.resize(size, 0);
    for sequence in run {
        match view.read_page(sequence, &mut words[len..]) {
            Some(used) => len += used,
            // Writers overwrite the oldest page first, so start afresh after it.
            None => {
                let until = view.next_opened(sequence).map_or(u64::MAX, |(_, time)| time);
                (len, excerpt.complete_from) = (0, excerpt.complete_from.max(until));
            }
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
    fn a_page_that_a_preempted_writer_opened_hides_no_page_before_it() {
        /// A page holds so many records of three words.
        const PAGE: u64 = 253;
        for late_page in 1..10 {
            let buffer = Buffer::new();
            buffer.resize(None, 30 << 12).unwrap();
            let late = 1000 + late_page * PAGE;
            [1000..late, 5..6, late..4000].into_iter().for_each(|times| write(&buffer, times));
            for time in (1000..4000).step_by(97) {
                let runs = buffer.copy_times(&[time..=time]).unwrap().runs;
                let mut records = runs.iter().flat_map(|run| run.iter());
                assert!(records.any(|it| it.words[0] == time as u32), "{time}, page {late_page}");
            }
        }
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
