//! Follows requests by their notices: counts each, and decides at its end whether to keep it.

use ftrace_format::kept::Losses;
use ftrace_ring::Side;

use super::IdMap;
use super::excerpt::Stretch;
use super::open::{OpenRequests, Rescue};
use super::stats::{LabelId, Labelled, Stats};
use super::store::{Ended, Store};
use crate::hook::notice::{Notice, PollEnded};
use crate::record::{CallId, End, SiteId};
use crate::state::buffer::Buffer;
use crate::state::clock;

/// Bytes of notices taken at a time.
const BATCH: usize = 16 << 10;
/// The most values of `by` that are remembered for the polls that one thread is in.
const MAX_VALUES: usize = 256;
/// The label of linked work whose request is not known yet.
pub const UNLABELLED: Labelled = Labelled { id: None, is_past_limit: false };

/// One moment, on the clock of the records and in UTC.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub ticks: u64,
    pub utc: u64,
}

impl Moment {
    /// The UTC of an earlier time.
    #[inline]
    pub fn utc_of(self, ticks: u64) -> u64 {
        self.utc.saturating_sub(clock::nanos_in(self.ticks.saturating_sub(ticks)))
    }
}

/// What a thread has said about the polls that it is still in. Each list is in order of time.
#[derive(Default)]
pub struct Said {
    /// The start of each call that has a value for `by`, and where that begins in `words`.
    pub values: Vec<(u64, usize)>,
    pub words: Vec<u32>,
    /// When work was spawned, and the open request that holds it until its own is known.
    pub links: Vec<(u64, usize)>,
    /// When a trigger asked to keep the request.
    pub keeps: Vec<u64>,
    /// When work was last spawned that could not be followed.
    lost_link: Option<u64>,
}

impl Said {
    /// Forgets the first `count` values.
    fn forget_values(&mut self, count: usize) {
        let words = self.values.get(count).map_or(self.words.len(), |value| value.1);
        self.values.drain(..count);
        self.words.drain(..words);
        self.values.iter_mut().for_each(|value| value.1 -= words);
    }

    /// Forgets the values of the calls that began at `start` or later.
    fn end_values(&mut self, start: u64) {
        while let Some((_, at)) = self.values.pop_if(|value| value.0 >= start) {
            self.words.truncate(at);
        }
    }

    /// The encoded value for the call that began at `start`.
    pub fn value(&self, start: u64) -> &[u32] {
        let Some(index) = self.values.iter().rposition(|&(began, _)| began == start) else {
            return &[];
        };
        let end = self.values.get(index + 1).map_or(self.words.len(), |next| next.1);
        &self.words[self.values[index].1..end]
    }
}

/// The part of a poll that has been rescued while the poll still runs.
pub struct RunningPoll {
    /// The first time that is not rescued yet.
    pub next: u64,
    pub rescue: Rescue,
    /// The id under which it has been listed.
    pub id: Option<u64>,
    /// Its thread's CPU time, and when it was first seen to be that.
    pub cpu_time: Option<(u64, u64)>,
}

impl RunningPoll {
    pub fn new(start: u64) -> Self {
        Self { next: start, rescue: Rescue::NotNeeded, id: None, cpu_time: None }
    }
}

#[derive(Default)]
pub struct Tracker {
    pub now: Moment,
    /// Notices from before this time are those of the process that this one was forked from.
    pub since: u64,
    /// The most calls that are followed at once.
    pub max_open: usize,
    pub stats: Stats,
    pub store: Store,
    pub losses: Losses,
    pub open: OpenRequests,
    /// By thread.
    pub said: IdMap<u32, Said>,
    /// By thread, depth and start.
    pub running: IdMap<(u32, u16, u64), RunningPoll>,
    /// Requests that have ended and are wanted, each with its tree's id. Their records come next.
    pub admitted: Vec<(usize, u64)>,
    /// The labels that have had requests since this was last emptied, as bits.
    pub counted: [u64; super::stats::MAX_LABELS / 64],
    /// When notices were last lost.
    pub last_loss: u64,
}

