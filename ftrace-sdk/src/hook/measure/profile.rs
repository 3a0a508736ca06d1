//! The function profiler's counts. Each CPU has its own, so that no cache line is shared.
//!
//! Each CPU has an array of words: an index with two words for each function, and then the tallies
//! that the index points to. A function gets a tally for its busy time when it first ends on that
//! CPU, and an async one gets another for its wall time. Threads can be preempted, so even one
//! CPU's words are updated atomically.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::state::site::SiteId;
use crate::sys;

/// Each doubling of time is cut into 2^3 buckets, so a bucket's middle is within 7% of its calls.
const FINE_BITS: u32 = 3;
const BUCKETS: usize = 48 << FINE_BITS;

/// Offsets in a tally.
const TOTAL: usize = 0;
const OWN: usize = 1;
const MAX: usize = 2;
const SQUARES_LOW: usize = 3;
const SQUARES_HIGH: usize = 4;
const FIRST_BUCKET: usize = 5;
const TALLY: usize = FIRST_BUCKET + BUCKETS;

/// Offsets in a CPU's words. `MARGIN` unused words at each end keep other data out of their cache
/// lines.
const MARGIN: usize = 16;
const TALLIES_TAKEN: usize = MARGIN;
const MISSED: usize = MARGIN + 1;
const TOO_DEEP: usize = MARGIN + 2;
const INDEX: usize = MARGIN + 3;

pub struct Profile {
    cpus: Vec<Box<[AtomicU64]>>,
    functions: usize,
}

/// Which time of a call a tally counts.
#[derive(Clone, Copy)]
enum Time {
    Busy,
    Wall,
}

/// A call that has ended, in ticks.
#[derive(Clone, Copy)]
pub(in crate::hook) struct Ended {
    pub busy: u64,
    /// `None` for a plain call, whose wall time is its busy time.
    pub wall: Option<u64>,
}

/// One function's figures, in ticks.
pub struct Figures {
    pub busy: Tally,
    /// Its total also has the polls of calls that have not ended, so it is never below the busy one.
    pub wall: Tally,
}

/// The figures of one kind of time.
#[derive(Clone, Default)]
pub struct Tally {
    pub hits: u64,
    pub total: u64,
    pub own: u64,
    pub max: u64,
    pub squares: f64,
    buckets: Vec<u64>,
}

impl Profile {
    /// For function ids below `functions`, in about `bytes` of memory at most. It is committed as
    /// it is used.
    pub fn new(functions: usize, bytes: u64) -> Option<Self> {
        let cpus = ftrace_ring::cpus();
        let affordable = usize::try_from(bytes / (cpus * TALLY * 8) as u64).unwrap_or(usize::MAX);
        let words = INDEX + 2 * functions + functions.min(affordable.max(1)) * TALLY + MARGIN;
        Some(Self {
            cpus: (0..cpus).map(|_| sys::zeroed_words(words)).collect::<Option<_>>()?,
            functions,
        })
    }

    fn tally<'a>(&self, words: &'a [AtomicU64], number: u64) -> Option<&'a [AtomicU64; TALLY]> {
        let start = usize::try_from(number.checked_sub(1)?).ok()?.checked_mul(TALLY)?;
        words.get(INDEX + 2 * self.functions..words.len() - MARGIN)?.get(start..)?.first_chunk()
    }

    fn index<'a>(
        &self,
        words: &'a [AtomicU64],
        function: SiteId,
        time: Time,
    ) -> Option<&'a AtomicU64> {
        words.get(INDEX..INDEX + 2 * self.functions)?.get(2 * function.0 as usize + time as usize)
    }

    /// The function's tally, which is taken if it has none yet. `None` if none is free.
    #[inline]
    fn tally_for<'a>(
        &self,
        words: &'a [AtomicU64],
        function: SiteId,
        time: Time,
    ) -> Option<&'a [AtomicU64; TALLY]> {
        let index = self.index(words, function, time)?;
        if index.load(Relaxed) == 0 {
            let number = words[TALLIES_TAKEN].fetch_add(1, Relaxed) + 1;
            let _ = index.compare_exchange(0, number, Relaxed, Relaxed);
        }
        self.tally(words, index.load(Relaxed))
    }

    /// Adds a plain call or a poll that took `ticks`, of which `own` were self time.
    #[inline(never)]
    pub(in crate::hook) fn add(
        &self,
        function: SiteId,
        ticks: u64,
        own: u64,
        ended: Option<Ended>,
    ) {
        let Some(words) = self.cpus.get(ftrace_ring::current_cpu()) else { return };
        let add = || {
            let tally = self.tally_for(words, function, Time::Busy)?;
            tally[TOTAL].fetch_add(ticks, Relaxed);
            tally[OWN].fetch_add(own, Relaxed);
            let Ended { busy, wall } = ended?;
            if let Some(wall) = wall {
                let tally = self.tally_for(words, function, Time::Wall)?;
                // Only the waiting: the reader adds the busy total.
                tally[TOTAL].fetch_add(wall.saturating_sub(busy), Relaxed);
                count_call(tally, wall);
            }
            count_call(tally, busy);
            Some(())
        };
        if add().is_none() && ended.is_some() {
            words[MISSED].fetch_add(1, Relaxed);
        }
    }

    fn words(&self, cpu: Option<usize>) -> impl Iterator<Item = &[AtomicU64]> {
        let chosen = self
            .cpus
            .iter()
            .enumerate()
            .filter(move |(each, _)| cpu.is_none_or(|cpu| cpu == *each));
        chosen.map(|(_, words)| &**words)
    }

    /// The figures of one CPU or of all. `None` if the function has not run there.
    pub fn of(&self, function: SiteId, cpu: Option<usize>) -> Option<Figures> {
        let busy = self.sum(function, Time::Busy, cpu)?;
        let wall = match self.sum(function, Time::Wall, cpu) {
            Some(wall) => Tally { total: busy.total.saturating_add(wall.total), ..wall },
            None => busy.clone(),
        };
        Some(Figures { busy, wall })
    }

    fn sum(&self, function: SiteId, time: Time, cpu: Option<usize>) -> Option<Tally> {
        let mut sum: Option<Tally> = None;
        let used = self.words(cpu).filter(|words| words[TALLIES_TAKEN].load(Relaxed) != 0);
        for tally in used
            .filter_map(|words| self.tally(words, self.index(words, function, time)?.load(Relaxed)))
        {
            let tally = tally.each_ref().map(|word| word.load(Relaxed));
            let sum =
                sum.get_or_insert_with(|| Tally { buckets: vec![0; BUCKETS], ..Tally::default() });
            sum.total = sum.total.saturating_add(tally[TOTAL]);
            sum.own = sum.own.saturating_add(tally[OWN]);
            sum.max = sum.max.max(tally[MAX]);
            sum.squares += tally[SQUARES_HIGH] as f64 * 2f64.powi(64) + tally[SQUARES_LOW] as f64;
            for (bucket, hits) in sum.buckets.iter_mut().zip(&tally[FIRST_BUCKET..]) {
                *bucket += hits;
                sum.hits += hits;
            }
        }
        sum
    }

    /// Notes a call that was nested too deep to be timed.
    pub(in crate::hook) fn count_too_deep(&self) {
        if let Some(words) = self.cpus.get(ftrace_ring::current_cpu()) {
            words[TOO_DEEP].fetch_add(1, Relaxed);
        }
    }

    /// Calls that were nested too deep to be timed.
    pub fn too_deep(&self, cpu: Option<usize>) -> u64 {
        self.words(cpu).map(|words| words[TOO_DEEP].load(Relaxed)).sum()
    }

    /// Calls that found no tally free.
    pub fn missed(&self, cpu: Option<usize>) -> u64 {
        self.words(cpu).map(|words| words[MISSED].load(Relaxed)).sum()
    }
}

