use ftrace_format::kept::RootStats;

use super::*;
use crate::control::keep::tracker::Moment;
use crate::hook::notice::PollEnded;
use crate::record::SiteId;
use crate::value::{Encoder, Value};

const PLAIN: SiteId = SiteId(90_001);
const SPLIT: SiteId = SiteId(90_002);
const CPUS: u64 = 3;

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) % bound
    }
}

/// Notices, each with its time and its CPU.
#[derive(Default)]
struct Load {
    notices: Vec<(u64, u64, Vec<u32>)>,
    /// By a request's start: how many polls it and its linked task have.
    polls: super::super::IdMap<u64, usize>,
}

impl Load {
    fn say(&mut self, dice: &mut Dice, time: u64, tid: u32, notice: Notice<'_>) {
        // A thread seldom moves.
        let cpu = (u64::from(tid) + u64::from(dice.below(10) == 0)) % CPUS;
        self.notices.push((time, cpu, notice.words(tid)));
    }

    /// Adds a request that overlaps others. Each of its polls has a thread of its own.
    fn add(&mut self, dice: &mut Dice, number: u64) {
        let (first, polls) = (1000 + number * 100, 1 + dice.below(4));
        let site = [PLAIN, SPLIT][dice.below(2) as usize];
        // Some ids collide in the table of first polls.
        let call = (number / 2 + 1) * 4 + number % 2 * [1, SLOTS as u64][dice.below(2) as usize];
        let call = if polls == 1 && dice.below(2) == 0 { 0 } else { call };
        let (linking, mut start) = (dice.below(40), first);
        self.polls.insert(first, (polls + u64::from(linking < polls)) as usize);
        for index in 0..polls {
            let (tid, until) = ((number * 5 + index) as u32, start + 2 + dice.below(300));
            let last = if dice.below(20) == 0 { End::Failed } else { End::Returned };
            let end = if index + 1 < polls { End::Pending } else { last };
            let (is_first, wall) = (index == 0, until - first);
            let poll = PollEnded { site, depth: 0, start, until, end, call, is_first, wall };
            if is_first && site == SPLIT {
                let mut value = Encoder::new(1, 0);
                value.value(Value::Unsigned(dice.below(5)));
                self.say(dice, start, tid, Notice::Value(site, start, value.encoded()));
            }
            if index == linking {
                let (site, call, end) = (SiteId::SPAWNED, call_of_task(number), End::Returned);
                self.say(dice, start + 1, tid, Notice::Link(call));
                let (start, until) = (start + 2, start + 3 + dice.below(2000));
                let task = PollEnded { site, start, until, end, call, is_first: true, ..poll };
                self.say(dice, until, (number * 5 + 4) as u32, Notice::PollEnded(task));
            }
            self.say(dice, until, tid, Notice::PollEnded(poll));
            start = until + 1 + dice.below(1000);
        }
    }
}

fn call_of_task(number: u64) -> u64 {
    number * 4 + 3
}

fn tracker() -> Tracker {
    crate::init();
    Tracker {
        now: Moment { ticks: 1 << 20, utc: MINUTE / 2 },
        max_open: 100_000,
        ..Tracker::default()
    }
}

fn statistics(tracker: &Tracker) -> Vec<RootStats> {
    let mut roots = tracker.stats.roots.clone();
    roots.sort_by(|a, b| a.label.cmp(&b.label));
    roots
}

#[test]
fn batches_count_as_the_tracker_alone_does_and_wanted_requests_have_all_their_polls() {
    let (mut dice, mut load) = (Dice(1), Load::default());
    (0..8000).for_each(|number| load.add(&mut dice, number));
    load.notices.sort_by_key(|notice| notice.0);

    let mut alone = tracker();
    for (time, _, words) in &load.notices {
        let (tid, notice) = Notice::decode(*time, words).unwrap();
        alone.take(tid, *time, notice);
    }
    let counts = alone.stats.roots.iter().map(|root| root.total().unwrap().count);
    assert_eq!(counts.sum::<u64>(), 8000);

    for length in [500, 20_000, 1 << 20] {
        let (mut tracker, mut batch) = (tracker(), Batch::new(0));
        for notices in load.notices.chunk_by(|a, b| a.0 / length == b.0 / length) {
            for cpu in 0..CPUS {
                for (time, _, words) in notices.iter().filter(|notice| notice.1 == cpu) {
                    batch.add(Record { time: *time, cpu: cpu as usize, lost: 0, words });
                }
            }
            batch.finish(notices[0].0 / length * length + length - 1, &mut tracker);
            tracker.update_medians();
        }
        assert_eq!(statistics(&tracker), statistics(&alone));
        assert_eq!((tracker.open.calls().count(), tracker.open.len()), (0, tracker.admitted.len()));
        assert!(tracker.admitted.len() > 500);
        for &(index, _) in &tracker.admitted {
            let request = &tracker.open[index];
            assert_eq!(request.stretches.len(), load.polls[&request.start]);
        }
    }
}

#[test]
fn a_first_poll_that_seems_to_follow_the_second_leaves_no_request_open_for_ever() {
    let (mut tracker, (site, depth, call, wall)) = (tracker(), (PLAIN, 0, 1, 50));
    for (start, is_first, end) in
        [(10, false, End::Pending), (20, true, End::Pending), (30, false, End::Returned)]
    {
        let poll = PollEnded { site, depth, start, until: start + 5, end, call, is_first, wall };
        tracker.take(start as u32, poll.until, Notice::PollEnded(poll));
    }
    assert_eq!(tracker.open.iter_mut().count(), 0);
}
