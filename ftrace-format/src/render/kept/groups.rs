//! Groups one label's requests by cause, and keeps chance delays from passing for causes.
//!
//! On a loaded machine a request is also slow because its thread was preempted or its task queued.
//! That shows as more time at some place, just as a slower call does. So a place gets a group of
//! its own only if its delays are too long, too alike or too many for chance.

use std::cmp::Reverse;

use crate::calls::Outcome;
use crate::cause::{Cause, CauseKind};
use crate::error::{Allocated, push};
use crate::kept::Histogram;
use crate::render::line::plural;

/// A scheduler hardly holds a thread up for so many nanoseconds.
const TOO_LONG: u64 = 250_000_000;
/// Delays that are alike count from so many nanoseconds. A scheduler's time slices are alike too,
/// but shorter.
const ALIKE_FROM: u64 = 10_000_000;
/// A place must be slow on so many separate occasions to be slow repeatedly.
const MIN_OCCASIONS: usize = 3;
/// The count of a run of so many buckets of the histogram is shared among the trees in that run.
const CELL: usize = 4;

/// What the requests of a group have in common, apart from their cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Slow,
    Failed,
    Open,
    /// It returned in time, but a linked task was slow, or something in it panicked.
    Other,
}

impl Class {
    pub fn of(outcome: Outcome, is_slow: bool) -> Self {
        match outcome {
            Outcome::Open => Self::Open,
            _ if outcome.is_failure() => Self::Failed,
            _ if is_slow => Self::Slow,
            _ => Self::Other,
        }
    }

    pub fn word(self) -> &'static str {
        ["slow", "failed", "open", "other"][self as usize]
    }
}

/// Where a tree can be looked up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reference {
    Kept(u64),
    /// Its start, as `trace_calls` gives it.
    At(u64),
}

/// A request that has a cause.
pub struct Examined {
    pub reference: Reference,
    pub start: u64,
    pub wall: u64,
    pub class: Class,
    pub cause: Cause,
    /// How many requests it stands for, with those of about its wall time that were not kept.
    pub weight: f64,
    /// Whether its cause may well be chance.
    pub is_scattered: bool,
}

pub struct Group {
    pub class: Class,
    /// How many requests it is estimated to have, and how many of those were examined.
    pub count: u64,
    pub examined: u64,
    /// The wall times of those that were examined.
    pub min: u64,
    pub max: u64,
    pub text: String,
    /// The cause of the slowest. `None` for the group of scattered delays.
    pub cause: Option<Cause>,
    pub slowest: Reference,
    /// The time that its requests took, by which groups are ranked.
    total: u64,
}

/// Gives the slow trees their weights. Returns the part of `histogram`, from `slow_from` on, that no
/// tree stands for.
pub fn weigh(
    trees: &mut [Examined],
    histogram: &Histogram,
    slow_from: u64,
) -> Allocated<Histogram> {
    let cell_of = |nanos| Histogram::bucket_of(nanos) / CELL;
    // For each cell: its requests, and how many slow and how many failed trees it has.
    let mut cells = [[0_u64; 3]; Histogram::BUCKETS.div_ceil(CELL)];
    let slow = || histogram.buckets().filter(|it| it.0 >= Histogram::bucket_of(slow_from));
    slow().for_each(|(bucket, count)| cells[bucket / CELL][0] += count);
    for tree in trees.iter().filter(|tree| tree.wall >= slow_from) {
        cells[cell_of(tree.wall)][1] += u64::from(tree.class == Class::Slow);
        cells[cell_of(tree.wall)][2] += u64::from(tree.class == Class::Failed);
    }
    for tree in trees.iter_mut().filter(|it| it.class == Class::Slow && it.wall >= slow_from) {
        let [requests, slow, failed] = cells[cell_of(tree.wall)];
        // Failures that were not kept would be among the requests, so only some can be estimated.
        let others = requests.saturating_sub(slow + failed) as f64 / (slow + failed) as f64;
        tree.weight = 1.0 + others;
    }
    let mut unexamined = Histogram::default();
    for (bucket, count) in slow().filter(|it| cells[it.0 / CELL][1..] == [0, 0]) {
        unexamined.add(bucket, count)?;
    }
    Ok(unexamined)
}

/// How many times the trees were slow. Those that overlap in time can be one stall.
fn occasions(trees: &[Examined]) -> Allocated<usize> {
    let mut times = Vec::new();
    times.try_reserve_exact(trees.len())?;
    times.extend(
        trees.iter().map(|it| (it.start.saturating_add(it.wall.max(it.cause.excess)), it.start)),
    );
    times.sort_unstable();
    let mut last_end = None;
    times.retain(|&(end, start)| Some(start) > last_end && last_end.replace(end) < Some(end));
    Ok(times.len())
}

/// Whether so many hits in so many tries are most of them, and less likely than about 1 in 400 to
/// be chance. That is by the Chernoff bound.
fn is_beyond_chance(hits: usize, tries: usize, chance: f64) -> bool {
    let (rate, chance) = (hits as f64 / tries.max(hits) as f64, chance.clamp(0.25, 1.0));
    let term =
        |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
    let divergence = term(rate, chance) + term(1.0 - rate, 1.0 - chance);
    rate > chance.max(0.5) && tries as f64 * divergence >= 6.0
}

