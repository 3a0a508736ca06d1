//! Takes notices in batches, and counts the requests that need nothing more.
//!
//! Nearly every request begins and ends within one batch, and is not wanted as a tree. Those are
//! counted here, with no map and no allocation, in whatever order the CPUs' rings give them. Only
//! the notices of the others are sorted by time and go on to the [`Tracker`].

mod notices;

use ftrace_ring::{Consumer, Record};

use self::notices::{Fate, FirstPolls, Other, Poll, SLOTS, Split, first_poll};
use super::MINUTE;
use super::stats::{LabelId, Labelled};
use super::store::Ended;
use super::tally::Tally;
use super::tracker::{Known, Tracker};
use crate::hook::notice::{Notice, ShortPoll};
use crate::record::End;
use crate::state::clock;

/// A batch has about so many pages of notices for each CPU, within these limits.
const PAGES_PER_CPU: usize = 4;
const PAGES: (usize, usize) = (32, 128);
/// The notices of so many minutes are told apart, if the worker has been held up for that long.
const MINUTES: u64 = 60;
/// A value for `by` is looked for among so many of the polls that follow it in its ring.
const VALUE_REACH: usize = 4;

/// The notices of one stretch of time. Its memory is reused.
pub struct Batch {
    /// Notices from before this time are those of the process that this one was forked from.
    since: u64,
    /// The earlier batches had the notices up to this time.
    after: u64,
    /// When a notice was last lost, and how many were.
    lost: (u64, u64),
    polls: Vec<Poll>,
    others: Vec<Other>,
    words: Vec<u32>,
    first_polls: Box<FirstPolls>,
    /// The last poll of each request that has been counted and is wanted, with its tree's id.
    admitted: Vec<(usize, u64)>,
    /// By [`LabelId`], and the labels whose tallies are open.
    tallies: Vec<Tally>,
    tallied: Vec<LabelId>,
}

/// Counts a request that its label's tally has refused, and opens that for the next if it is closed.
#[cold]
#[inline(never)]
fn count_apart(ended: Ended, tally: &mut Tally, tallied: &mut Vec<LabelId>, tracker: &mut Tracker) {
    tallied.extend(tally.open(ended.length).then_some(ended.label));
    let is_counted = tracker.stats.count(ended.label, ended.utc, ended.length, ended.has_failed);
    tracker.losses.uncounted += u64::from(!is_counted);
}

impl Batch {
    /// It ignores notices from before the time `since`.
    pub fn new(since: u64) -> Self {
        // Made on the heap, since the caller's stack may be small.
        let first_polls = vec![0; SLOTS + 1].try_into().expect("it has that length");
        let (lost, polls, others, words, admitted, tallies, tallied) = Default::default();
        Self {
            since,
            after: since,
            lost,
            polls,
            others,
            words,
            first_polls,
            admitted,
            tallies,
            tallied,
        }
    }

    /// Takes the notices that were written up to `tracker.now`. False if there were none.
    pub fn take_all(&mut self, consumer: &mut Consumer<'_>, tracker: &mut Tracker) -> bool {
        let now = tracker.now;
        let pages = (PAGES_PER_CPU * ftrace_ring::cpus()).clamp(PAGES.0, PAGES.1);
        let mut ends = consumer.times_every(pages);
        // A batch is not counted in order of time, so it must not lie in two minutes.
        let minute_end = |ago: u64| {
            now.ticks.saturating_sub(clock::ticks_in(ago * MINUTE + now.utc % MINUTE + 1000))
        };
        ends.extend((0..MINUTES).map(minute_end).take_while(|&end| end > self.after));
        ends.sort_unstable();
        ends.retain(|&end| end < now.ticks);
        let mut has_any = false;
        for until in ends.into_iter().chain([now.ticks]) {
            self.take(consumer, until);
            has_any |= !(self.polls.is_empty() && self.others.is_empty());
            self.finish(until, tracker);
        }
        has_any
    }

    #[inline(never)]
    fn take(&mut self, consumer: &mut Consumer<'_>, until: u64) {
        consumer.take_by_ring(
            until,
            #[inline(always)]
            |record| self.add(record),
        );
    }

    #[inline(always)]
    fn add(&mut self, Record { time, lost, words, .. }: Record<'_>) {
        if time < self.since {
            return;
        }
        if lost > 0 {
            self.lost = (self.lost.0.max(time), self.lost.1.saturating_add(lost));
        }
        let Some(words) = ShortPoll::of(words) else { return self.add_other(time, words) };
        // The spare last slot saves a branch that could not be predicted.
        let slot = if words.is_first() { words.decode(time).call as usize % SLOTS } else { SLOTS };
        self.first_polls[slot] = self.polls.len() as u16;
        let (label, split, fate) = (LabelId::default(), Split::No, Fate::Undecided);
        self.polls.push(Poll { time, words, label, split, fate });
    }

    #[inline(never)]
    fn add_other(&mut self, time: u64, words: &[u32]) {
        let place = self.words.len()..self.words.len() + words.len();
        self.others.push(Other { time, position: self.polls.len(), words: place });
        self.words.extend_from_slice(words);
    }

