//! Chooses the sites that are muted, and those whose turn it is in the rotation.

use super::{Change, Mode, Policy};

/// Parts of the room. A site is unmuted only if all then fit in the first. When the budget is
/// overspent, sites are muted until all fit in the second. The gaps keep noise from changing anything.
const UNMUTE_BELOW: f64 = 0.7;
const MUTE_DOWN_TO: f64 = 0.85;
/// Muting a site that takes less than this part of the room gains too little.
const NEGLIGIBLE: f64 = 0.005;
/// A muted site takes the place of another only if its rank is this many times better.
const ADVANTAGE: f64 = 4.0;

/// The seconds between turns in the rotation, and a turn's least and greatest length.
const TURN_EVERY: f64 = 0.25;
const TURNS: (f64, f64) = (0.004, 0.1);
/// A turn unmutes no further site once it costs this share of the program's CPU time, so that it
/// does not make the requests slow that it shows.
const MAX_TURN_SHARE: f64 = 0.5;

impl Policy {
    /// Fills `room`, a share of the program's CPU time, with the sites that rank best.
    pub(super) fn choose(&mut self, room: f64, is_overspent: bool, changes: &mut Vec<Change>) {
        let (now, has_debt) = (self.now, self.debt > 0.0);
        let mut order: Vec<_> =
            (self.sites.iter_mut().filter(|(_, site)| site.exemption.is_none()))
                .map(|(&id, site)| {
                    let advantage = if site.mode == Mode::On { ADVANTAGE } else { 1.0 };
                    (site.rank(now) / advantage, id, site)
                })
                .collect();
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let mut filled = 0.0;
        for (_, id, site) in order {
            let (share, is_on) = (site.share(), site.mode == Mode::On);
            let limit = match (is_on, share < NEGLIGIBLE * room) {
                (true, false) if is_overspent => MUTE_DOWN_TO,
                (true, true) if is_overspent => (1.0 + MUTE_DOWN_TO) / 2.0,
                (true, _) => 1.0,
                (false, _) if has_debt || site.is_held(now) => -1.0,
                (false, true) => MUTE_DOWN_TO,
                (false, false) => UNMUTE_BELOW,
            };
            let fits = filled + share <= limit * room;
            match (is_on, fits) {
                (true, false) => site.mute(now),
                (false, true) => site.unmute(now),
                _ => {}
            }
            filled += if fits { share } else { 0.0 };
            changes.extend((is_on != fits).then_some(Change { site: id, mode: site.mode }));
        }
    }

    /// Unmutes for a moment the sites that have waited longest, if a turn is due and paid for. Gives
    /// the turn's length.
    pub(super) fn begin_turn(&mut self, changes: &mut Vec<Change>) -> Option<f64> {
        if self.turn_credit < 0.0 || self.now - self.last_turn < TURN_EVERY {
            return None;
        }
        let mut muted: Vec<_> =
            self.sites.iter_mut().filter(|it| it.1.mode == Mode::Muted).collect();
        muted.sort_unstable_by(|(a_id, a), (b_id, b)| {
            a.last_turn
                .total_cmp(&b.last_turn)
                .then(a.share().total_cmp(&b.share()))
                .then(a_id.cmp(b_id))
        });
        let mut total = None;
        for (&id, site) in muted {
            if total.is_some_and(|total| total + site.share() > MAX_TURN_SHARE) {
                break;
            }
            *total.get_or_insert(0.0) += site.share();
            (site.mode, site.last_turn) = (Mode::OnTurn, self.now);
            changes.push(Change { site: id, mode: Mode::OnTurn });
        }
        self.last_turn = self.now;
        let cost_per_second = (total? * self.load).max(f64::MIN_POSITIVE);
        Some((self.turn_credit / cost_per_second).clamp(TURNS.0, TURNS.1))
    }
}
