use std::collections::BTreeSet;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::clock;
use crate::record::encode::{self, Head, Tag};
use crate::record::{self, End};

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

/// The shortest duration that reads as at least `nanos`.
fn ticks(nanos: u64) -> u64 {
    let near = clock::ticks_in(nanos);
    if clock::nanos_in(near) < nanos { near + 1 } else { near }
}

/// Three threads that call two functions and move between two CPUs. All calls end.
fn whole_trace(dice: &mut Dice) -> Vec<Made> {
    crate::init();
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
            let (depth, duration) = (open.len() as u16, ticks(time - start));
            let exit = encode::exit(Tag::new(tid), SiteId(site), depth, duration, End::Returned);
            (exit, Some((tid, site, start, time)))
        } else {
            continue;
        };
        made.push(Made { time, cpu: *cpu, lost: 0, words, call });
    }
    made
}

/// Pairs `made`, checks all that holds whatever is missing, and gives the slices that have an exit.
fn pair(clock: Clock, made: &[Made]) -> Vec<Call> {
    let (mut slices, mut ended, mut entries) = (Vec::<(u32, Span)>::new(), Vec::new(), 0);
    let mut adopted = BTreeSet::new();
    let mut emit = |slice: Slice<'_>| {
        let span = slice.span;
        assert!(span.start <= span.end && span.number == slices.len());
        for child in slice.children {
            assert!(adopted.insert(child.number) && slices[child.number].0 == slice.tid);
            assert!(span.start <= child.start && child.end <= span.end);
        }
        slices.push((slice.tid, span));
        entries += usize::from(slice.entry.is_some());
        ended.extend(slice.exit.map(|_| (slice.tid, slice.site.0, span.start, span.end)));
    };
    let mut pairing = Pairing::new(clock);
    for Made { time, cpu, lost, words, .. } in made {
        let raw = Raw { time: *time, cpu: *cpu, lost: *lost, words };
        pairing.push(raw, record::decode(words).unwrap(), &mut emit);
    }
    while pairing.finish_thread(&mut emit) {}

    assert_eq!(entries + ended.len(), made.len(), "each record is in just one slice");
    for (tid, a) in &slices {
        for (_, b) in slices.iter().filter(|other| other.0 == *tid) {
            assert!(!(a.start < b.start && b.start < a.end && a.end < b.end), "slices cross");
        }
    }
    ended
}

fn assert_same_calls(found: &[Call], made: &[Made]) {
    // Where a tick is longer than a nanosecond, a duration cannot be exact.
    let tick = clock::nanos_in(1) + 1;
    let calls: Vec<_> = made.iter().filter_map(|record| record.call).collect();
    assert_eq!(found.len(), calls.len());
    for (a, b) in found.iter().zip(&calls) {
        let is_near = a.2.abs_diff(b.2) <= tick && a.3.abs_diff(b.3) <= tick;
        assert!((a.0, a.1) == (b.0, b.1) && is_near, "{a:?} is not {b:?}");
    }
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
        assert_same_calls(&pair(Clock::Mono, &made), &made);
        assert_same_calls(&pair(Clock::Counter, &made), &made);
    }
}

#[test]
fn calls_keep_their_times_when_one_of_their_records_is_stamped_late() {
    for (seed, exits) in (0..10).zip([true, false].into_iter().cycle()) {
        let mut made = whole_trace(&mut Dice::new(seed));
        let late = made.iter_mut().filter(|record| record.call.is_some() == exits);
        late.for_each(|record| record.time += 9000);
        assert_same_calls(&pair(Clock::Mono, &made), &made);
    }
}

#[test]
fn calls_keep_their_times_when_the_start_of_the_trace_is_lost() {
    for seed in 0..20 {
        let made = lose(whole_trace(&mut Dice::new(seed)), |index, _| index < 150);
        assert_same_calls(&pair(Clock::Mono, &made), &made);
    }
}

#[test]
fn calls_keep_their_times_when_all_cpus_lose_a_stretch() {
    for seed in 0..40 {
        let made = lose(whole_trace(&mut Dice::new(seed)), |index, _| index % 100 > 80);
        assert_same_calls(&pair(Clock::Mono, &made), &made);
    }
}

#[test]
fn the_lone_exits_of_a_threshold_keep_their_times() {
    for seed in 0..20 {
        let mut made = whole_trace(&mut Dice::new(seed));
        made.retain(|record| record.call.is_some_and(|call| call.3 - call.2 > 60_000));
        assert_same_calls(&pair(Clock::Mono, &made), &made);
    }
}

#[test]
fn slices_nest_when_one_cpu_loses_records() {
    for seed in 0..40 {
        let gone = |index, record: &Made| record.cpu == 0 && index % 200 < 150;
        let made = lose(whole_trace(&mut Dice::new(seed)), gone);
        pair(Clock::Mono, &made);
        pair(Clock::Counter, &made);
    }
}

#[test]
fn slices_nest_whatever_the_records_say() {
    crate::init();
    for seed in 0..100 {
        let mut dice = Dice::new(seed);
        let record = |step: u64| {
            let (tag, site) = (Tag::new(dice.below(2) as u32), SiteId(dice.below(2) as u32));
            let depth = dice.below(5) as u16;
            let words = match dice.below(2) {
                0 => encode::entry(tag, site, depth, None),
                _ => encode::exit(tag, site, depth, ticks(dice.below(20_000)), End::Returned),
            };
            let (time, lost) = (step * 1000 + dice.below(3) * 1000, dice.below(9) / 8);
            Made { time, cpu: 0, lost, words, call: None }
        };
        let made: Vec<_> = (0..200).map(record).collect();
        pair(Clock::Mono, &made);
        pair(Clock::Counter, &made);
    }
}
