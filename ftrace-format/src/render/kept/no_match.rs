//! The note for a query that matches nothing: what there is to ask for.

use std::borrow::Cow;
use std::cmp::Reverse;

use crate::calls::Calls;
use crate::catalog::brief;
use crate::error::Allocated;
use crate::hash::IdMap;
use crate::kept::{Kept, Query};
use crate::render::line::{Count, Nanos};
use crate::time::Utc;

/// The most labels that the note names: those with the most requests.
const MAX_NAMED: usize = 10;

/// Why a report has none of `kept`'s requests.
pub fn of_kept(kept: &Kept, query: &Query) -> Allocated<String> {
    let available = Available::of_kept(kept)?;
    Ok(match available.counts.is_empty() || *query == Query::default() {
        true => "no request has been kept yet".into(),
        false => available.no_match(query),
    })
}

/// All of a trace's requests.
#[derive(Default)]
pub struct Available<'a> {
    /// By label.
    counts: IdMap<Cow<'a, str>, u64>,
    /// The first and the last UTC.
    span: Option<(u64, u64)>,
    longest: u64,
    failures: u64,
}

impl<'a> Available<'a> {
    fn of_kept(kept: &'a Kept) -> Allocated<Self> {
        let mut all = Self::default();
        for root in &kept.roots {
            for slice in &root.slices {
                let span = (slice.start, slice.end.min(kept.taken).max(slice.start));
                all.add(Cow::Borrowed(&root.label), slice.count, Some(span), slice.max)?;
                all.failures = all.failures.saturating_add(slice.failures);
            }
        }
        // The statistics have only the requests that have ended.
        for tree in &kept.trees {
            let span = (tree.utc, tree.utc.saturating_add(tree.wall));
            all.add(Cow::Borrowed(&tree.label), 0, Some(span), tree.wall)?;
        }
        Ok(all)
    }

    pub fn of_calls(calls: &'a Calls<'_>) -> Allocated<Self> {
        let (mut all, utc) = (Self::default(), |time| calls.trace().utc_nanos(time));
        for root in calls.requests() {
            all.add(root.label(), 1, utc(root.start()).zip(utc(root.end())), root.wall_nanos())?;
            all.failures += u64::from(root.outcome().is_failure());
        }
        Ok(all)
    }

    fn add(
        &mut self,
        label: Cow<'a, str>,
        count: u64,
        span: Option<(u64, u64)>,
        longest: u64,
    ) -> Allocated<()> {
        self.counts.try_reserve(1)?;
        let total = self.counts.entry(label).or_default();
        *total = total.saturating_add(count);
        self.span = self.span.into_iter().chain(span).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        self.longest = self.longest.max(longest);
        Ok(())
    }

    pub fn no_match(&self, query: &Query) -> String {
        let mut busiest = Vec::new();
        for (label, &count) in &self.counts {
            let item = (Reverse(count), brief(label));
            busiest.insert(busiest.partition_point(|other| *other < item), item);
            busiest.truncate(MAX_NAMED);
        }
        let names: Vec<&str> = busiest.into_iter().map(|(_, label)| label).collect();
        let mut note = "no request matches the query; there are requests".to_owned();
        if let Some((first, last)) = self.span {
            note += &format!(" from {} to {}", Utc(first), Utc(last));
        }
        note += &format!(" under {}", names.join(", "));
        if let more @ 1.. = self.counts.len() - names.len() {
            note += &format!(" and {} more", Count(more as u64));
        }
        if query.failed {
            note += &format!("; {} failed", Count(self.failures));
        }
        if query.min > 0 {
            note += &format!("; the longest took {}", Nanos(self.longest));
        }
        note
    }
}
