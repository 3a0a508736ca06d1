//! The functions that the governor muted while a trace was recorded.
//!
//! A muted function's calls are not recorded, so their time counts as their callers' own. Some of
//! its calls are in the trace even so, since the governor unmutes it briefly now and then.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use crate::calls::Node;
use crate::catalog::{Catalog, brief};
use crate::hash::IdSet;
use crate::record::SiteId;

/// How many callers a tree's note names, and how many callees of each.
const MAX_NAMED: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MutedFunction {
    /// The first site of its name.
    pub function: SiteId,
    /// Functions that were seen to call it. There may be others.
    pub callers: Vec<SiteId>,
    /// When it was muted, by the trace's clock. A period that lasts still ends at `u64::MAX`.
    pub periods: Vec<Range<u64>>,
}

/// A list of muted functions, in the order of their sites. Clones share it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Muted(Arc<[MutedFunction]>);

/// Of several items for one function, the last wins.
impl FromIterator<MutedFunction> for Muted {
    fn from_iter<I: IntoIterator<Item = MutedFunction>>(items: I) -> Self {
        let mut list: Vec<_> = items.into_iter().collect();
        list.reverse();
        list.sort_by_key(|muted| muted.function);
        list.dedup_by_key(|muted| muted.function);
        Self(list.into())
    }
}

impl Muted {
    pub fn all(&self) -> &[MutedFunction] {
        &self.0
    }

    pub fn get(&self, function: SiteId) -> Option<&MutedFunction> {
        self.0.get(self.0.binary_search_by_key(&function, |muted| muted.function).ok()?)
    }

    /// Only the functions that were muted at some moment of `time`.
    pub fn within(&self, time: Range<u64>) -> Self {
        self.during(time).cloned().collect()
    }

    fn during(&self, time: Range<u64>) -> impl Iterator<Item = &MutedFunction> {
        let overlaps = move |it: &Range<u64>| it.start <= time.end && time.start <= it.end;
        self.0.iter().filter(move |muted| muted.periods.iter().any(&overlaps))
    }

    /// The functions that were muted at some time in the tree of `root`, linked tasks included.
    pub(crate) fn during_tree(&self, root: Node<'_>) -> impl Iterator<Item = &MutedFunction> {
        let end = if self.0.is_empty() { None } else { root.descendants().map(Node::end).max() };
        self.during(root.start()..end.unwrap_or(0))
    }

    /// What text says of a whole trace.
    pub fn note(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| {
            format!(
                "functions muted to stay within overhead_budget, whose calls count as their \
                 callers' own time: {}",
                self.0.len()
            )
        })
    }

    /// What text says of the tree of `root`.
    pub(crate) fn note_on_tree(&self, root: Node<'_>, catalog: &dyn Catalog) -> Option<String> {
        let count = Some(self.during_tree(root).count()).filter(|&count| count > 0)?;
        let known: IdSet<_> = self.during_tree(root).flat_map(|it| &it.callers).copied().collect();
        let (mut callers, mut listed) = (Vec::new(), IdSet::default());
        let functions = root.descendants().filter(|node| node.is_function()).map(Node::function);
        callers.extend(functions.filter(|it| known.contains(it) && listed.insert(*it)));
        if callers.is_empty() {
            return Some(format!(
                "functions muted meanwhile, not known to be called here: {count}"
            ));
        }
        let mut note = String::from("muted callees count as their callers' own time");
        for &caller in callers.iter().take(MAX_NAMED) {
            let callees = self.callees(root, caller, catalog).unwrap_or_default();
            let _ = write!(note, "; in {}: {callees}", brief(catalog.name(caller)));
        }
        if let more @ 1.. = callers.len().saturating_sub(MAX_NAMED) {
            let _ = write!(note, "; further callers with muted callees: {more}");
        }
        Some(note)
    }

    /// `a, b, c and 2 more`: the known callees of `caller` that were muted in the tree of `root`.
    pub(crate) fn callees(
        &self,
        root: Node<'_>,
        caller: SiteId,
        catalog: &dyn Catalog,
    ) -> Option<String> {
        let mut callees = self.during_tree(root).filter(|muted| muted.callers.contains(&caller));
        let named = callees.by_ref().take(MAX_NAMED).map(|it| brief(catalog.name(it.function)));
        let mut text = named.collect::<Vec<_>>().join(", ");
        if let more @ 1.. = callees.count() {
            let _ = write!(text, " and {more} more");
        }
        (!text.is_empty()).then_some(text)
    }
}
