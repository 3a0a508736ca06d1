//! A histogram of durations, with percentiles that are right to about 3%.

use crate::error::Allocated;

/// Each power of two is split into 2^4 buckets of equal width.
const STEP_BITS: u32 = 4;
/// An entry has its bucket's number above a count of this many bits.
const COUNT_BITS: u32 = 48;
const MAX_COUNT: u64 = (1 << COUNT_BITS) - 1;

/// Counts durations in log-linear buckets. Only buckets that are in use take memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// By rising bucket.
    entries: Vec<u64>,
}

impl Histogram {
    /// How many buckets there are.
    pub const BUCKETS: usize = Self::bucket_of(u64::MAX) + 1;

    /// The bucket that counts `nanos`.
    #[inline]
    pub const fn bucket_of(nanos: u64) -> usize {
        let shift = (nanos | 1 << STEP_BITS).ilog2() - STEP_BITS;
        ((shift as usize) << STEP_BITS) + (nanos >> shift) as usize
    }

    /// The shortest and the longest duration that `bucket` counts.
    pub fn bounds(bucket: usize) -> (u64, u64) {
        let bucket = bucket.min(Self::BUCKETS - 1);
        let shift = (bucket >> STEP_BITS).saturating_sub(1);
        let low = ((bucket - (shift << STEP_BITS)) as u64) << shift;
        (low, low + ((1 << shift) - 1))
    }

    #[inline]
    pub fn record(&mut self, nanos: u64) -> Allocated<()> {
        /// How many entries are tried before a search.
        const GUESSES: usize = 8;
        // The buckets of the usual durations follow the first with few gaps, if any.
        let bucket = Self::bucket_of(nanos);
        let first = self.entries.first().map_or(0, |entry| entry >> COUNT_BITS) as usize;
        let end = (bucket + 1).saturating_sub(first).min(self.entries.len());
        let mut guesses = self.entries[..end].iter_mut().rev().take(GUESSES);
        match guesses.find(|entry| (**entry >> COUNT_BITS) as usize == bucket) {
            Some(entry) => *entry += u64::from(*entry & MAX_COUNT < MAX_COUNT),
            None => self.add(bucket, 1)?,
        }
        Ok(())
    }

    /// Counts `count` more durations in `bucket`.
    pub fn add(&mut self, bucket: usize, count: u64) -> Allocated<()> {
        let (bucket, count) = (bucket.min(Self::BUCKETS - 1) as u64, count.min(MAX_COUNT));
        match self.entries.binary_search_by_key(&bucket, |entry| entry >> COUNT_BITS) {
            Ok(at) => self.entries[at] += count.min(MAX_COUNT - (self.entries[at] & MAX_COUNT)),
            Err(_) if count == 0 => {}
            Err(at) => {
                self.entries.try_reserve(1)?;
                self.entries.insert(at, bucket << COUNT_BITS | count);
            }
        }
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) -> Allocated<()> {
        other.buckets().try_for_each(|(bucket, count)| self.add(bucket, count))
    }

    /// Each bucket that is in use, with its count, the shortest first.
    pub fn buckets(&self) -> impl DoubleEndedIterator<Item = (usize, u64)> {
        self.entries.iter().map(|entry| ((entry >> COUNT_BITS) as usize, entry & MAX_COUNT))
    }

    pub fn count(&self) -> u64 {
        self.count_from(0)
    }

    /// How many durations are in the bucket of `nanos`, or in a later one.
    pub fn count_from(&self, nanos: u64) -> u64 {
        let first = Self::bucket_of(nanos);
        self.buckets().filter(|&(bucket, _)| bucket >= first).map(|(_, count)| count).sum()
    }

    /// The duration that `percent` of all do not exceed, as the middle of its bucket.
    pub fn percentile(&self, percent: f64) -> Option<u64> {
        let total = self.count();
        let mut left = ((total as f64 * percent / 100.0).ceil() as u64).min(total);
        let (bucket, _) = self.buckets().find(|&(_, count)| {
            left = left.saturating_sub(count);
            left == 0
        })?;
        let (low, high) = Self::bounds(bucket);
        Some(low.midpoint(high))
    }

    /// The memory that it takes beyond its own size.
    pub fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_cover_every_duration_once() {
        let mut next = Some(0);
        for bucket in 0..Histogram::BUCKETS {
            let (low, high) = Histogram::bounds(bucket);
            assert_eq!(Some(low), next);
            assert_eq!([low, high].map(Histogram::bucket_of), [bucket; 2]);
            next = high.checked_add(1);
        }
        assert_eq!(next, None);
    }

    #[test]
    fn percentiles_of_merged_histograms_are_within_a_thirtieth() {
        let mut halves = [Histogram::default(), Histogram::default()];
        (1..=10_000).for_each(|n| halves[n as usize % 2].record(n * 777).unwrap());
        let [mut all, other] = halves;
        all.merge(&other).unwrap();
        for percent in 1..=100_u32 {
            let exact = u64::from(percent) * 100 * 777;
            assert!(all.percentile(f64::from(percent)).unwrap().abs_diff(exact) <= exact / 30);
        }
        assert_eq!(Histogram::default().percentile(50.0), None);
    }
}
