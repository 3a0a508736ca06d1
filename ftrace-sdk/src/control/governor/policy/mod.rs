//! The governor's decisions. This reads no clock and switches no site, so it can be simulated.
//!
//! Times are seconds, and a *share* is a fraction of the program's CPU time. What cannot be muted is
//! paid for first. A part of the budget goes to the *rotation*, which gives muted sites short turns
//! of being recorded, to measure them again and to show them in some trees. The rest is the *room*.

mod choose;
mod report;
mod round;
mod site;
#[cfg(test)]
mod tests;

use ftrace_format::hash::IdMap;

pub use self::report::Report;
pub use self::round::{Callers, Round, SLOW, SiteSample};
use self::site::Tracked;
use crate::record::SiteId;

/// A program that keeps fewer CPUs busy than this has the budget of one that keeps this many.
pub const LEAST_LOAD: f64 = 0.25;
/// The rotation's part of the budget.
const ROTATION: f64 = 0.2;
/// The room is at least this part of the budget, so that rare calls are recorded whatever the roots cost.
const LEAST_ROOM: f64 = 0.1;
/// A burst may overspend by the budget of so much CPU time, for each busy CPU, before any muting.
const RESERVE: f64 = 0.25;
/// The time in which the weight of a round falls to 1/e.
const MEMORY: f64 = 0.5;
const CHOOSE_EVERY: f64 = 0.25;
/// After so long without records, and below this load, all is unmuted and the governor sleeps.
const IDLE_AFTER: f64 = 1.0;
const IDLE_LOAD: f64 = 0.02;

const URGENT: Pace = Pace { seconds: 0.01, pages: 48 };
const CALM: Pace = Pace { seconds: 0.1, pages: 12 };

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    On,
    Muted,
    /// Muted, but recorded until the next round.
    OnTurn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    pub site: SiteId,
    pub mode: Mode,
}

/// The length of the next round, and how many pages are sampled at its end.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub seconds: f64,
    pub pages: usize,
}

/// What a cost is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Sites that could be muted.
    Callees,
    Rotation,
    Roots,
    /// Other sites that the settings do not let be muted.
    Spared,
    /// Events, and async calls that began before their sites were muted.
    Other,
    Worker,
}

impl Part {
    pub const ALL: [Self; 6] =
        [Self::Callees, Self::Rotation, Self::Roots, Self::Spared, Self::Other, Self::Worker];
}

/// CPU times by [`Part`].
#[derive(Clone, Copy, Default)]
struct Costs([f64; Part::ALL.len()]);

impl Costs {
    fn of(&self, part: Part) -> f64 {
        self.0[part as usize]
    }

    fn unavoidable(&self) -> f64 {
        self.0[Part::Roots as usize..].iter().sum()
    }
}

#[derive(Default)]
pub struct Policy {
    /// A share.
    budget: f64,
    sites: IdMap<SiteId, Tracked>,
    /// The sum of all rounds.
    now: f64,
    /// How many CPUs the program keeps busy. It rises at once and falls slowly, so that the pauses
    /// between bursts unmute nothing.
    load: f64,
    /// The CPU time and the length of the last few rounds. The system counts CPU time in steps that
    /// are too coarse for one short round.
    latest: (f64, f64),
    /// Sums over the rounds, of which the older ones weigh less. `budgeted` is the CPU time that the
    /// budget is a share of.
    costs: Costs,
    cpu: f64,
    budgeted: f64,
    /// How much more than the room the sites that could be muted have cost of late.
    debt: f64,
    /// What the rotation may still spend.
    turn_credit: f64,
    last_turn: f64,
    last_choice: f64,
    last_busy: f64,
    /// The length of the next round, unless that is a turn.
    period: f64,
    is_blind: bool,
}

impl Policy {
    pub fn new(budget: f64) -> Self {
        Self { budget, ..Self::default() }
    }

    pub fn set_budget(&mut self, budget: f64) {
        self.budget = budget;
    }

    /// The governor starts, or has slept.
    pub fn wake(&mut self) -> Pace {
        (self.last_busy, self.period) = (self.now, URGENT.seconds);
        URGENT
    }

    /// Decides after a round. `exemption` gives `None` for a site that may be muted, and is told
    /// whether that has been an outermost call. No pace means that the governor can sleep.
    pub fn step(
        &mut self,
        round: &Round,
        exemption: impl Fn(SiteId, bool) -> Option<Part>,
    ) -> (Option<Pace>, Vec<Change>) {
        self.now += round.seconds;
        self.is_blind = round.is_blind;
        for (&id, sample) in &round.sites {
            let site = self.sites.entry(id).or_insert_with(|| Tracked::unseen_for(self.cpu));
            site.note(sample, self.now);
        }
        let mut changes = self.unmute_exempt(exemption);
        let is_urgent = !round.is_blind && self.account(round);
        for (&id, site) in self.sites.iter_mut().filter(|(_, site)| site.mode == Mode::OnTurn) {
            site.mode = Mode::Muted;
            changes.push(Change { site: id, mode: Mode::Muted });
        }

        let has_muted = self.has_muted();
        if round.has_records || has_muted && round.cpu - round.worker > IDLE_LOAD * round.seconds {
            self.last_busy = self.now;
        }
        if self.now - self.last_busy >= IDLE_AFTER {
            changes.extend(self.unmute_all());
            return (None, last_of_each(changes));
        }
        self.period =
            if is_urgent { 0.0 } else { 2.0 * self.period }.clamp(URGENT.seconds, CALM.seconds);
        let mut pace = Pace { seconds: self.period, ..if is_urgent { URGENT } else { CALM } };
        if !round.is_blind {
            let is_overspent = self.debt >= self.reserve();
            if is_overspent || has_muted && self.now - self.last_choice >= CHOOSE_EVERY {
                let allowed = self.budget * (LEAST_LOAD / self.load.max(1e-6)).max(1.0);
                let room = room(allowed, self.costs.unavoidable() / self.cpu, true);
                self.choose(room, is_overspent, &mut changes);
                self.last_choice = self.now;
            }
            if !is_urgent && let Some(seconds) = self.begin_turn(&mut changes) {
                pace.seconds = seconds;
            }
        }
        self.sites.retain(|_, site| !site.is_stale(self.now));
        (Some(pace), last_of_each(changes))
    }

