use std::collections::BTreeSet;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::record::End;
use crate::record::encode::{self, Head, Tag};
use crate::time::Unit;

/// A thread, a site, a start and an end.
type Call = (u32, u32, u64, u64);

struct Made {
    time: u64,
    cpu: usize,
    lost: u64,
    words: Head,
    /// For an exit.
    call: Option<Call>,
}

struct Dice(TestRng);

impl Dice {
    fn new(seed: u8) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
    }

    fn below(&mut self, bound: u64) -> u64 {
        self.0.next_u64() % bound
    }
}

/// Three threads that call two functions and move between two CPUs. All calls end.
fn whole_trace(dice: &mut Dice) -> Vec<Made> {
    let (mut made, mut time) = (Vec::new(), 1_000_000);
    let mut threads = [(); 3].map(|()| (Vec::new(), 0));
    for step in 0.. {
        if step > 400 && threads.iter().all(|(open, _)| open.is_empty()) {
            break;
        }
        time += 10_000 + dice.below(5000);
        let tid = dice.below(3) as u32;
        let (open, cpu) = &mut threads[tid as usize];
        *cpu ^= usize::from(dice.below(8) == 0);
        let (words, call) = if step <= 400 && dice.below(8) >= open.len() as u64 {
            let site = dice.below(2) as u32;
            open.push((site, time));
            (encode::entry(Tag::new(tid), SiteId(site), open.len() as u16 - 1, None), None)
        } else if let Some((site, start)) = open.pop() {
            let (depth, duration) = (open.len() as u16, time - start);
            let exit = encode::exit(Tag::new(tid), SiteId(site), depth, duration, End::Returned);
            (exit, Some((tid, site, start, time)))
        } else {
            continue;
        };
        made.push(Made { time, cpu: *cpu, lost: 0, words, call });
    }
    made
}

/// Every slice's thread, start and end, and what is needed to check them.
#[derive(Default)]
struct Found {
    slices: Vec<(u32, u64, u64)>,
    adopted: BTreeSet<usize>,
    entries: usize,
    ended: Vec<Call>,
}

impl Sink for Found {
    type Tag = usize;

    fn entry(&mut self, _: u32, _: u64, _: &Entry<'_>) -> Allocated<usize> {
        Ok(0)
    }

    fn slice(&mut self, slice: &Slice<'_, usize>) -> Allocated<usize> {
        assert!(slice.start <= slice.end);
        for child in slice.children {
            assert!(self.adopted.insert(child.tag) && self.slices[child.tag].0 == slice.tid);
            assert!(slice.start <= child.start && child.end <= slice.end);
        }
        self.slices.push((slice.tid, slice.start, slice.end));
        self.entries += usize::from(slice.entry.is_some());
        self.ended.extend(slice.exit.map(|_| (slice.tid, slice.site.0, slice.start, slice.end)));
        Ok(self.slices.len() - 1)
    }

    fn instant(&mut self, _: u64, _: &Record<'_>, _: &[u32]) -> Allocated<Option<usize>> {
        Ok(None)
    }
}

/// Pairs `made`, checks all that holds whatever is missing, and gives the slices that have an exit.
fn pair(unit: Unit, made: &[Made]) -> Vec<Call> {
    let (mut pairing, mut found) =
        (Pairing::new(&Timebase { unit, ..Timebase::default() }), Found::default());
    for Made { time, cpu, lost, words, .. } in made {
        pairing.push(Raw { time: *time, cpu: *cpu, lost: *lost, words }, &mut found).unwrap();
    }
    let header = Header::default();
    let ending = pairing.ending(&header);
    while pairing.finish_thread(&ending, &mut found).unwrap() {}

    let Found { slices, entries, ended, .. } = found;
    assert_eq!(entries + ended.len(), made.len(), "each record is in just one slice");
    for &(tid, start, end) in &slices {
        for other in slices.iter().filter(|other| other.0 == tid) {
            assert!(!(start < other.1 && other.1 < end && end < other.2), "slices cross");
        }
    }
    ended
}

fn assert_same_calls(found: &[Call], made: &[Made]) {
    let calls: Vec<_> = made.iter().filter_map(|record| record.call).collect();
    assert_eq!(found, calls);
}

