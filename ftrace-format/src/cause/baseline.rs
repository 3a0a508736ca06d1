//! What is usual for one label's requests, learned from a sample of them.

use std::hash::Hasher;

use super::breakdown::{Breakdown, CallPath, Gaps, Listing, Spent};
use super::folding::fold;
use crate::calls::{Node, Outcome, Start};
use crate::error::{Allocated, push};
use crate::hash::{IdHasher, IdMap, IdSet};
use crate::kept::Histogram;
use crate::muted::Muted;
use crate::record::SiteId;

/// With fewer typical requests than this, nothing is compared with them.
pub const MIN_TYPICAL: usize = 8;
/// The most requests that are learned from.
pub const MAX_SAMPLE: usize = 200;
/// Once a sample has so many calls, it takes only as many more requests as it needs.
const MAX_CALLS: usize = 100_000;
/// No request is slow that exceeds the median by fewer nanoseconds than this.
const MIN_EXCESS: u64 = 100_000;

/// The least time that is clearly more than usual: twice the median, and far outside the spread.
///
/// The spread is taken from the faster half, so that many slow requests do not hide themselves.
/// The result begins a bucket of [`Histogram`], which can then count the slow requests exactly.
pub fn slow_from(lower_quartile: u64, median: u64) -> u64 {
    let spread = median.saturating_sub(lower_quartile).saturating_mul(10);
    let least = median.saturating_add(median.max(spread).max(MIN_EXCESS));
    Histogram::bounds(Histogram::bucket_of(least - 1)).1.saturating_add(1)
}

/// The usual length of something, and from where on it is slow.
#[derive(Clone, Copy)]
pub struct Norm {
    pub median: u64,
    pub slow_from: u64,
}

impl Norm {
    fn of(nanos: impl Iterator<Item = u64>) -> Option<Self> {
        let mut sorted: Vec<u64> = nanos.collect();
        sorted.sort_unstable();
        let median = *sorted.get(sorted.len() / 2)?;
        Some(Self { median, slow_from: slow_from(sorted[sorted.len() / 4], median) })
    }
}

fn median(values: impl Iterator<Item = u64>) -> u64 {
    Norm::of(values).map_or(0, |norm| norm.median)
}

/// What typical requests do on one call path. Medians are over those that take the path.
#[derive(Clone, Copy, Default)]
pub struct Usual {
    /// How many requests take it.
    pub requests: usize,
    pub calls: u64,
    pub most_calls: u64,
    pub wall_per_call: u64,
    /// By [`Spent`].
    pub own: [u64; 4],
    /// Whether it is cancelled in most of them.
    pub is_cancelled: bool,
}

#[derive(Default)]
pub struct Baseline {
    /// How many typical requests there are. All else is empty with fewer than [`MIN_TYPICAL`].
    pub requests: usize,
    /// Of the root's wall time, and of the time until its last linked task ends.
    pub wall: Option<Norm>,
    pub extent: Option<Norm>,
    paths: Vec<Usual>,
    /// The function of each of `paths`.
    path_functions: Vec<SiteId>,
    /// By the caller's path and the function.
    indexes: IdMap<(usize, SiteId), usize>,
    functions: IdSet<SiteId>,
    /// By [`Spent`]: the sum of the paths' own times, and how many paths have any.
    totals: [(u64, u64); 4],
    /// The functions whose time is counted as their callers', since some requests lack their calls.
    muted: Muted,
    /// If there are any of those: what is usual for the requests during which none was muted.
    unmuted: Option<Box<Baseline>>,
}

impl Baseline {
    /// What the tree of `root` can be compared with in the most detail.
    pub(super) fn for_tree(&self, root: Node<'_>) -> &Self {
        let unmuted = self.unmuted.as_deref();
        unmuted.filter(|_| self.muted.during_tree(root).next().is_none()).unwrap_or(self)
    }

    pub(super) fn folds(&self, function: SiteId) -> bool {
        self.muted.get(function).is_some()
    }

