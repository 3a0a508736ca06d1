//! Splits one tree's time among its call paths, along its critical path.
//!
//! A task runs one call at a time, so all of its busy time counts. Its waits overlap where it
//! awaits several calls at once. There each moment goes to the call that ended last, since that one
//! held the task up. A linked task counts for the time that its spawner can have waited for it.

use std::cmp::Reverse;

use super::Baseline;
use crate::calls::{Node, Outcome, Start};
use crate::error::{Allocated, push};
use crate::hash::IdMap;
use crate::record::SiteId;

/// How many calls outward a linked task's spawner is searched for one that outlasts the task.
const MAX_SEARCH: usize = 64;

/// How a call spent time of its own, that is, outside the traced calls inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Spent {
    Busy,
    Waiting,
    /// A linked task's wait for its first poll.
    Queued,
    /// Records are missing, so the time may have gone to calls that are not seen.
    Unrecorded,
}

impl Spent {
    pub const ALL: [Self; 4] = [Self::Busy, Self::Waiting, Self::Queued, Self::Unrecorded];
}

/// One tree's calls of a function by one chain of callers. Direct recursion stays on one path.
#[derive(Clone, Copy)]
pub struct CallPath {
    pub function: SiteId,
    /// The index of its caller's path, which is lower than its own.
    pub parent: Option<usize>,
    /// The index of the same path in the baseline.
    pub usual: Option<usize>,
    /// Whether the baseline counts its function's time as its caller's. `usual` is the caller's then.
    pub is_folded: bool,
    pub calls: u64,
    pub failed: u64,
    pub cancelled: u64,
    /// The wall time of all its calls, of the longest, of the cancelled and of the open ones.
    pub wall: u64,
    pub longest: u64,
    pub cancelled_wall: u64,
    pub open_wall: u64,
    /// By [`Spent`]: its own time, and the part of that which is on the critical path.
    pub own: [u64; 4],
    pub critical: [u64; 4],
}

impl CallPath {
    fn new(function: SiteId, parent: Option<usize>, usual: Option<usize>) -> Self {
        let [calls, failed, cancelled, wall, longest, cancelled_wall, open_wall] = [0; 7];
        let (own, critical) = Default::default();
        Self {
            function,
            parent,
            usual,
            is_folded: false,
            calls,
            failed,
            cancelled,
            wall,
            longest,
            cancelled_wall,
            open_wall,
            own,
            critical,
        }
    }

    fn add_time(&mut self, spent: Spent, own: f64, critical: f64) {
        let at = spent as usize;
        self.own[at] = self.own[at].saturating_add(own as u64);
        self.critical[at] = self.critical[at].saturating_add(critical.round() as u64);
    }

    fn count(&mut self, node: Node<'_>) {
        let (wall, outcome) = (node.wall_nanos(), node.outcome());
        self.calls += 1;
        self.failed += u64::from(matches!(outcome, Outcome::Failed | Outcome::Panicked));
        self.cancelled += u64::from(outcome == Outcome::Cancelled);
        (self.wall, self.longest) = (self.wall.saturating_add(wall), self.longest.max(wall));
        match outcome {
            Outcome::Cancelled => self.cancelled_wall = self.cancelled_wall.saturating_add(wall),
            Outcome::Open => self.open_wall = self.open_wall.saturating_add(wall),
            _ => {}
        }
    }
}

/// The stretches of time from which a tree is known to lack records.
#[derive(Default)]
pub struct Gaps {
    /// Each one's start and end, and the length of all before it.
    list: Vec<[u64; 3]>,
}

impl Gaps {
    /// Adds a gap that is after all others.
    pub fn add(&mut self, start: u64, end: u64) -> Allocated<()> {
        let start = start.max(self.end());
        let gap = [start, end.max(start), self.before(start)];
        push(&mut self.list, gap)
    }

    /// The end of the last one.
    pub fn end(&self) -> u64 {
        self.list.last().map_or(0, |gap| gap[1])
    }

    fn before(&self, time: u64) -> u64 {
        let last = self.list[..self.list.partition_point(|gap| gap[0] <= time)].last();
        last.map_or(0, |&[start, end, earlier]| earlier + (end.min(time) - start))
    }

