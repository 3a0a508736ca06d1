//! Which trees to keep, and which to let go when the budget is spent.
//!
//! Admission is generous, and limits only the rate: for each label and minute it takes the worst
//! request of each outcome, a sample of each power-of-two latency, and a random sample of all.
//! Eviction then thins those out with age, fairly between labels.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use ftrace_format::kept::{KeptTree, Reason};

use super::stats::LabelId;
use super::{HOUR, IdMap, MINUTE};

/// How many requests of a minute make up its random sample. As many are taken of each latency,
/// before further ones are taken ever more rarely.
const SAMPLE: u64 = 32;
/// The worst request of each hour is among the last to go, for this long.
const HOURLY_FOR: u64 = 48 * HOUR;

/// The reasons for which a request is wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    /// The id that its tree gets.
    pub id: u64,
    /// It is the worst of its minute and outcome so far.
    is_worst: bool,
    /// It is in the sample of its latency.
    is_latency_sample: bool,
    /// It is in its minute's random sample.
    is_random_sample: bool,
    is_asked_for: bool,
}

impl Wanted {
    fn is_any(self) -> bool {
        self.is_worst || self.is_latency_sample || self.is_random_sample || self.is_asked_for
    }
}

/// A request that has ended.
#[derive(Clone, Copy)]
pub struct Ended {
    pub label: LabelId,
    /// When it ended.
    pub utc: u64,
    /// From its start to the end of the root or of its last linked task, in nanoseconds.
    pub length: u64,
    pub has_failed: bool,
    /// Whether a trigger asked for it.
    pub is_asked_for: bool,
}

/// What has been admitted of one label in the current minute.
#[derive(Default)]
struct Admitted {
    /// The end of that minute.
    until: u64,
    /// Shorter requests that succeed are ordinary. It outlives the minute.
    slow_from: u64,
    count: u64,
    asked_for: u64,
    /// By whether they failed: the length and the id of the worst.
    worst: [Option<(u64, u64)>; 2],
    /// How many there were of each outcome and power of two.
    by_latency: IdMap<u32, u64>,
    /// The ids of the random sample.
    sample: Vec<u64>,
}

struct Entry {
    ended: Ended,
    wanted: Wanted,
    /// `None` between its admission and the copying of its records.
    tree: Option<Arc<KeptTree>>,
}

#[derive(Default)]
pub struct Store {
    /// By [`LabelId`].
    admitted: Vec<Admitted>,
    entries: BTreeMap<u64, Entry>,
    bytes: usize,
    last_id: u64,
    random: u64,
}