    pub(super) fn root(&self) -> Option<usize> {
        (!self.paths.is_empty()).then_some(0)
    }

    pub(super) fn child(&self, parent: usize, function: SiteId) -> Option<usize> {
        // Recursion through a folded function is direct here, and so stays on one path.
        let is_recursive = self.path_functions[parent] == function;
        if is_recursive { Some(parent) } else { self.indexes.get(&(parent, function)).copied() }
    }

    pub(super) fn usual(&self, path: &CallPath) -> Usual {
        let usual = path.usual.map(|index| self.paths[index]).unwrap_or_default();
        // Of a folded function, only an upper bound on its time is known: its caller's own time.
        // So no count of its calls is unusual, and neither is a cancellation.
        match path.is_folded {
            true => Usual { most_calls: u32::MAX.into(), is_cancelled: true, ..usual },
            false => usual,
        }
    }

    /// Whether at most a tenth of the typical requests take the path.
    pub(super) fn is_rare(&self, path: &CallPath) -> bool {
        self.wall.is_some() && self.usual(path).requests * 10 <= self.requests
    }

    pub(super) fn has_function(&self, function: SiteId) -> bool {
        self.functions.contains(&function)
    }

    /// The chance that a delay which has nothing to do with the code shows on this path.
    pub(super) fn exposure(&self, path: &CallPath, spent: Spent) -> f64 {
        let (total, paths) = self.totals[spent as usize];
        let by_time = self.usual(path).own[spent as usize] as f64 / total.max(1) as f64;
        // A task can be queued after any wait, however short.
        if spent == Spent::Busy { by_time } else { by_time.max(1.0 / paths.max(1) as f64) }
    }
}

/// Picks up to [`MAX_SAMPLE`] of the items that it is offered, evenly and always the same ones.
pub struct Reservoir<T> {
    pub items: Vec<T>,
    offered: u64,
}

impl<T> Default for Reservoir<T> {
    fn default() -> Self {
        Self { items: Vec::new(), offered: 0 }
    }
}

impl<T> Reservoir<T> {
    pub fn offer(&mut self, item: T) -> Allocated<()> {
        self.offered += 1;
        if self.items.len() < MAX_SAMPLE {
            return push(&mut self.items, item);
        }
        let mut random = IdHasher::default();
        random.write_u64(self.offered);
        random.write_u64(0);
        if let Some(place) = self.items.get_mut((random.finish() % self.offered) as usize) {
            *place = item;
        }
        Ok(())
    }
}

struct Request {
    wall: u64,
    extent: u64,
    has_unfinished_task: bool,
    /// Whether any function was muted while it ran.
    has_muting: bool,
    paths: Vec<CallPath>,
}

/// Requests that were picked without regard to their wall time.
pub struct Sample {
    requests: Vec<Request>,
    calls: usize,
    /// False if there will be too few requests to learn their paths from.
    needs_paths: bool,
    muted: Muted,
}

