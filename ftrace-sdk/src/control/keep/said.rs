//! What a thread has said about the polls that it is still in. Which request that was about is
//! known only when the poll ends.

use super::open::OpenRequests;
use super::stats::Labelled;
use crate::record::SiteId;

/// The most values of `by` that are remembered for one thread, and the most wishes to keep.
const MAX_VALUES: usize = 256;
const MAX_KEEPS: usize = 64;

/// Each list is in order of time.
#[derive(Default)]
pub struct Said {
    /// The start, the root and the label of each call that has a value for `by`.
    pub values: Vec<(u64, SiteId, Labelled)>,
    /// When work was spawned, and the open request that holds it until its own is known.
    pub links: Vec<(u64, usize)>,
    /// When a trigger asked to keep the request.
    pub keeps: Vec<u64>,
    /// When work was last spawned that could not be followed.
    pub lost_link: Option<u64>,
}

impl Said {
    /// The label of the call of `site` that began at `start`, if it has a value for `by`.
    pub fn label(&self, site: SiteId, start: u64) -> Option<Labelled> {
        self.values.iter().rev().find(|it| (it.0, it.1) == (start, site)).map(|it| it.2)
    }

    /// Forgets the values of a poll that has ended, and of the calls in it. On a coarse clock, a
    /// call around it can have the same start.
    pub fn end_values(&mut self, site: SiteId, start: u64) {
        while self.values.pop_if(|it| it.0 > start || (it.0, it.1) == (start, site)).is_some() {}
    }

    /// Forgets what was said before the time `before`. False if nothing is left.
    pub fn forget(&mut self, before: u64, open: &mut OpenRequests) -> bool {
        self.keeps.retain(|&time| time >= before);
        // Only the latest can belong to a poll that does not have one already.
        self.keeps.drain(..self.keeps.len().saturating_sub(MAX_KEEPS));
        let stale = self.links.partition_point(|link| link.0 < before);
        self.links.drain(..stale).for_each(|(_, holder)| open.discard(holder));
        let stale = self.values.partition_point(|value| value.0 < before);
        // Under a poll that never ends, values pile up if the notices of their ends are lost.
        self.values.drain(..stale.max(self.values.len().saturating_sub(MAX_VALUES)));
        self.lost_link.take_if(|time| *time < before);
        !(self.values.is_empty()
            && self.links.is_empty()
            && self.keeps.is_empty()
            && self.lost_link.is_none())
    }
}