/// Takes out the records that are `gone`, and counts them as a ring would.
fn lose(made: Vec<Made>, mut gone: impl FnMut(usize, &Made) -> bool) -> Vec<Made> {
    let (mut kept, mut lost) = (Vec::new(), [0; 2]);
    for (index, record) in made.into_iter().enumerate() {
        match gone(index, &record) {
            true => lost[record.cpu] += 1,
            false => kept.push(Made { lost: std::mem::take(&mut lost[record.cpu]), ..record }),
        }
    }
    kept
}

#[test]
fn a_whole_trace_gives_its_calls() {
    for seed in 0..10 {
        let made = whole_trace(&mut Dice::new(seed));
        assert_same_calls(&pair(Unit::Nanos, &made), &made);
        assert_same_calls(&pair(Unit::Sequence, &made), &made);
    }
}

#[test]
fn calls_keep_their_times_when_one_of_their_records_is_stamped_late() {
    for (seed, exits) in (0..10).zip([true, false].into_iter().cycle()) {
        let mut made = whole_trace(&mut Dice::new(seed));
        let late = made.iter_mut().filter(|record| record.call.is_some() == exits);
        late.for_each(|record| record.time += 9000);
        assert_same_calls(&pair(Unit::Nanos, &made), &made);
    }
}

#[test]
fn calls_keep_their_times_when_the_start_of_the_trace_is_lost() {
    for seed in 0..20 {
        let made = lose(whole_trace(&mut Dice::new(seed)), |index, _| index < 150);
        assert_same_calls(&pair(Unit::Nanos, &made), &made);
    }
}

#[test]
fn calls_keep_their_times_when_all_cpus_lose_a_stretch() {
    for seed in 0..40 {
        let made = lose(whole_trace(&mut Dice::new(seed)), |index, _| index % 100 > 80);
        assert_same_calls(&pair(Unit::Nanos, &made), &made);
    }
}

#[test]
fn the_lone_exits_of_a_threshold_keep_their_times() {
    for seed in 0..20 {
        let mut made = whole_trace(&mut Dice::new(seed));
        made.retain(|record| record.call.is_some_and(|call| call.3 - call.2 > 60_000));
        assert_same_calls(&pair(Unit::Nanos, &made), &made);
    }
}

#[test]
fn slices_nest_when_one_cpu_loses_records() {
    for seed in 0..40 {
        let gone = |index, record: &Made| record.cpu == 0 && index % 200 < 150;
        let made = lose(whole_trace(&mut Dice::new(seed)), gone);
        pair(Unit::Nanos, &made);
        pair(Unit::Sequence, &made);
    }
}

#[test]
fn slices_nest_whatever_the_records_say() {
    for seed in 0..100 {
        let mut dice = Dice::new(seed);
        let record = |step: u64| {
            let (tag, site) = (Tag::new(dice.below(2) as u32), SiteId(dice.below(2) as u32));
            let depth = dice.below(5) as u16;
            let words = match dice.below(2) {
                0 => encode::entry(tag, site, depth, None),
                _ => encode::exit(tag, site, depth, dice.below(20_000), End::Returned),
            };
            let (time, lost) = (step * 1000 + dice.below(3) * 1000, dice.below(9) / 8);
            Made { time, cpu: 0, lost, words, call: None }
        };
        let made: Vec<_> = (0..200).map(record).collect();
        pair(Unit::Nanos, &made);
        pair(Unit::Sequence, &made);
    }
}

#[test]
fn a_caller_outlasts_its_callees_when_a_coarse_clock_stamps_them_alike() {
    let (tag, mut made) = (Tag::new(1), Vec::new());
    let mut add = |words| made.push(Made { time: 5000, cpu: 0, lost: 0, words, call: None });
    for _ in 0..2 {
        (0..3).for_each(|depth| add(encode::entry(tag, SiteId(depth.into()), depth, None)));
        (0..3).rev().for_each(|depth| {
            add(encode::exit(tag, SiteId(depth.into()), depth, 0, End::Returned))
        });
    }
    let calls = pair(Unit::Nanos, &made);
    for (inner, outer) in [(0, 1), (1, 2), (3, 4), (4, 5)] {
        assert!(calls[outer].2 < calls[inner].2 && calls[inner].3 < calls[outer].3, "{calls:?}");
    }
    assert!(calls[2].3 < calls[5].2, "{calls:?}");
}
