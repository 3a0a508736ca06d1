//! When each function was muted, so that a trace can say which calls it lacks.

use std::ops::Range;

use ftrace_format::hash::IdMap;
use ftrace_format::muted::{Muted, MutedFunction};

use super::policy::{Callers, Round};
use crate::state::clock::Clock;
use crate::state::site::{self, Listed, SiteId};

/// A function keeps so many periods. Beyond that, the two that are closest become one.
const MAX_PERIODS: usize = 8;

#[derive(Default)]
pub struct History {
    /// Every site that has been muted, and whether it is now. A turn in the rotation ends no period.
    sites: IdMap<SiteId, bool>,
    functions: IdMap<SiteId, Function>,
    /// How many of `functions` have a period.
    ever_muted: usize,
    generation: u64,
}

#[derive(Default)]
struct Function {
    callers: Callers,
    muted_sites: usize,
    /// In ticks. While `muted_sites` is not zero, the last one ends at `u64::MAX`.
    periods: Vec<Range<u64>>,
}

impl History {
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn ever_muted(&self) -> usize {
        self.ever_muted
    }

    pub fn sites(&self) -> impl Iterator<Item = &'static Listed> {
        self.sites.keys().filter_map(|&id| site::get(id))
    }

    pub fn note_callers(&mut self, round: &Round) {
        let function_of = |id: SiteId| Some(site::get(id)?.function);
        for (id, sample) in &round.sites {
            let Some(function) = function_of(*id) else { continue };
            let function = self.functions.entry(function).or_default();
            for caller in sample.callers.iter().filter_map(function_of) {
                self.generation +=
                    u64::from(function.callers.add(caller) && function.muted_sites > 0);
            }
        }
    }

    pub fn mute(&mut self, listed: &Listed, ticks: u64) {
        if self.sites.insert(listed.id, true) == Some(true) {
            return;
        }
        let Function { muted_sites, periods, .. } =
            self.functions.entry(listed.function).or_default();
        *muted_sites += 1;
        if *muted_sites == 1 {
            self.ever_muted += usize::from(periods.is_empty());
            periods.push(ticks..u64::MAX);
            let gap = |&at: &usize| periods[at].start.saturating_sub(periods[at - 1].end);
            if let Some(at) =
                (1..periods.len()).min_by_key(gap).filter(|_| periods.len() > MAX_PERIODS)
            {
                periods[at - 1].end = periods.remove(at).end;
            }
            self.generation += 1;
        }
    }

    pub fn unmute(&mut self, listed: &Listed, ticks: u64) {
        if self.sites.insert(listed.id, false) != Some(true) {
            return;
        }
        let Function { muted_sites, periods, .. } =
            self.functions.entry(listed.function).or_default();
        *muted_sites -= 1;
        if let Some(last) = periods.last_mut().filter(|_| *muted_sites == 0) {
            last.end = ticks;
            self.generation += 1;
        }
    }

    /// With times of `clock`. If that does not tell time, every period covers all records.
    pub fn list(&self, clock: Clock) -> Muted {
        if self.sites.is_empty() {
            return Muted::default();
        }
        let timebase = clock.timebase();
        let time = |ticks: u64| timebase.time(clock.stamp_at(ticks));
        let period = |period: &Range<u64>| match period.end {
            _ if !timebase.tells_time() => 0..u64::MAX,
            u64::MAX => time(period.start)..u64::MAX,
            end => time(period.start)..time(end),
        };
        let muted = self.functions.iter().filter(|(_, function)| !function.periods.is_empty());
        muted
            .map(|(&function, Function { callers, periods, .. })| MutedFunction {
                function,
                callers: callers.iter().collect(),
                periods: periods.iter().map(period).collect(),
            })
            .collect()
    }
}
