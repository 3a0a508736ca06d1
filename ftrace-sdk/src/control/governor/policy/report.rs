//! What the policy has measured and decided, for `muted_functions`.

use super::{LEAST_LOAD, LEAST_ROOM, Mode, Part, Policy, ROTATION};
use crate::record::SiteId;

/// Shares are of the CPU time that the budget is a share of.
pub struct Report {
    /// Nothing, if no round has been measured since the program was last idle.
    pub costs: Vec<(Part, f64)>,
    /// If the budget cannot be met, the share that no muting would save.
    pub unavoidable: Option<f64>,
    /// Whether the program uses less CPU time than the budget is a share of.
    pub is_load_low: bool,
    /// Whether the buffer takes no records, so that nothing is measured or changed.
    pub is_blind: bool,
    pub muted: Vec<MutedSite>,
}

pub struct MutedSite {
    pub site: SiteId,
    pub calls_per_second: f64,
    /// In seconds, under a tracer that times calls.
    pub mean_wall: Option<f64>,
    /// What recording it would cost.
    pub share: f64,
    /// Whether a slow call of it has been seen lately.
    pub is_slow: bool,
}

impl Policy {
    pub fn report(&self) -> Report {
        let budgeted = self.budgeted.max(f64::MIN_POSITIVE);
        let parts = Part::ALL.into_iter().filter(|_| self.budgeted > 0.0);
        let costs: Vec<_> = parts.map(|part| (part, self.costs.of(part) / budgeted)).collect();
        let (total, unavoidable) =
            (costs.iter().map(|cost| cost.1).sum::<f64>(), self.costs.unavoidable() / budgeted);
        let is_too_much = unavoidable > self.budget * (1.0 - ROTATION - LEAST_ROOM);
        let muted = self.sites.iter().filter(|(_, site)| site.mode != Mode::On);
        let muted = muted.map(|(&id, site)| MutedSite {
            site: id,
            calls_per_second: site.calls_per_cpu() * self.load,
            mean_wall: site.mean_wall(),
            share: site.share() * (self.load / LEAST_LOAD).min(1.0),
            is_slow: site.is_slow(self.now),
        });
        Report {
            costs,
            unavoidable: (total > self.budget && is_too_much).then_some(unavoidable),
            is_load_low: self.load < LEAST_LOAD,
            is_blind: self.is_blind,
            muted: muted.collect(),
        }
    }
}