    /// Adds a round to all sums. True if it cost far more than the budget.
    fn account(&mut self, round: &Round) -> bool {
        let mut costs = Costs::default();
        costs.0[Part::Other as usize] = round.other;
        costs.0[Part::Worker as usize] = round.worker;
        for (id, sample) in &round.sites {
            let Some(site) = self.sites.get(id) else { continue };
            let part = site.exemption.unwrap_or(match site.mode {
                Mode::On => Part::Callees,
                Mode::OnTurn => Part::Rotation,
                Mode::Muted => Part::Other,
            });
            costs.0[part as usize] += sample.cost;
        }
        // The records prove that the program ran, even if its CPU clock has not moved yet.
        let cpu = round.cpu.max(costs.0.iter().sum::<f64>().min(round.seconds)).max(1e-9);
        costs.0[Part::Rotation as usize] = costs.of(Part::Rotation).min(cpu);
        let budgeted = cpu.max(LEAST_LOAD * round.seconds);
        let allowed = self.budget * budgeted;

        let kept_for = |memory: f64| (-round.seconds / memory).exp();
        let kept = kept_for(MEMORY / 10.0);
        self.latest = (self.latest.0 * kept + cpu, self.latest.1 * kept + round.seconds);
        self.load = (self.latest.0 / self.latest.1.max(1e-9)).max(self.load * kept_for(MEMORY));
        let room = room(allowed, costs.unavoidable(), self.has_muted());
        self.debt = (self.debt + costs.of(Part::Callees) - room).clamp(0.0, self.reserve());
        let most_credit = ROTATION * self.budget * self.load.max(LEAST_LOAD);
        self.turn_credit =
            (self.turn_credit + ROTATION * allowed - costs.of(Part::Rotation)).min(most_credit);

        // After a jump in the cost, the earlier rounds are no guide.
        let is_urgent = costs.of(Part::Callees) > 2.0 * allowed;
        let kept = kept_for(MEMORY).min(if is_urgent { 0.5 } else { 1.0 });
        self.costs.0 = std::array::from_fn(|part| self.costs.0[part] * kept + costs.0[part]);
        (self.cpu, self.budgeted) = (self.cpu * kept + cpu, self.budgeted * kept + budgeted);
        let nothing = SiteSample::default();
        // Of the many sites that a turn's sample misses, most would otherwise be unmuted in error.
        let missed = SiteSample { cost: round.unseen, ..nothing };
        for (id, site) in &mut self.sites {
            match site.mode {
                Mode::On => site.add(round.sites.get(id).unwrap_or(&nothing), cpu, kept),
                Mode::OnTurn => site.add_turn(round.sites.get(id).unwrap_or(&missed), cpu),
                Mode::Muted => {}
            }
        }
        is_urgent
    }

    fn reserve(&self) -> f64 {
        self.budget * RESERVE * self.load.max(1.0)
    }

    fn has_muted(&self) -> bool {
        self.sites.values().any(|site| site.mode != Mode::On)
    }

    /// Unmutes the sites that may no longer be muted. `exemption` is as for [`Self::step`].
    pub fn unmute_exempt(
        &mut self,
        exemption: impl Fn(SiteId, bool) -> Option<Part>,
    ) -> Vec<Change> {
        let mut changes = Vec::new();
        for (&id, site) in &mut self.sites {
            site.exemption = exemption(id, site.is_outermost);
            if site.exemption.is_some() && site.mode != Mode::On {
                site.unmute(self.now);
                changes.push(Change { site: id, mode: Mode::On });
            }
        }
        changes
    }

    /// Unmutes every site, and forgets all that was measured.
    pub fn unmute_all(&mut self) -> Vec<Change> {
        let sites = std::mem::replace(self, Self::new(self.budget)).sites.into_iter();
        let muted = sites.filter(|(_, site)| site.mode != Mode::On);
        muted.map(|(site, _)| Change { site, mode: Mode::On }).collect()
    }
}

/// What is left of `allowed` for the sites that could be muted.
fn room(allowed: f64, unavoidable: f64, has_rotation: bool) -> f64 {
    let rotation = if has_rotation { ROTATION * allowed } else { 0.0 };
    (allowed - rotation - unavoidable).max(LEAST_ROOM * allowed)
}

/// Only the last change of each site.
fn last_of_each(mut changes: Vec<Change>) -> Vec<Change> {
    changes.reverse();
    changes.sort_by_key(|change| change.site);
    changes.dedup_by_key(|change| change.site);
    changes
}