    fn within(&self, node: Node<'_>) -> u64 {
        self.before(node.end()) - self.before(node.start())
    }

    /// Whether the call has a gap that is in none of the calls inside it.
    fn is_any_directly_in(&self, node: Node<'_>) -> bool {
        let inner = node.children().filter(|it| it.is_function()).map(|it| self.within(it));
        !self.list.is_empty() && inner.fold(self.within(node), u64::saturating_sub) > 0
    }
}

/// One call of the tree.
pub struct Call<'a> {
    pub node: Node<'a>,
    pub path: usize,
    /// The index of its caller.
    pub parent: Option<usize>,
    /// The index of the call that can have waited for it. For a linked task that is the nearest
    /// one around it that outlasts it.
    awaiter: Option<usize>,
    /// Which parts of its busy time and of its suspended time are on the critical path.
    busy_part: f64,
    idle_part: f64,
}

/// The self time of one path's calls inside one [`Call`] that is [sync](Node::is_sync).
struct Summed {
    call: usize,
    path: usize,
    busy: u64,
    unrecorded: u64,
}

/// Which calls a [`Breakdown`] lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    All,
    /// Not those inside a [sync](Node::is_sync) call. They cannot overlap, so their times are only
    /// summed, and a tree of millions of plain calls takes little memory. The paths are the same.
    Concurrent,
}

pub struct Breakdown<'a> {
    /// Each before those inside it, so the root's are first.
    pub calls: Vec<Call<'a>>,
    pub paths: Vec<CallPath>,
    /// The index of each path, by its caller's path and its function.
    indexes: IdMap<(usize, SiteId), usize>,
    sums: Vec<Summed>,
    /// For each path, the index of its latest in `sums`.
    latest_sums: Vec<Option<usize>>,
    gaps: &'a Gaps,
}

fn lacks_records(node: Node<'_>) -> bool {
    node.has_gaps() || node.began() != Start::Recorded
}

fn idle(node: Node<'_>) -> u64 {
    node.wall_nanos().saturating_sub(node.busy_nanos())
}

/// A call that is open outlasts every task, also one whose records reach a little further.
fn outlasts(call: Node<'_>, task: Node<'_>) -> bool {
    call.outcome() == Outcome::Open || call.end() >= task.end()
}

/// `part / whole`, and 1 at most.
fn fraction(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole).min(1.0) } else { 0.0 }
}

/// Hands out the time from `end` back to `start`, to calls that are offered latest end first.
struct Backwards {
    start: u64,
    end: u64,
}

impl Backwards {
    fn take(&mut self, node: Node<'_>) -> u64 {
        let length = node.end().min(self.end).saturating_sub(node.start().max(self.start));
        if length > 0 {
            self.end = node.start();
        }
        length
    }
}

impl<'a> Breakdown<'a> {
    /// The tree's paths with their counts, but no own times yet.
    pub fn of(
        root: Node<'a>,
        gaps: &'a Gaps,
        baseline: &Baseline,
        listing: Listing,
    ) -> Allocated<Self> {
        let (calls, indexes, sums) = Default::default();
        let paths = vec![CallPath::new(root.function(), None, baseline.root())];
        let mut tree = Self { calls, paths, indexes, sums, latest_sums: vec![None], gaps };
        let (mut pending, mut unsummed) = (vec![(root, None::<usize>)], Vec::new());
        while let Some((node, parent)) = pending.pop() {
            if let Some(sibling) = node.next_sibling().filter(|_| parent.is_some()) {
                push(&mut pending, (sibling, parent))?;
            }
            if !node.is_call() {
                continue;
            }
            let path = tree.count(node, parent.map_or(0, |at| tree.calls[at].path), baseline)?;
            let awaiter = std::iter::successors(parent, |&at| tree.calls[at].parent)
                .take(MAX_SEARCH)
                .find(|&at| node.is_function() || outlasts(tree.calls[at].node, node));
            match node.first_child() {
                Some(child) if listing == Listing::Concurrent && node.is_sync() => {
                    push(&mut unsummed, (child, path))?;
                    tree.sum(tree.calls.len(), &mut unsummed, baseline)?;
                }
                Some(child) => push(&mut pending, (child, Some(tree.calls.len())))?,
                None => {}
            }
            let call = Call { node, path, parent, awaiter, busy_part: 0.0, idle_part: 0.0 };
            push(&mut tree.calls, call)?;
        }
        Ok(tree)
    }

