//! What was measured in one round. All times are seconds.

use ftrace_format::hash::IdMap;

use crate::record::SiteId;

/// A call of this length is slow.
pub const SLOW: f64 = 1e-3;

#[derive(Default)]
pub struct Round {
    /// Its length.
    pub seconds: f64,
    /// The CPU time of the whole process, and the background worker's.
    pub cpu: f64,
    pub worker: f64,
    pub sites: IdMap<SiteId, SiteSample>,
    /// The cost of records that are not of calls, such as events.
    pub other: f64,
    /// What a site can be expected to have cost although the sample has none of its records.
    pub unseen: f64,
    /// Whether the program wrote any record, or tried to.
    pub has_records: bool,
    /// Whether the buffer takes no records, so that it does not show what is called.
    pub is_blind: bool,
}

#[derive(Clone, Copy, Default)]
pub struct SiteSample {
    /// Estimates for the whole round.
    pub calls: f64,
    pub cost: f64,
    /// How many of its records were in the sample.
    pub records: u32,
    /// How many calls ended in the sample, and the sum of their wall times.
    pub ended: u32,
    pub wall: f64,
    /// Whether any call was.
    pub is_slow: bool,
    pub is_outermost: bool,
    pub callers: Callers,
}

impl SiteSample {
    pub fn add_duration(&mut self, seconds: f64) {
        self.ended += 1;
        self.wall += seconds;
        self.is_slow |= seconds >= SLOW;
    }
}

/// The first few that were seen.
#[derive(Clone, Copy, Default)]
pub struct Callers([Option<SiteId>; 6]);

impl Callers {
    /// False if it was there already, or there is no room.
    pub fn add(&mut self, caller: SiteId) -> bool {
        let place = self.0.iter_mut().find(|place| place.is_none_or(|known| known == caller));
        place.is_some_and(|place| place.replace(caller).is_none())
    }

    pub fn iter(&self) -> impl Iterator<Item = SiteId> {
        self.0.iter().flatten().copied()
    }
}