impl Store {
    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// A number below `bound`, from a linear congruential generator.
    #[inline]
    fn below(&mut self, bound: u64) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((u128::from(self.random) * u128::from(bound)) >> 64) as u64
    }

    fn admitted(&mut self, label: LabelId) -> &mut Admitted {
        let index = usize::from(label.0);
        if index >= self.admitted.len() {
            self.admitted.resize_with(index + 1, Admitted::default);
        }
        &mut self.admitted[index]
    }

    /// Sets the label's usual wall time. Requests are slow from twice that.
    pub fn set_median(&mut self, label: LabelId, median: u64) {
        self.admitted(label).slow_from = median.saturating_mul(2);
    }

    pub fn is_slow(&mut self, label: LabelId, length: u64) -> bool {
        length >= self.admitted(label).slow_from
    }

    /// Decides whether the request is wanted. If so, gives the id under which [`Self::fill`] or
    /// [`Self::give_up`] must follow. `id` is the one that it has been listed under while open.
    #[inline]
    pub fn admit(&mut self, ended: Ended, id: Option<u64>) -> Option<u64> {
        let admitted = self.admitted(ended.label);
        // The wall clock can also be set back.
        if ended.utc >= admitted.until || ended.utc + 2 * MINUTE < admitted.until {
            let until = ended.utc - ended.utc % MINUTE + MINUTE;
            *admitted = Admitted { until, slow_from: admitted.slow_from, ..Admitted::default() };
        }
        admitted.count += 1;
        admitted.asked_for += u64::from(ended.is_asked_for);
        let (count, asked_for) = (admitted.count, admitted.asked_for);
        let is_worst =
            admitted.worst[usize::from(ended.has_failed)].is_none_or(|it| ended.length > it.0);
        let alike = (ended.has_failed || ended.length >= admitted.slow_from).then(|| {
            let key = band(ended.length) << 1 | u32::from(ended.has_failed);
            let alike = admitted.by_latency.entry(key).or_default();
            *alike += 1;
            *alike
        });
        let place = if count <= SAMPLE { count - 1 } else { self.below(count) };
        let wanted = Wanted {
            id: 0,
            is_worst,
            is_latency_sample: alike.is_some_and(|alike| self.below(alike) < SAMPLE),
            is_random_sample: place < SAMPLE,
            is_asked_for: ended.is_asked_for && self.below(asked_for) < 32 * SAMPLE,
        };
        wanted.is_any().then(|| self.reserve(ended, wanted, id, place as usize))
    }

    #[cold]
    fn reserve(&mut self, ended: Ended, wanted: Wanted, id: Option<u64>, place: usize) -> u64 {
        let id = id.unwrap_or_else(|| self.new_id());
        self.entries.insert(id, Entry { ended, wanted: Wanted { id, ..wanted }, tree: None });
        let admitted = self.admitted(ended.label);
        let worst = &mut admitted.worst[usize::from(ended.has_failed)];
        let outdone = wanted.is_worst.then(|| worst.replace((ended.length, id))).flatten();
        let mut replaced = None;
        match admitted.sample.get_mut(place) {
            _ if !wanted.is_random_sample => {}
            Some(place) => replaced = Some(std::mem::replace(place, id)),
            None => admitted.sample.push(id),
        }
        outdone.into_iter().for_each(|(_, id)| self.change(id, |it| it.is_worst = false));
        replaced.into_iter().for_each(|id| self.change(id, |it| it.is_random_sample = false));
        id
    }

    /// Changes why an entry is wanted, and removes it if no reason is left.
    fn change(&mut self, id: u64, change: impl FnOnce(&mut Wanted)) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        change(&mut entry.wanted);
        if !entry.wanted.is_any() {
            self.give_up(id);
        }
    }

    /// Why an admitted request is to be kept. `None` if later ones have taken its place, or if it
    /// has turned out to be ordinary.
    pub fn reason(&mut self, id: u64) -> Option<Reason> {
        let ended = self.entries.get(&id)?.ended;
        let is_ordinary = !ended.has_failed && !self.is_slow(ended.label, ended.length);
        self.change(id, |wanted| wanted.is_latency_sample &= !is_ordinary);
        Some(match self.entries.get(&id)?.wanted {
            Wanted { is_asked_for: true, .. } => Reason::Action,
            _ if ended.has_failed => Reason::Failed,
            Wanted { is_random_sample: true, .. } if is_ordinary => Reason::Typical,
            _ => Reason::Slow,
        })
    }

    /// Whether an admitted request is the worst of its minute and outcome so far.
    pub fn is_worst(&self, id: u64) -> bool {
        self.entries.get(&id).is_some_and(|entry| entry.wanted.is_worst)
    }

    /// Whether a failure of the label has been admitted in the minute of `utc`.
    pub fn has_failure(&mut self, label: LabelId, utc: u64) -> bool {
        let admitted = self.admitted(label);
        utc < admitted.until && admitted.worst[1].is_some()
    }

    pub fn fill(&mut self, tree: KeptTree) {
        if let Some(entry) = self.entries.get_mut(&tree.id) {
            self.bytes += bytes(&tree);
            entry.tree = Some(Arc::new(tree));
        }
    }

    /// Forgets an admitted request. If its records could not be had, a shorter request can then be
    /// the worst of its minute.
    pub fn give_up(&mut self, id: u64) {
        let Some(entry) = self.entries.remove(&id) else { return };
        self.bytes -= entry.tree.as_deref().map_or(0, bytes);
        let worst =
            &mut self.admitted(entry.ended.label).worst[usize::from(entry.ended.has_failed)];
        worst.take_if(|worst| worst.1 == id && entry.tree.is_none());
    }

    pub fn trees(&self) -> impl Iterator<Item = &Arc<KeptTree>> {
        self.entries.values().filter_map(|entry| entry.tree.as_ref())
    }

    /// If the trees take more than `budget`, lets the least valuable go until they take a tenth
    /// less. Gives how many went.
    pub fn evict(&mut self, utc: u64, budget: usize) -> u64 {
        if self.bytes <= budget {
            return 0;
        }
        let (mut order, mut evicted) = (self.eviction_order(utc), 0);
        while self.bytes > budget - budget / 10
            && let Some((_, _, id)) = order.pop()
        {
            self.give_up(id);
            evicted += 1;
        }
        evicted
    }

    /// The id of every tree, those to go first at the end. Trees go by *tier*. Within a tier, the
    /// label and outcome that take most bytes lose their oldest, so a flood evicts only itself.
    fn eviction_order(&self, utc: u64) -> Vec<(u32, usize, u64)> {
        let mut entries: Vec<(&Entry, &KeptTree)> = self
            .entries
            .values()
            .filter_map(|entry| Some((entry, entry.tree.as_deref()?)))
            .collect();
        // The longest come first. Ordinary ones are shuffled, so that any part is a random sample.
        entries.sort_unstable_by_key(|(entry, tree)| {
            let is_shuffled = tree.reason == Reason::Typical && !entry.wanted.is_worst;
            let shuffled = tree.id.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            (Reverse(if is_shuffled { 0 } else { entry.ended.length }), shuffled)
        });
        // How many earlier ones each group has had.
        let mut earlier: IdMap<(LabelId, bool, Group, u64), u32> = IdMap::default();
        let mut tiered: Vec<_> = (entries.into_iter())
            .map(|(entry, tree)| {
                let Ended { label, has_failed, utc: ended, .. } = entry.ended;
                let tier = tier(entry, tree, utc.saturating_sub(ended), |group, period| {
                    let count =
                        earlier.entry((label, has_failed, group, ended / period)).or_default();
                    std::mem::replace(count, *count + 1)
                });
                (tier, label, has_failed, Reverse(entry.wanted.id), bytes(tree))
            })
            .collect();
        tiered.sort_unstable();
        let mut order = Vec::with_capacity(tiered.len());
        for group in tiered.chunk_by(|a, b| (a.0, a.1, a.2) == (b.0, b.1, b.2)) {
            let mut newer_bytes = 0;
            for &(tier, _, _, Reverse(id), bytes) in group {
                order.push((tier, newer_bytes, id));
                newer_bytes += bytes;
            }
        }
        order.sort_unstable();
        order
    }
}