/// Decides which of one place's trees are scattered. They are by rising excess, as are `delays`,
/// the excesses at all places.
fn mark_scattered(trees: &mut [Examined], delays: &[u64]) -> Allocated<()> {
    let Some(exposure) = trees[0].cause.exposure else { return Ok(()) };
    let from = |least: u64| trees.partition_point(|tree| tree.cause.excess < least);
    let too_long = from(TOO_LONG)..trees.len();
    let mut own = vec![too_long];

    // The most trees whose excess is within a quarter of each other's.
    let windows = (from(ALIKE_FROM)..trees.len())
        .map(|first| first..from((trees[first].cause.excess / 4).saturating_mul(5)).max(first + 1));
    if let Some(alike) = windows.max_by_key(|window| window.len()) {
        let excess = trees[alike.start].cause.excess;
        let around = from(excess.saturating_mul(2)).saturating_sub(from(excess / 4));
        if alike.len() * 3 >= around * 2 && occasions(&trees[alike.clone()])? >= MIN_OCCASIONS {
            own.push(alike);
        }
    }
    // The longest delays, down to where this place no longer has too many of them.
    let mut least = Some(trees[0].cause.excess.max(1));
    while let Some(excess) = least.filter(|&excess| from(excess) + MIN_OCCASIONS <= trees.len()) {
        let longest = from(excess)..trees.len();
        let elsewhere = (delays.len() - delays.partition_point(|&delay| delay < excess / 2))
            .saturating_sub(trees.len() - from(excess / 2));
        let hits = occasions(&trees[longest.clone()])?;
        if is_beyond_chance(hits, hits + elsewhere, exposure) {
            own.push(longest);
            break;
        }
        least = excess.checked_mul(2);
    }
    let is_spread = trees[0].cause.kind == CauseKind::Spread;
    for (index, tree) in trees.iter_mut().enumerate() {
        let ranges = &own[..if is_spread { 1 } else { own.len() }];
        tree.is_scattered = !ranges.iter().any(|range| range.contains(&index));
    }
    Ok(())
}

fn have_same_cause(a: &Examined, b: &Examined) -> bool {
    (a.class, &a.cause.general) == (b.class, &b.cause.general)
}

/// The groups that took the most time come first, and scattered delays last.
pub fn group(mut trees: Vec<Examined>) -> Allocated<Vec<Group>> {
    let mut delays = Vec::new();
    delays.try_reserve_exact(trees.len())?;
    delays.extend(trees.iter().filter_map(|tree| tree.cause.exposure.map(|_| tree.cause.excess)));
    delays.sort_unstable();
    trees.sort_unstable_by(|a, b| {
        let key = |it: &Examined| (it.cause.excess, it.reference);
        (a.class, &a.cause.general, key(a)).cmp(&(b.class, &b.cause.general, key(b)))
    });
    trees.chunk_by_mut(have_same_cause).try_for_each(|same| mark_scattered(same, &delays))?;

    trees.sort_by_key(|tree| (tree.is_scattered, tree.class));
    let is_together = |a: &Examined, b: &Examined| {
        (a.is_scattered, a.class) == (b.is_scattered, b.class)
            && (a.is_scattered || have_same_cause(a, b))
    };
    let mut groups = Vec::new();
    for trees in trees.chunk_by(is_together) {
        let slowest = trees.iter().fold(&trees[0], |a, b| if b.wall > a.wall { b } else { a });
        let time = |tree: &Examined| tree.weight * tree.wall.max(tree.cause.excess) as f64;
        let group = Group {
            class: slowest.class,
            count: trees.iter().map(|tree| tree.weight).sum::<f64>().round() as u64,
            examined: trees.len() as u64,
            min: trees.iter().map(|tree| tree.wall).min().unwrap_or(0),
            max: slowest.wall,
            text: if slowest.is_scattered { scattered_text(trees) } else { common_text(trees) },
            cause: (!slowest.is_scattered).then(|| slowest.cause.clone()),
            slowest: slowest.reference,
            total: trees.iter().map(time).sum::<f64>() as u64,
        };
        push(&mut groups, group)?;
    }
    groups.sort_by_key(|group| (group.cause.is_none(), Reverse(group.total)));
    Ok(groups)
}

/// What is true of all of `trees`, which have the same cause.
fn common_text(trees: &[Examined]) -> String {
    let Cause { phrase, general, note, .. } = &trees[0].cause;
    let calls = || trees.iter().filter_map(|tree| tree.cause.calls);
    match (calls().min(), calls().max()) {
        _ if trees.iter().all(|tree| tree.cause.phrase == *phrase) => format!("{phrase}{note}"),
        (Some(least), Some(most)) if least < most => format!("{least} to {most} {general}{note}"),
        (Some(calls), _) => format!("{calls} {general}{note}"),
        _ => format!("{general}{note}"),
    }
}

fn scattered_text(trees: &[Examined]) -> String {
    let places = || trees.chunk_by(have_same_cause).filter(|same| same[0].cause.function.is_some());
    let mut text = "no clear cause, perhaps the machine's load".to_owned();
    match (places().count(), places().max_by_key(|same| same.len())) {
        (1, Some(only)) if only.len() == trees.len() => {
            text += &format!("; {}", only[0].cause.general);
        }
        (count, Some(most)) => {
            text += &format!("; scattered over {}", plural(count as u64, "place"));
            if most.len() >= MIN_OCCASIONS {
                text += &format!(", {} times {}", most.len(), most[0].cause.general);
            }
        }
        _ => {}
    }
    text
}