impl Tracker {
    /// Takes the notices that were written before `self.now`. False if there were none.
    pub fn take_notices(&mut self, buffer: &Buffer) -> bool {
        let Ok(mut consumer) = buffer.notices.consumer(Side::Live, None) else { return false };
        let mut has_any = false;
        loop {
            let notices = consumer.take_with(self.now.ticks, BATCH, |raw| {
                if raw.time < self.since {
                    return;
                }
                if raw.lost > 0 {
                    // Any of them may have been a request's last.
                    self.losses.uncounted = self.losses.uncounted.saturating_add(raw.lost);
                    self.last_loss = raw.time;
                }
                if let Some((tid, notice)) = Notice::decode(raw.words) {
                    self.take(tid, raw.time, notice);
                }
            });
            has_any |= !notices.is_empty();
            if notices.bytes() < BATCH {
                return has_any;
            }
        }
    }

    #[inline]
    fn take(&mut self, tid: u32, time: u64, notice: Notice<'_>) {
        match notice {
            Notice::PollEnded(poll) => self.poll_ended(tid, time, &poll),
            Notice::Value(start, value) => {
                let said = self.said.entry(tid).or_default();
                said.values.push((start, said.words.len()));
                said.words.extend_from_slice(value);
            }
            Notice::Link(call) => self.linked(tid, time, call),
            Notice::Keep => self.said.entry(tid).or_default().keeps.push(time),
        }
    }

    /// Follows spawned work, whose request is known only when the poll that spawned it ends.
    fn linked(&mut self, tid: u32, time: u64, call: CallId) {
        let said = self.said.entry(tid).or_default();
        // That poll may be a loop that never ends.
        if said.links.len() >= self.max_open.div_ceil(8) && !said.links.is_empty() {
            let (time, holder) = said.links.remove(0);
            said.lost_link = said.lost_link.max(Some(time));
            self.open.discard(holder);
        }
        if self.open.len() >= self.max_open {
            said.lost_link = Some(time);
            return;
        }
        let holder = self.open.add(UNLABELLED, SiteId::SPAWNED, time);
        self.open.follow_linked(call, holder);
        said.links.push((time, holder));
    }

    #[inline]
    fn poll_ended(&mut self, tid: u32, time: u64, poll: &PollEnded) {
        let (is_root, has_ended) = (poll.site != SiteId::SPAWNED, poll.end != End::Pending);
        let known = match poll.call {
            0 => None,
            _ if is_root && poll.is_first => None,
            call if has_ended => self.open.unfollow(call),
            call => self.open.find(call),
        };
        let Some(index) = known.or_else(|| is_root.then(|| self.begin(tid, time, poll)).flatten())
        else {
            self.said.get_mut(&tid).into_iter().for_each(|said| said.end_values(poll.start));
            return;
        };
        let PollEnded { site, depth, start: from, .. } = *poll;
        let mut stretch =
            Stretch { tid, from, to: time, site, depth, has_entry: true, has_exit: true };
        if !self.running.is_empty()
            && let Some(rescued) = self.running.remove(&(tid, depth, from))
        {
            (stretch.from, stretch.has_entry) = (rescued.next, rescued.next == from);
            let request = &mut self.open[index];
            request.id = request.id.or(rescued.id);
            request.rescue.join(rescued.rescue);
        }
        self.open[index].add_stretch(stretch);
        if !self.said.is_empty() {
            self.take_said(tid, from, index);
        }
        if has_ended {
            if is_root {
                self.root_ended(index, time, poll);
            }
            self.call_ended(index);
        }
    }

    /// Adds the request that a root's poll is of, unless too many are open.
    #[inline]
    fn begin(&mut self, tid: u32, time: u64, poll: &PollEnded) -> Option<usize> {
        let is_pending = poll.end == End::Pending;
        if is_pending && self.open.len() >= self.max_open {
            return None;
        }
        let value = self.said.get(&tid).map_or(&[][..], |said| said.value(poll.start));
        let label = self.stats.label(poll.site, value);
        let start =
            if poll.is_first || is_pending { poll.start } else { time.saturating_sub(poll.wall) };
        let index = self.open.add(label, poll.site, start);
        if is_pending {
            self.open.follow_root(poll.call, index);
        }
        if !poll.is_first
            && let Some(copied) = self.open[index].rescue.copied()
        {
            copied.lose_earlier_polls();
        }
        Some(index)
    }