/// A set of trees that stand for the same thing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    Ever,
    Hour,
    Minute,
    Typical,
    Latency(u32),
}

/// Lower tiers are kept longer. `place` gives how many trees rank before it in a group and a
/// period of so many nanoseconds, and counts this one.
fn tier(entry: &Entry, tree: &KeptTree, age: u64, mut place: impl FnMut(Group, u64) -> u32) -> u32 {
    let is_recent = age < HOURLY_FOR;
    let is_worst_ever = place(Group::Ever, u64::MAX) == 0;
    let is_worst_of_hour = place(Group::Hour, HOUR) == 0;
    let is_worst_of_minute = place(Group::Minute, MINUTE) == 0;
    // Each further tier of a sample holds as many trees as all before it.
    let sampled = match tree.reason {
        Reason::Typical => 1 + (place(Group::Typical, HOUR) / 8 + 1).ilog2(),
        _ => 1 + (2 * place(Group::Latency(band(entry.ended.length)), HOUR) + 1).ilog2(),
    };
    match () {
        () if is_worst_ever || is_worst_of_hour && is_recent => 0,
        () if !is_recent => 32 + sampled,
        () if entry.wanted.is_asked_for => 1,
        () if is_worst_of_minute && age < HOUR => sampled.min(2),
        () => sampled,
    }
}

/// Which power of two a length is in.
fn band(length: u64) -> u32 {
    length.checked_ilog2().unwrap_or(0)
}

fn bytes(tree: &KeptTree) -> usize {
    // A node of the map is about two thirds full.
    tree.bytes() + size_of::<(u64, Entry)>() * 3 / 2
}

#[cfg(test)]
mod tests;
