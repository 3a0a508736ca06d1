//! One label's part of the summary: its groups, and the requests that no group stands for.

use super::groups::{self, Class, Examined, Group, Reference};
use crate::calls::Outcome;
use crate::cause::{self, Baseline, Cause};
use crate::error::{Allocated, push};
use crate::kept::{Histogram, TimeSlice};

/// Which requests a query asks for, by how they ended.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub only_failed: bool,
    /// The least wall time: the query's `min`, or that of the last tree within its `limit`.
    pub least: u64,
}

/// What is known of one label's requests, before they are grouped.
#[derive(Default)]
pub struct Requests {
    pub stats: TimeSlice,
    /// How many have been open for long.
    pub open: u64,
    /// How many typical ones there are to compare with, and from which wall time on one is slow.
    typical: usize,
    slow_from: Option<u64>,
    examined: Vec<Examined>,
}

impl Requests {
    pub fn compare_with(&mut self, baseline: &Baseline) {
        (self.typical, self.slow_from) = (baseline.requests, baseline.wall.map(|it| it.slow_from));
    }

    /// Without typical trees, the statistics may still tell what is slow.
    fn slow_from(&self) -> Option<u64> {
        self.slow_from.or_else(|| {
            let stats =
                Some(&self.stats).filter(|stats| stats.count >= cause::MIN_TYPICAL as u64)?;
            Some(cause::slow_from(stats.percentile(25.0)?, stats.percentile(50.0)?))
        })
    }

    /// Adds a request that has a cause. One that the query leaves out is in no group, but it still
    /// shows how long chance delays are.
    pub fn add(
        &mut self,
        reference: Reference,
        [start, wall]: [u64; 2],
        outcome: Outcome,
        cause: Cause,
        is_chosen: bool,
    ) -> Allocated<()> {
        let is_slow = self.slow_from.map_or(cause.excess > 0, |slow_from| wall >= slow_from);
        let tree = Examined {
            reference,
            start,
            wall,
            class: Class::of(outcome, is_slow),
            cause,
            is_chosen,
            weight: 1.0,
            is_scattered: false,
            is_in_stall: false,
        };
        push(&mut self.examined, tree)
    }
}

pub struct Label {
    pub label: String,
    pub stats: TimeSlice,
    pub open: u64,
    pub typical: usize,
    pub slow_from: Option<u64>,
    pub groups: Vec<Group>,
    /// The slow requests that no tree stands for, and how many failed and open ones.
    pub unexamined: Histogram,
    pub unexamined_failures: u64,
    pub unexamined_open: u64,
    /// Whether the query leaves out any request that has a cause.
    pub is_narrowed: bool,
}

impl Label {
    /// `None` if none of its requests can be wanted.
    pub fn of(label: String, requests: Requests, wanted: Wanted) -> Allocated<Option<Self>> {
        let (slow_from, Wanted { only_failed, least }) = (requests.slow_from(), wanted);
        let Requests { stats, open, typical, mut examined, .. } = requests;
        let mut unexamined = Histogram::default();
        if let Some(slow_from) = slow_from {
            // A slow tree without a baseline may be no slower than the statistics say is usual.
            examined.retain(|it| it.class != Class::Slow || it.wall >= slow_from);
            if !only_failed && stats.max >= least {
                unexamined = groups::weigh(&mut examined, &stats.histogram, slow_from.max(least))?;
            }
        } else {
            let slow = examined.iter_mut().filter(|tree| tree.class == Class::Slow);
            slow.for_each(|tree| tree.class = Class::Long);
        }

        let of_class = |class| examined.iter().filter(move |tree| tree.class == class);
        let [failed_trees, open_trees] =
            [Class::Failed, Class::Open].map(|class| of_class(class).count() as u64);
        // The statistics do not tell how long failures took. Those from `least` on count as slow.
        let has_failure_row = if only_failed { stats.max >= least } else { least == 0 };
        let unexamined_failures =
            if has_failure_row { stats.failures.saturating_sub(failed_trees) } else { 0 };
        // The oldest open requests have trees. So if one of those is left out, the others are too.
        let has_open_row = !only_failed && of_class(Class::Open).all(|tree| tree.is_chosen);
        let open = open.max(open_trees);
        let unexamined_open = if has_open_row { open - open_trees } else { 0 };

        let is_narrowed = examined.iter().any(|tree| !tree.is_chosen);
        let unseen = slow_from.unwrap_or(0).saturating_sub(stats.percentile(50.0).unwrap_or(0));
        let groups = groups::group(examined, unseen)?;
        let has_rows = !groups.is_empty() || unexamined_failures > 0 || unexamined_open > 0;
        Ok((has_rows || (!only_failed && stats.max >= least)).then_some(Self {
            label,
            stats,
            open,
            typical,
            slow_from,
            groups,
            unexamined,
            unexamined_failures,
            unexamined_open,
            is_narrowed,
        }))
    }

    /// How many slow requests no tree stands for, and about the least and the most that they took.
    pub fn unexamined(&self) -> Option<(u64, u64, u64)> {
        let low = Histogram::bounds(self.unexamined.buckets().next()?.0).0;
        let high = Histogram::bounds(self.unexamined.buckets().next_back()?.0).1;
        Some((self.unexamined.count(), low, high.min(self.stats.max).max(low)))
    }
}