    /// Gives the request at `index` what its thread has said since `start`.
    fn take_said(&mut self, tid: u32, start: u64, index: usize) {
        let Some(said) = self.said.get_mut(&tid) else { return };
        said.end_values(start);
        if said.lost_link >= Some(start) {
            self.open[index].rescue.copied().into_iter().for_each(|it| it.lost_polls += 1);
        }
        while said.keeps.pop_if(|time| *time >= start).is_some() {
            self.open[index].is_asked_for = true;
        }
        // On a coarse clock, a task's own link can have the time of its first poll.
        while let Some((_, holder)) = said.links.pop_if(|link| link.0 >= start && link.1 != index) {
            self.open.merge(holder, index);
        }
    }

    #[inline]
    fn root_ended(&mut self, index: usize, time: u64, poll: &PollEnded) {
        let request = &mut self.open[index];
        request.ending = Some((poll.end, poll.wall));
        self.losses.past_limit += u64::from(request.label.is_past_limit);
        let Some(label) = request.label.id else { return };
        let (utc, wall) = (self.now.utc_of(time), clock::nanos_in(poll.wall));
        let is_counted = self.stats.count(label, utc, wall, poll.end != End::Returned);
        self.losses.uncounted += u64::from(!is_counted);
        self.counted[usize::from(label.0) / 64] |= 1 << (label.0 % 64);
    }

    /// One of the calls of the request at `index` has ended.
    #[inline]
    pub fn call_ended(&mut self, index: usize) {
        self.open[index].open_calls -= 1;
        if self.open[index].open_calls == 0 {
            self.decide(index);
        }
    }

    /// Admits the request at `index`, which has no open calls, or else forgets it.
    #[inline]
    pub fn decide(&mut self, index: usize) {
        let request = &self.open[index];
        let ended = request.label.id.zip(request.ending).map(|(label, (end, wall))| Ended {
            label,
            utc: self.now.utc_of(request.last),
            length: clock::nanos_in(if request.has_links() {
                wall.max(request.length())
            } else {
                wall
            }),
            has_failed: end != End::Returned,
            is_asked_for: request.is_asked_for,
        });
        // What is left of a refused request is worth keeping only if nothing else would show it.
        let ended = ended.filter(|it| {
            !matches!(request.rescue, Rescue::Refused)
                || it.is_asked_for
                || it.has_failed && !self.store.has_failure(it.label, it.utc)
        });
        match ended.and_then(|ended| self.store.admit(ended, request.id)) {
            Some(id) => self.admitted.push((index, id)),
            None => self.open.release(index),
        }
    }

    /// Tells the store the median of each label that has had requests. One that is well known
    /// changes slowly, and is left for later unless `all`.
    pub fn update_medians(&mut self, all: bool) {
        for (word, mut bits) in (0..).zip(self.counted) {
            while bits != 0 {
                let label = LabelId(word * 64 + bits.trailing_zeros() as u16);
                if all || !self.stats.is_well_known(label) {
                    self.store.set_median(label, self.stats.median(label));
                    self.counted[usize::from(word)] &= !(1 << bits.trailing_zeros());
                }
                bits &= bits - 1;
            }
        }
    }

    /// Forgets what threads said outside any request, before the time `before`. `outermost` gives
    /// the start of the outermost request that a thread was in then.
    pub fn forget_said(&mut self, before: u64, outermost: impl Fn(u32) -> Option<u64>) {
        let open = &mut self.open;
        self.said.retain(|&tid, said| {
            let before = outermost(tid).unwrap_or(before);
            said.keeps.retain(|&time| time >= before);
            // Only the latest can belong to a poll that does not have one already.
            said.keeps.drain(..said.keeps.len().saturating_sub(64));
            let stale = said.links.partition_point(|link| link.0 < before);
            said.links.drain(..stale).for_each(|(_, holder)| open.discard(holder));
            let stale = said.values.partition_point(|value| value.0 < before);
            // Under a poll that never ends, values pile up if the notices of their ends are lost.
            said.forget_values(stale.max(said.values.len().saturating_sub(MAX_VALUES)));
            said.lost_link.take_if(|time| *time < before);
            !(said.values.is_empty()
                && said.links.is_empty()
                && said.keeps.is_empty()
                && said.lost_link.is_none())
        });
    }

    /// Stops following a call that has ended without a notice.
    pub fn forget_call(&mut self, call: CallId) {
        let Some(index) = self.open.unfollow(call) else { return };
        if self.open[index].call == call {
            self.losses.uncounted += 1;
            self.open.discard(index);
        } else {
            self.open[index].rescue.copied().into_iter().for_each(|it| it.lost_polls += 1);
            self.call_ended(index);
        }
    }
}
