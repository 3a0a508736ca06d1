//! The statistics of all requests, by label and by stretch of time.

use std::collections::HashMap;
use std::sync::Arc;

use ftrace_format::kept::{self, RootStats, TimeSlice};

use super::{HOUR, MINUTE};
use crate::record::SiteId;
use crate::state::site;
use crate::value::Values;

/// The most labels in an instance, and the most values of `by` for one root.
pub const MAX_LABELS: usize = 1024;
pub const MAX_VALUES: usize = 64;
/// Minutes are merged into hours at this age, and hours are forgotten at the next.
const MINUTES_FOR: u64 = 2 * HOUR;
const HOURS_FOR: u64 = 14 * 24 * HOUR;

/// A label's index in [`Stats`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelId(pub u16);

/// The labels of one root.
#[derive(Default)]
struct RootLabels {
    plain: Option<LabelId>,
    /// By the encoded value of `by`.
    split: Vec<(Box<[u32]>, LabelId)>,
}

#[derive(Default)]
pub struct Stats {
    /// By [`LabelId`].
    pub roots: Vec<RootStats>,
    by_text: HashMap<Arc<str>, LabelId>,
    by_site: super::IdMap<SiteId, RootLabels>,
}

/// The label of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Labelled {
    /// `None` if there is no room for another label.
    pub id: Option<LabelId>,
    /// Whether it is without the request's value of `by`, for which there was no room.
    pub is_past_limit: bool,
}

impl Stats {
    /// The label for a call of `site`, with the encoded value of `by` if it has one.
    #[inline]
    pub fn label(&mut self, site: SiteId, value: &[u32]) -> Labelled {
        let known = self.by_site.get(&site).and_then(|labels| match value {
            [] => labels.plain,
            _ => labels.split.iter().find(|(known, _)| **known == *value).map(|&(_, id)| id),
        });
        match known {
            Some(id) => Labelled { id: Some(id), is_past_limit: false },
            None => self.add_label(site, value),
        }
    }

    #[cold]
    fn add_label(&mut self, site: SiteId, value: &[u32]) -> Labelled {
        let values = self.by_site.get(&site).map_or(0, |labels| labels.split.len());
        if self.roots.len() >= MAX_LABELS || !value.is_empty() && values >= MAX_VALUES {
            let id = if value.is_empty() { None } else { self.label(site, &[]).id };
            return Labelled { id, is_past_limit: true };
        }
        let name = site::get(site).map_or("?", |listed| listed.name);
        let id = self.label_named(kept::label(name, Values::new(value).next()).into());
        let labels = self.by_site.entry(site).or_default();
        match value {
            [] => labels.plain = Some(id),
            _ => labels.split.push((value.into(), id)),
        }
        Labelled { id: Some(id), is_past_limit: false }
    }

    /// Sites of one name, such as the copies of a generic function, share their labels.
    pub fn label_named(&mut self, label: Arc<str>) -> LabelId {
        *self.by_text.entry(label.clone()).or_insert_with(|| {
            self.roots.push(RootStats { label, ..RootStats::default() });
            LabelId(self.roots.len() as u16 - 1)
        })
    }

    /// Counts a request that ended at `utc`. False if there was no memory for that.
    #[inline]
    pub fn count(&mut self, label: LabelId, utc: u64, wall: u64, has_failed: bool) -> bool {
        let slices = &mut self.roots[usize::from(label.0)].slices;
        // A wall clock that is set back adds to the latest slice, which keeps them in order.
        if slices.last().is_none_or(|slice| utc >= slice.end) {
            let start = utc - utc % MINUTE;
            slices.push(TimeSlice::new(start, start + MINUTE));
        }
        slices.last_mut().is_some_and(|slice| slice.record(wall, has_failed).is_ok())
    }

    /// Whether the label has had so many requests lately that a few more hardly move its median.
    pub fn is_well_known(&self, label: LabelId) -> bool {
        let recent = self.roots[usize::from(label.0)].slices.iter().rev().take(2);
        recent.map(|slice| slice.count).sum::<u64>() >= 20_000
    }

    /// The median wall time of the label's recent requests.
    pub fn median(&self, label: LabelId) -> u64 {
        /// As many slices are taken as it takes to have so many requests, but at least two.
        const ENOUGH: u64 = 100;
        let mut recent = TimeSlice::default();
        for (index, slice) in self.roots[usize::from(label.0)].slices.iter().rev().enumerate() {
            if index >= 2 && recent.count >= ENOUGH || recent.merge(slice).is_err() {
                break;
            }
        }
        recent.percentile(50.0).unwrap_or(0)
    }

    pub fn bytes(&self) -> usize {
        self.roots.iter().map(RootStats::bytes).sum()
    }

    /// Merges old minutes into hours. If all still take more than `budget`, it merges sooner and
    /// into longer slices, so that no request goes uncounted for lack of room.
    pub fn compact(&mut self, utc: u64, budget: usize) {
        for root in &mut self.roots {
            root.slices.retain(|slice| utc.saturating_sub(slice.end) < HOURS_FOR);
        }
        let steps =
            [(MINUTES_FOR, HOUR), (10 * MINUTE, HOUR), (6 * HOUR, 24 * HOUR), (MINUTE, HOUR)];
        let last_resorts = [(HOUR, 24 * HOUR), (MINUTE, u64::MAX)];
        for (age, length) in steps.into_iter().chain(last_resorts) {
            for root in &mut self.roots {
                root.slices.dedup_by(|later, earlier| {
                    utc.saturating_sub(later.end) >= age
                        && later.start / length == earlier.start / length
                        && earlier.merge(later).is_ok()
                });
                root.slices.shrink_to_fit();
            }
            if self.bytes() <= budget {
                break;
            }
        }
    }
}