impl Sample {
    /// A sample to which at most so many requests will be added.
    pub fn of_up_to(requests: usize) -> Self {
        Self {
            requests: Vec::new(),
            calls: 0,
            needs_paths: requests >= MIN_TYPICAL,
            muted: Muted::default(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.requests.len() >= if self.calls < MAX_CALLS { MAX_SAMPLE } else { 2 * MIN_TYPICAL }
    }

    /// Whether a request can be typical, as far as its root tells.
    pub fn may_take(root: Node<'_>) -> bool {
        root.outcome() == Outcome::Returned && root.began() == Start::Recorded && !root.has_gaps()
    }

    /// Adds a request, unless it failed or lacks records.
    pub fn add(&mut self, root: Node<'_>) -> Allocated<()> {
        if !Self::may_take(root) {
            return Ok(());
        }
        let (mut calls, mut end, mut has_unfinished_task) = (0, 0, false);
        for node in root.descendants().filter(|node| node.is_call()) {
            if node.is_exact() && node.has_gaps() {
                return Ok(());
            }
            (calls, end) = (calls + 1, end.max(node.end()));
            has_unfinished_task |= !node.is_exact();
        }
        self.calls += calls;
        let (mut paths, gaps) = (Vec::new(), Gaps::default());
        if self.needs_paths {
            let mut tree = Breakdown::of(root, &gaps, &Baseline::default(), Listing::Concurrent)?;
            tree.measure(end, |_| true)?;
            paths = tree.paths;
        }
        let (wall, extent) = (root.wall_nanos(), end.saturating_sub(root.start()));
        self.muted = root.muted().clone();
        let has_muting = self.muted.during_tree(root).next().is_some();
        push(&mut self.requests, Request { wall, extent, has_unfinished_task, has_muting, paths })
    }

    /// Learns from those of its requests that are not slow.
    pub fn learn(mut self) -> Allocated<Baseline> {
        let wall = Norm::of(self.requests.iter().map(|request| request.wall));
        let unfinished = self.requests.iter().filter(|it| it.has_unfinished_task).count();
        // A task's length is not known where its end is not recorded.
        let extent = Norm::of(self.requests.iter().map(|request| request.extent))
            .filter(|_| unfinished * 4 <= self.requests.len());
        let is_usual = |norm: Option<Norm>, nanos| norm.is_none_or(|norm| nanos < norm.slow_from);
        self.requests.retain(|it| is_usual(wall, it.wall) && is_usual(extent, it.extent));
        let mut baseline = Baseline { requests: self.requests.len(), ..Baseline::default() };
        if baseline.requests < MIN_TYPICAL {
            return Ok(baseline);
        }
        (baseline.wall, baseline.extent) = (wall, extent);

        let unmuted = || self.requests.iter().filter(|request| !request.has_muting);
        if !self.muted.all().is_empty() {
            if let requests @ MIN_TYPICAL.. = unmuted().count() {
                let mut whole = Baseline { requests, wall, extent, ..Baseline::default() };
                whole.learn_paths(unmuted())?;
                baseline.unmuted = Some(Box::new(whole));
            }
            for request in &mut self.requests {
                request.paths = fold(&request.paths, &self.muted)?;
            }
            baseline.muted = self.muted;
        }
        baseline.learn_paths(self.requests.iter())?;
        Ok(baseline)
    }
}

impl Baseline {
    fn learn_paths<'a>(&mut self, requests: impl Iterator<Item = &'a Request>) -> Allocated<()> {
        let mut all: Vec<(usize, &CallPath)> = Vec::new();
        for request in requests {
            let first = all.len();
            for path in &request.paths {
                self.indexes.try_reserve(1)?;
                self.functions.try_reserve(1)?;
                self.functions.insert(path.function);
                let next = self.indexes.len() + 1;
                let key = path.parent.map(|parent| (all[first + parent].0, path.function));
                let index = key.map_or(0, |key| *self.indexes.entry(key).or_insert(next));
                push(&mut all, (index, path))?;
            }
        }
        all.sort_unstable_by_key(|&(index, _)| index);
        for same in all.chunk_by(|a, b| a.0 == b.0) {
            let paths = || same.iter().map(|&(_, path)| path);
            let usual = Usual {
                requests: same.len(),
                calls: median(paths().map(|path| path.calls)),
                most_calls: paths().map(|path| path.calls).max().unwrap_or(0),
                wall_per_call: median(paths().map(|path| path.wall / path.calls.max(1))),
                own: Spent::ALL.map(|spent| median(paths().map(|path| path.own[spent as usize]))),
                is_cancelled: paths().filter(|path| path.cancelled > 0).count() * 2 > same.len(),
            };
            for ((total, paths), own) in self.totals.iter_mut().zip(usual.own) {
                (*total, *paths) = (total.saturating_add(own), *paths + u64::from(own > 0));
            }
            push(&mut self.paths, usual)?;
            push(&mut self.path_functions, same[0].1.function)?;
        }
        Ok(())
    }
}
