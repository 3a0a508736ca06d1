//! Random histories on one CPU, against a model made of plain queues.
//!
//! The model does not know how records pack into pages. It lets the ring say how many of the
//! oldest were overwritten, where the rules allow any, and predicts everything else.

use std::collections::VecDeque;

use ftrace_ring::{Buffer, MAX_RECORD, Record, Refused, Side};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

#[derive(Clone, Debug)]
enum Step {
    Write { count: usize, len: usize, wait: u64 },
    CountDropped,
    Take { share: usize, max_bytes: usize },
    Resize { pages: usize },
    Overwrite(bool),
    Switch(bool),
    Clear(Side),
    Snapshot,
}

fn step() -> impl Strategy<Value = Step> {
    let len = prop_oneof![4 => 0..5usize, 2 => 25..35usize, 1 => 0..=MAX_RECORD / 4];
    let wait = prop_oneof![0..100u64, (20..40u32).prop_map(|bits| 1 << bits), 0..1u64 << 28];
    prop_oneof![
        10 => (1..300usize, len, wait).prop_map(|(count, len, wait)| {
            Step::Write { count: count.min(3000 / (len + 1)), len, wait }
        }),
        1 => Just(Step::CountDropped),
        4 => (0..5usize, 0..20_000usize).prop_map(|(share, max_bytes)| Step::Take { share, max_bytes }),
        2 => (2..9usize).prop_map(|pages| Step::Resize { pages }),
        2 => any::<bool>().prop_map(Step::Overwrite),
        1 => prop::bool::weighted(0.7).prop_map(Step::Switch),
        1 => prop_oneof![Just(Side::Live), Just(Side::Snapshot)].prop_map(Step::Clear),
        1 => Just(Step::Snapshot),
    ]
}

#[derive(Clone, Debug, PartialEq)]
struct Kept {
    time: u64,
    lost: u64,
    words: Vec<u32>,
}

impl From<Record<'_>> for Kept {
    fn from(Record { time, lost, words, .. }: Record) -> Self {
        let words = words.to_vec();
        Self { time, lost, words }
    }
}

#[derive(Default)]
struct Set {
    unread: VecDeque<Kept>,
    /// Losses that the next record will report.
    owed: u64,
    overrun: u64,
    dropped: u64,
    read: u64,
}

impl Set {
    fn drop_one(&mut self) {
        self.dropped += 1;
        self.owed += 1;
    }

    fn compare(&mut self, buffer: &Buffer, side: Side, cpu: usize, may_overwrite: bool) {
        let copy = buffer.copy(side, None).unwrap();
        assert!(copy.len() == self.unread.len() || may_overwrite && !copy.is_empty());
        while self.unread.len() > copy.len() {
            let oldest = self.unread.pop_front().unwrap();
            self.unread[0].lost += 1 + oldest.lost;
            self.overrun += 1;
        }
        assert_eq!(copy.iter().map(Kept::from).collect::<VecDeque<_>>(), self.unread);
        assert_eq!(copy.overrun(cpu), self.overrun);
        let stats = buffer.stats(side, cpu);
        assert_eq!(
            (stats.entries, stats.overrun, stats.dropped, stats.read),
            (self.unread.len() as u64, self.overrun, self.dropped, self.read)
        );
        assert_eq!(stats.oldest, self.unread.front().map(|oldest| oldest.time));
        assert!((copy.bytes()..=buffer.size(cpu)).contains(&(stats.bytes as usize)));
    }
}

fn run(steps: Vec<Step>) {
    let (buffer, cpu) = crate::pinned_buffer(12);
    buffer.alloc_snapshot().unwrap();
    let mut consumer = buffer.consumer(Side::Live, None).unwrap();
    let (mut live, mut aside) = (Set::default(), Set::default());
    let (mut now, mut id, mut on, mut overwrite) = (0, 0, true, true);
    for step in steps {
        let mut shrunk = false;
        match step {
            Step::Write { count, len, wait } => {
                for _ in 0..count {
                    (now, id) = (now + wait, id + 1);
                    let words: Vec<u32> = (id..).take(len).collect();
                    let result = match words[..] {
                        [] => buffer.writer().write_fixed(|| now, |_| []),
                        [a] => buffer.writer().write_fixed(|| now, |_| [a]),
                        [a, b, c] => buffer.writer().write_fixed(|| now, |_| [a, b, c]),
                        [a, b, c, d] => buffer.writer().write_fixed(|| now, |_| [a, b, c, d]),
                        _ => buffer.writer().write(|| now, &words),
                    };
                    match result {
                        Ok(time) if on && time == now => {
                            let lost = std::mem::take(&mut live.owed);
                            live.unread.push_back(Kept { time, lost, words });
                        }
                        Err(Refused::Dropped) if on && !overwrite => live.drop_one(),
                        Err(Refused::Off) if !on => {}
                        _ => panic!("{result:?} with on={on} and overwrite={overwrite}"),
                    }
                }
            }
            Step::CountDropped => {
                buffer.count_dropped();
                if on {
                    live.drop_one();
                }
            }
            Step::Take { share, max_bytes } => {
                let last = live.unread.get(live.unread.len() * share / 4);
                let until = last.map_or(u64::MAX, |last| last.time);
                let taken = consumer.take(until, max_bytes);
                assert!(taken.iter().all(|record| record.time <= until));
                assert!(taken.iter().map(Kept::from).eq(live.unread.drain(..taken.len())));
                assert!(taken.bytes() < max_bytes + 4096);
                let rest = live.unread.front();
                assert!(taken.bytes() >= max_bytes || rest.is_none_or(|next| next.time > until));
                live.read += taken.len() as u64;
            }
            Step::Resize { pages } => {
                shrunk = pages * 4096 < buffer.size(cpu);
                buffer.resize(None, pages * 4096).unwrap();
            }
            Step::Overwrite(value) => {
                overwrite = value;
                buffer.set_overwrite(value);
            }
            Step::Switch(true) => assert_eq!(buffer.start(), !std::mem::replace(&mut on, true)),
            Step::Switch(false) => assert_eq!(buffer.stop().is_some(), std::mem::take(&mut on)),
            Step::Clear(side) => {
                buffer.clear(side, None);
                *(if side == Side::Live { &mut live } else { &mut aside }) = Set::default();
            }
            Step::Snapshot => {
                buffer.snapshot().unwrap();
                aside = std::mem::take(&mut live);
            }
        }
        let lapped = overwrite && matches!(step, Step::Write { .. });
        live.compare(&buffer, Side::Live, cpu, shrunk || lapped);
        aside.compare(&buffer, Side::Snapshot, cpu, shrunk);
        assert_eq!(consumer.unread_bytes() == 0, live.unread.is_empty());
    }
    let mut salvaged = VecDeque::new();
    buffer.salvage(None, &mut |record, _| {
        salvaged.push_back(Kept::from(record));
        false
    });
    assert_eq!(salvaged, live.unread);
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..Config::with_cases(std::env::var("PROPTEST_CASES").map_or(48, |n| n.parse().unwrap()))
    })]

    #[test]
    fn the_ring_agrees_with_the_model(steps in prop::collection::vec(step(), 1..60)) {
        run(steps);
    }
}