    /// Counts a call that was made on the path `outer`, and gives its own path.
    #[inline]
    fn count(&mut self, node: Node<'_>, outer: usize, baseline: &Baseline) -> Allocated<usize> {
        let (function, mut path) = (node.function(), outer);
        if function != self.paths[outer].function {
            self.indexes.try_reserve(1)?;
            path = *self.indexes.entry((outer, function)).or_insert(self.paths.len());
            if path == self.paths.len() {
                let new = self.new_path(function, outer, baseline);
                push(&mut self.paths, new)?;
                push(&mut self.latest_sums, None)?;
            }
        }
        self.paths[path].count(node);
        Ok(path)
    }

    fn new_path(&self, function: SiteId, outer: usize, baseline: &Baseline) -> CallPath {
        let (is_folded, mut usual) = (baseline.folds(function), self.paths[outer].usual);
        if !is_folded {
            usual = usual.and_then(|at| baseline.child(at, function));
        }
        CallPath { is_folded, ..CallPath::new(function, Some(outer), usual) }
    }

    /// Sums the nodes in `pending`, their later siblings and all inside those, as parts of `call`.
    /// Each is given with its caller's path.
    fn sum(
        &mut self,
        call: usize,
        pending: &mut Vec<(Node<'a>, usize)>,
        baseline: &Baseline,
    ) -> Allocated<()> {
        while let Some((node, outer)) = pending.pop() {
            if let Some(sibling) = node.next_sibling() {
                push(pending, (sibling, outer))?;
            }
            if !node.is_call() {
                continue;
            }
            let path = self.count(node, outer, baseline)?;
            let latest = self.latest_sums[path].filter(|&at| self.sums[at].call == call);
            let at = *self.latest_sums[path].insert(latest.unwrap_or(self.sums.len()));
            if latest.is_none() {
                push(&mut self.sums, Summed { call, path, busy: 0, unrecorded: 0 })?;
            }
            let Summed { busy, unrecorded, .. } = &mut self.sums[at];
            let is_unsure = lacks_records(node) || self.gaps.is_any_directly_in(node);
            let sum = if is_unsure { unrecorded } else { busy };
            *sum = sum.saturating_add(node.self_nanos());
            if let Some(child) = node.first_child() {
                push(pending, (child, path))?;
            }
        }
        Ok(())
    }

    /// Fills in the paths' own times, with a critical path that ends at `end`. That is the root's
    /// end, or that of a linked task which outlasts it.
    ///
    /// A cancelled call for which `always_loses` is true held nothing up: it is such as a timer or
    /// a shutdown signal in a `select!`.
    pub fn measure(&mut self, end: u64, always_loses: impl Fn(&CallPath) -> bool) -> Allocated<()> {
        let Some(root) = self.calls.first_mut() else { return Ok(()) };
        (root.busy_part, root.idle_part) = (1.0, 1.0);
        let mut after_root = Backwards { start: root.node.end(), end };
        // Every other call, with the nanoseconds of its awaiter's time that it accounts for.
        let mut order = Vec::new();
        order.try_reserve_exact(self.calls.len())?;
        order.extend((1..self.calls.len()).map(|index| (index, 0)));
        order.sort_unstable_by_key(|&(index, _)| {
            (self.calls[index].awaiter, Reverse((self.calls[index].node.end(), index)))
        });
        let mut rest = &mut order[..];
        for awaiter in std::iter::once(None).chain((0..self.calls.len()).map(Some)) {
            let count = rest.iter().take_while(|it| self.calls[it.0].awaiter == awaiter).count();
            let awaited;
            (awaited, rest) = rest.split_at_mut(count);
            if let Some(index) = awaiter {
                self.share_waits(index, awaited, &always_loses);
                self.measure_call(index, awaited);
                continue;
            }
            for &mut (index, _) in awaited {
                let task = &mut self.calls[index];
                let part =
                    fraction(after_root.take(task.node) as f64, task.node.wall_nanos() as f64);
                (task.busy_part, task.idle_part) = (part, part);
            }
        }
        for &Summed { call, path, busy, unrecorded } in &self.sums {
            let part = self.calls[call].busy_part;
            for (spent, nanos) in
                [(Spent::Busy, busy as f64), (Spent::Unrecorded, unrecorded as f64)]
            {
                self.paths[path].add_time(spent, nanos, nanos * part);
            }
        }
        Ok(())
    }

    /// Notes in `awaited` how much of the call's waiting each of those accounts for.
    fn share_waits(
        &self,
        index: usize,
        awaited: &mut [(usize, u64)],
        always_loses: impl Fn(&CallPath) -> bool,
    ) {
        let node = self.calls[index].node;
        let (mut time, mut last_critical) =
            (Backwards { start: node.start(), end: node.end() }, None);
        for at in 0..awaited.len() {
            let Call { node: inner, path, .. } = self.calls[awaited[at].0];
            let has_lost = inner.outcome() == Outcome::Cancelled && always_loses(&self.paths[path]);
            let length = if has_lost { 0 } else { time.take(inner) };
            awaited[at].1 = if inner.is_function() { length.min(idle(inner)) } else { length };
            // A branch that kept the task busy is why the other branch seemed to wait.
            if let Some(other) = last_critical.filter(|_| inner.is_function()) {
                let (_, share): &mut (usize, u64) = &mut awaited[other];
                *share = share.saturating_sub(inner.busy_nanos().saturating_sub(length));
            }
            if length > inner.wall_nanos() / 2 {
                last_critical = Some(at);
            }
        }
    }

    /// Adds a call's own time to its path, and passes its part of the critical path on.
    fn measure_call(&mut self, index: usize, awaited: &[(usize, u64)]) {
        let Call { node, path, busy_part, idle_part, .. } = self.calls[index];
        let shares = |are_functions: bool| -> f64 {
            let chosen =
                awaited.iter().filter(|it| self.calls[it.0].node.is_function() == are_functions);
            chosen.map(|&(_, share)| share as f64).sum()
        };
        let (for_calls, for_tasks) = (shares(true), shares(false));
        let (busy, waiting) = (node.self_nanos() as f64, (idle(node) as f64 - for_calls).max(0.0));
        // A plain call waits for a task by blocking, which counts as busy time.
        let is_plain = node.polls() == 0 && node.is_function();
        let (room, task_part) = if is_plain { (busy, busy_part) } else { (waiting, idle_part) };
        for &(inner, share) in awaited {
            let inner = &mut self.calls[inner];
            (inner.busy_part, inner.idle_part) = if inner.node.is_function() {
                let share = share as f64 * fraction(idle(node) as f64, for_calls);
                (busy_part, idle_part * fraction(share, idle(inner.node) as f64))
            } else {
                let share = share as f64 * fraction(room, for_tasks);
                let part = task_part * fraction(share, inner.node.wall_nanos() as f64);
                (part, part)
            };
        }

        let first_wait = node.first_child().filter(|it| it.is_wait() && it.start() <= node.start());
        let queued = first_wait.filter(|_| !node.is_function()).map_or(0, Node::wall_nanos);
        let queued = waiting.min(queued as f64);
        let has_gap = self.gaps.is_any_directly_in(node);
        let lacks_polls = lacks_records(node) || (has_gap && !node.is_exact());
        let unless = |is_unsure, spent| if is_unsure { Spent::Unrecorded } else { spent };
        let (from_busy, from_waiting) = if is_plain { (for_tasks, 0.0) } else { (0.0, for_tasks) };
        let path = &mut self.paths[path];
        for (spent, nanos, for_tasks, part) in [
            (unless(lacks_polls || has_gap, Spent::Busy), busy, from_busy, busy_part),
            (unless(lacks_polls, Spent::Waiting), waiting - queued, from_waiting, idle_part),
            (unless(lacks_polls, Spent::Queued), queued, 0.0, idle_part),
        ] {
            path.add_time(spent, nanos, (nanos - for_tasks) * part);
        }
    }
}