    /// Deals with the notices that have been added, which are all of those up to the time `until`.
    fn finish(&mut self, until: u64, tracker: &mut Tracker) {
        let (last_loss, lost) = std::mem::take(&mut self.lost);
        // Any of them may have been a request's last.
        tracker.losses.uncounted = tracker.losses.uncounted.saturating_add(lost);
        tracker.last_loss = tracker.last_loss.max(last_loss);
        if !self.others.is_empty() {
            self.match_others(tracker);
        }
        let utc = tracker.now.utc_of(until);
        self.count(utc, tracker);
        for label in self.tallied.drain(..) {
            let tally = &mut self.tallies[usize::from(label.0)];
            if tally.count() > 0 && !tracker.stats.count_all(label, utc, tally) {
                tracker.losses.uncounted += tally.count();
            }
            *tally = Tally::CLOSED;
        }
        self.hand_over(tracker);
        self.after = self.after.max(until);
        self.polls.clear();
        self.others.clear();
        self.words.clear();
        self.admitted.clear();
    }

    /// Gives polls their values of `by`, and leaves to the tracker each request that has spawned
    /// work or that a trigger has asked for.
    fn match_others(&mut self, tracker: &mut Tracker) {
        let mut said = Vec::new();
        for other in &mut self.others {
            match Notice::decode(other.time, &self.words[other.words.clone()]) {
                Some((tid, Notice::Value(site, start, value))) => {
                    let mut next = self.polls[other.position..].iter_mut().take(VALUE_REACH);
                    let Some(poll) = next.find(|poll| poll.begins(tid, site, start)) else {
                        continue;
                    };
                    if let Labelled { id: Some(id), is_past_limit } =
                        tracker.stats.label(site, value)
                    {
                        poll.label = id;
                        poll.split = if is_past_limit { Split::PastLimit } else { Split::Yes };
                        other.words = 0..0;
                    }
                }
                Some((tid, Notice::Link(_) | Notice::Keep)) => said.push((tid, other.time)),
                _ => {}
            }
        }
        said.sort_unstable();
        for index in (0..self.polls.len()).take_while(|_| !said.is_empty()) {
            let Poll { time, words, .. } = self.polls[index];
            let during = (words.tid(), words.decode(time).start)..=(words.tid(), time);
            let next = said.get(said.partition_point(|it| it < during.start()));
            if next.is_some_and(|it| during.contains(it))
                && let Some(first) = first_poll(&self.polls, &self.first_polls, index)
            {
                self.polls[first].fate = Fate::Followed;
            }
        }
    }

    /// Counts each request that lies wholly in this batch as ending at `utc`, and asks the store
    /// whether it is wanted.
    #[inline(never)]
    fn count(&mut self, utc: u64, tracker: &mut Tracker) {
        self.tallies.resize(tracker.stats.roots.len(), Tally::CLOSED);
        let (polls, tallies, first_polls) =
            (&mut self.polls[..], &mut self.tallies[..], &*self.first_polls);
        let after = self.after;
        for index in 0..polls.len() {
            let Poll { time, words, .. } = polls[index];
            if words.ends_as(End::Pending) {
                continue;
            }
            let Some(first) = first_poll(polls, first_polls, index) else { continue };
            let (first, last) = (&mut polls[first], words.decode(time));
            // The tracker may know something of a poll that was running during an earlier batch.
            if first.fate != Fate::Undecided || first.words.decode(first.time).start <= after {
                continue;
            }
            let label = match first.split {
                Split::No => tracker.stats.only_label(last.site),
                Split::Yes => Some(first.label),
                Split::PastLimit => Some(first.label).inspect(|_| tracker.losses.past_limit += 1),
            };
            let Some(label) = label else { continue };
            let (length, has_failed) = (clock::nanos_in(last.wall), !words.ends_as(End::Returned));
            let ended = || Ended { label, utc, length, has_failed, is_asked_for: false };
            let tally = &mut tallies[usize::from(label.0)];
            if !tally.add(length, has_failed) {
                count_apart(ended(), tally, &mut self.tallied, tracker);
            }
            if (has_failed || !tracker.store.passes_over(label, utc, length))
                && let Some(id) = tracker.store.admit(ended(), None)
            {
                first.fate = Fate::Followed;
                self.admitted.push((index, id));
            } else {
                first.fate = Fate::Done;
                polls[index].fate = Fate::Done;
            }
        }
    }

    /// Gives the tracker the notices that are left, in order of time.
    #[inline(never)]
    fn hand_over(&mut self, tracker: &mut Tracker) {
        /// In place of an index in `others`.
        const POLL: usize = usize::MAX;
        let is_done = |index: usize| self.polls[index].fate == Fate::Done;
        let polls = self.polls.iter().enumerate().filter(|&(index, poll)| {
            poll.fate != Fate::Done
                && !first_poll(&self.polls, &self.first_polls, index).is_some_and(is_done)
        });
        let others = self.others.iter().enumerate().filter(|(_, other)| !other.words.is_empty());
        let mut left = Vec::new();
        polls.for_each(|(index, poll)| left.push((poll.time, index, POLL)));
        left.extend(others.map(|(index, other)| (other.time, other.position, index)));
        // Each ring's notices are in order already, which this sort makes use of.
        left.sort();
        for (time, index, other) in left {
            if let Some(other) = self.others.get(other) {
                if let Some((tid, notice)) = Notice::decode(time, &self.words[other.words.clone()])
                {
                    tracker.take(tid, time, notice);
                }
            } else {
                let poll = &self.polls[index];
                let admitted = self.admitted.binary_search_by_key(&index, |it| it.0).ok();
                let known =
                    Known { label: poll.label(), admitted: admitted.map(|at| self.admitted[at].1) };
                tracker.poll_ended(poll.words.tid(), &poll.words.decode(time), known);
            }
        }
    }
}

#[cfg(test)]
mod tests;