#[inline]
fn count_call(tally: &[AtomicU64; TALLY], ticks: u64) {
    tally[FIRST_BUCKET + bucket(ticks)].fetch_add(1, Relaxed);
    if ticks > tally[MAX].load(Relaxed) {
        tally[MAX].fetch_max(ticks, Relaxed);
    }
    let square = u128::from(ticks) * u128::from(ticks);
    let carry =
        tally[SQUARES_LOW].fetch_add(square as u64, Relaxed).checked_add(square as u64).is_none();
    let high = (square >> 64) as u64 + u64::from(carry);
    if high != 0 {
        tally[SQUARES_HIGH].fetch_add(high, Relaxed);
    }
}

#[inline]
fn bucket(ticks: u64) -> usize {
    let shift = (ticks | 1).ilog2().saturating_sub(FINE_BITS);
    (((shift as usize) << FINE_BITS) + (ticks >> shift) as usize).min(BUCKETS - 1)
}

fn middle_of(bucket: usize) -> u64 {
    let shift = (bucket >> FINE_BITS).saturating_sub(1);
    (((bucket - (shift << FINE_BITS)) as u64) << shift) + (1 << shift) / 2
}

impl Tally {
    /// The time within which `percent` of the calls ended.
    pub fn percentile(&self, percent: u64) -> u64 {
        let mut left = (u128::from(self.hits) * u128::from(percent)).div_ceil(100) as u64;
        let reached = self.buckets.iter().position(|&hits| {
            left = left.saturating_sub(hits);
            left == 0
        });
        reached.map_or(0, middle_of).min(self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buckets_middle_is_close_to_all_that_fall_in_it() {
        for ticks in
            (0..5000).chain((12..50).flat_map(|bit| [(1 << bit) - 1, 1 << bit, 3 << (bit - 1)]))
        {
            assert!(middle_of(bucket(ticks)).abs_diff(ticks) <= ticks / 16, "{ticks}");
        }
    }

    #[test]
    fn figures_are_those_of_the_calls_added() {
        let profile = Profile::new(2, 1 << 30).unwrap();
        for ticks in (1..=1000).map(|n| n * 10_000_000) {
            profile.add(SiteId(1), ticks, ticks / 2, Some(Ended { busy: ticks, wall: None }));
        }
        profile.add(SiteId(2), 1, 1, Some(Ended { busy: 1, wall: None }));
        let tally = profile.of(SiteId(1), None).unwrap().busy;
        assert_eq!(
            (tally.hits, tally.total, tally.own, tally.max),
            (1000, 5_005_000_000_000, 2_502_500_000_000, 10_000_000_000)
        );
        assert!((tally.squares / 333_833_500e14 - 1.0).abs() < 1e-9);
        assert!(tally.percentile(50).abs_diff(5_000_000_000) < 350_000_000);
        assert!(tally.percentile(99).abs_diff(9_900_000_000) < 690_000_000);
        assert!(profile.of(SiteId(0), None).is_none());
        assert_eq!(profile.missed(None), 1);
    }

    #[test]
    fn wall_time_is_busy_time_and_the_waits_of_ended_calls() {
        let profile = Profile::new(2, 1 << 30).unwrap();
        profile.add(SiteId(0), 3, 3, None);
        profile.add(SiteId(0), 5, 5, Some(Ended { busy: 8, wall: Some(50) }));
        profile.add(SiteId(0), 100, 100, None);
        let Figures { busy, wall } = profile.of(SiteId(0), None).unwrap();
        assert_eq!((busy.hits, busy.total, busy.max), (1, 108, 8));
        assert_eq!((wall.hits, wall.total, wall.max), (1, 150, 50));
    }
}
