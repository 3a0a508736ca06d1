//! Compares two traces: what each function adds to an outermost call, before and after.
//!
//! Figures are means for one outermost call, so traces of different lengths can be compared.
//! Functions are matched by name.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::is_complete;
use crate::calls::{Calls, Node};
use crate::error::{Allocated, push};
use crate::hash::IdMap;

/// With fewer outermost calls than this on either side, a change cannot be told from noise.
pub const MIN_CALLS: u64 = 8;
/// A change is clear if it is so many standard errors, and this part of the larger mean.
const CLEAR_ERRORS: f64 = 3.0;
const CLEAR_PART: f64 = 0.05;

/// One figure of a function in one trace, summed over the outermost calls.
#[derive(Clone, Copy, Default)]
struct Sums {
    sum: f64,
    squares: f64,
    /// Its value in the last outermost call that had it.
    last: f64,
}

impl Sums {
    fn add(&mut self, value: u64, is_same_tree: bool) {
        let before = if is_same_tree { self.last } else { 0.0 };
        self.last = before + value as f64;
        self.sum += value as f64;
        self.squares += self.last * self.last - before * before;
    }

    /// The mean over so many outermost calls, and the square of its standard error.
    fn mean(self, trees: u64) -> (f64, f64) {
        let trees = trees.max(1) as f64;
        let mean = self.sum / trees;
        (mean, (self.squares / trees - mean * mean).max(0.0) / (trees - 1.0).max(1.0))
    }
}

/// A mean for one outermost call, in the old trace and in the new.
#[derive(Clone, Copy, Default)]
pub struct Change {
    pub old: f64,
    pub new: f64,
    /// Whether the change is more than the calls differ among themselves.
    pub is_clear: bool,
}

impl Change {
    fn of([old, new]: [Sums; 2], trees: [u64; 2]) -> Self {
        let ((old, old_error), (new, new_error)) = (old.mean(trees[0]), new.mean(trees[1]));
        let noise = (CLEAR_ERRORS * (old_error + new_error).sqrt()).max(CLEAR_PART * old.max(new));
        let is_clear = trees.iter().all(|&trees| trees >= MIN_CALLS) && (new - old).abs() > noise;
        Self { old, new, is_clear }
    }

    fn size(self) -> u64 {
        (self.new - self.old).abs() as u64
    }
}

pub struct FunctionChange<'a> {
    pub name: &'a str,
    /// Nanoseconds.
    pub self_busy: Change,
    pub waiting: Change,
    pub calls: Change,
}

impl FunctionChange<'_> {
    pub fn is_clear(&self) -> bool {
        self.self_busy.is_clear || self.waiting.is_clear || self.calls.is_clear
    }

    /// Higher comes first: clear changes, and then by the change in time and in calls.
    fn rank(&self) -> (bool, u64, u64) {
        let calls = ((self.calls.new - self.calls.old).abs() * 1000.0) as u64;
        (self.is_clear(), self.self_busy.size().saturating_add(self.waiting.size()), calls)
    }
}

/// The outermost calls of one function, or the requests of one label.
pub struct Group<'a> {
    pub label: Cow<'a, str>,
    /// How many there are in the old trace and in the new.
    pub trees: [u64; 2],
    pub wall: Change,
    /// The largest change first.
    pub functions: Vec<FunctionChange<'a>>,
}

pub struct Diff<'a> {
    /// The one with the largest change first.
    pub groups: Vec<Group<'a>>,
    /// For each trace, how many trees were left out as they are open or lack records.
    pub left_out: [u64; 2],
    /// Whether calls inside such trees were compared instead, as a trace had no whole tree.
    pub has_inner_calls: bool,
}

#[derive(Default)]
struct FunctionSums {
    /// For self time, waiting and calls: the sums in each trace.
    sums: [[Sums; 2]; 3],
    /// The trace and the number of the last tree that called it.
    last_tree: (usize, u64),
}

#[derive(Default)]
struct GroupSums<'a> {
    trees: [u64; 2],
    wall: [Sums; 2],
    functions: IdMap<&'a str, FunctionSums>,
}

impl<'a> GroupSums<'a> {
    fn add(&mut self, side: usize, tree: Node<'a>) -> Allocated<()> {
        self.trees[side] += 1;
        self.wall[side].add(tree.wall_nanos(), false);
        let this_tree = (side, self.trees[side]);
        for node in tree.descendants().filter(|node| node.is_call()) {
            self.functions.try_reserve(1)?;
            let function = self.functions.entry(node.name()).or_default();
            let is_same_tree = std::mem::replace(&mut function.last_tree, this_tree) == this_tree;
            let values = [node.self_nanos(), node.waiting_nanos(), 1];
            for (sums, value) in function.sums.iter_mut().zip(values) {
                sums[side].add(value, is_same_tree);
            }
        }
        Ok(())
    }

    fn finish(self, label: Cow<'a, str>) -> Allocated<Group<'a>> {
        let (trees, mut functions) = (self.trees, Vec::new());
        for (name, function) in self.functions {
            let [self_busy, waiting, calls] = function.sums.map(|sums| Change::of(sums, trees));
            push(&mut functions, FunctionChange { name, self_busy, waiting, calls })?;
        }
        functions.sort_unstable_by_key(|function| (Reverse(function.rank()), function.name));
        Ok(Group { label, trees, wall: Change::of(self.wall, trees), functions })
    }
}

impl<'a> Diff<'a> {
    pub fn of(traces: [&'a Calls<'_>; 2]) -> Allocated<Self> {
        let is_whole = |calls: &Calls<'_>, call: Node<'_>| {
            call.is_function() && call.is_exact() && is_complete(call, calls.coverage.has_entries)
        };
        // A program may do all its work inside one call that never ends.
        let has_inner_calls =
            traces.iter().any(|calls| !calls.trees().any(|tree| is_whole(calls, tree)));
        let mut sums = IdMap::<Cow<'a, str>, GroupSums<'a>>::default();
        let (mut left_out, mut pending) = ([0; 2], Vec::new());
        for (side, calls) in traces.into_iter().enumerate() {
            for tree in calls.trees() {
                left_out[side] += u64::from(!is_whole(calls, tree));
                push(&mut pending, tree)?;
                while let Some(call) = pending.pop() {
                    if is_whole(calls, call) {
                        sums.try_reserve(1)?;
                        sums.entry(call.label()).or_default().add(side, call)?;
                    } else if has_inner_calls {
                        let mut inner = call.children().filter(|it| it.is_call() && !it.is_root());
                        inner.try_for_each(|call| push(&mut pending, call))?;
                    }
                }
            }
        }
        let mut groups = Vec::new();
        for (label, sums) in sums {
            push(&mut groups, sums.finish(label)?)?;
        }
        let rank = |group: &Group<'_>| {
            (!group.trees.contains(&0), group.functions.first().map(FunctionChange::rank))
        };
        groups.sort_unstable_by(|a, b| rank(b).cmp(&rank(a)).then_with(|| a.label.cmp(&b.label)));
        Ok(Self { groups, left_out, has_inner_calls })
    }
}
