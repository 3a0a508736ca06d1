//! Which lines a tree gets: runs of a leaf fold, short waits go, and a huge tree is thinned out.

use super::stitch::{Allocated, Fate, Forest, Id, Node, Start, What, push};

/// The most calls, waits and remarks that a tree shows.
pub const MAX_ROWS: usize = 1000;
/// A wait is shown if it is this many nanoseconds, or a tenth of its tree.
const LONG_WAIT: u64 = 100_000;
/// A run this long folds even if its calls differ in their values, or wait.
const LONG_RUN: usize = 8;

/// One node, or a run of calls to one function.
#[derive(Clone, Copy)]
pub struct Row {
    pub node: Id,
    /// How many siblings it stands for, from `node` on.
    pub count: u32,
    pub depth: u32,
    pub is_shown: bool,
    /// Its claim to be shown, which is no less than that of any row inside it.
    weight: u64,
}

/// The rows of the tree of `root`, in the order of reading.
pub fn outline(forest: &Forest<'_>, root: Id) -> Allocated<Vec<Row>> {
    let long_wait = LONG_WAIT.min(forest[root].wall / 10);
    let is_worth_a_row =
        |node: &Node| node.what != What::Wait || node.wall >= long_wait || node.fate == Fate::Open;
    let mut rows = Vec::new();
    // For each depth: the next node, and the weight of a remark there.
    let mut path = vec![(Some(root), 0)];
    while let Some((next, remark_weight)) = path.pop() {
        let Some(id) = next else { continue };
        let (count, depth) = (run(forest, id, is_worth_a_row), path.len() as u32);
        path.push((forest.onwards(next).nth(count), remark_weight));
        let node = &forest[id];
        if !is_worth_a_row(node) {
            continue;
        }
        let weight = match (node.what, node.fate) {
            (What::Remark, _) => remark_weight,
            (_, Fate::Panicked) => u64::MAX,
            _ => forest
                .onwards(next)
                .take(count)
                .fold(0_u64, |sum, id| sum.saturating_add(forest[id].wall)),
        };
        push(&mut rows, Row { node: id, count: count as u32, depth, is_shown: true, weight })?;
        if let Some(first) = forest.children(id).next().filter(|_| count == 1) {
            push(&mut path, (Some(first), node.wall / forest.children(id).count() as u64))?;
        }
    }
    thin(&mut rows)?;
    Ok(rows)
}

/// How many siblings, from `first` on, share a row.
fn run(forest: &Forest<'_>, first: Id, is_worth_a_row: impl Fn(&Node) -> bool) -> usize {
    let head = &forest[first];
    let is_leaf = |&id: &Id| {
        let node = &forest[id];
        matches!(node.what, What::Call(_))
            && (node.what, node.fate) == (head.what, head.fate)
            && matches!(node.began, Start::Recorded | Start::Inferred)
            && forest.children(id).all(|child| forest[child].what == What::Wait)
    };
    let leaves = forest.onwards(Some(first)).take_while(is_leaf);
    let count = leaves.clone().count();
    if count >= LONG_RUN {
        return count;
    }
    let is_same = |&id: &Id| {
        have_same_values(forest, head, &forest[id])
            && !forest.children(id).any(|wait| is_worth_a_row(&forest[wait]))
    };
    leaves.take_while(is_same).count().max(1)
}

pub fn have_same_values(forest: &Forest<'_>, a: &Node, b: &Node) -> bool {
    forest.args(a) == forest.args(b) && forest.retval(a) == forest.retval(b)
}

/// Hides all but the [`MAX_ROWS`] that weigh most.
fn thin(rows: &mut [Row]) -> Allocated<()> {
    if rows.len() <= MAX_ROWS {
        return Ok(());
    }
    // The heaviest row at each depth, since the last row that was less deep.
    let mut heaviest: Vec<(u32, u64)> = Vec::new();
    for row in rows.iter_mut().rev() {
        while let Some((_, weight)) = heaviest.pop_if(|(depth, _)| *depth > row.depth) {
            row.weight = row.weight.max(weight);
        }
        let siblings =
            heaviest.pop_if(|(depth, _)| *depth == row.depth).map_or(0, |(_, weight)| weight);
        push(&mut heaviest, (row.depth, row.weight.max(siblings)))?;
    }
    // Among equals the earlier wins, so no row is shown without those around it.
    let mut ranks = Vec::new();
    ranks.try_reserve_exact(rows.len())?;
    ranks
        .extend(rows.iter().enumerate().map(|(place, row)| (std::cmp::Reverse(row.weight), place)));
    ranks.select_nth_unstable(MAX_ROWS);
    for &(_, place) in &ranks[MAX_ROWS..] {
        rows[place].is_shown = false;
    }
    Ok(())
}
