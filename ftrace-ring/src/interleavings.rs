//! Model-checks the portable writer, the reader and a resize with loom.
//!
//! Under loom a page is 64 bytes: its three opening marks, and two records of two words.

use loom::thread::{self, JoinHandle};

use crate::append::{Attempt, KEEP_OLDEST, Method, Outcome};
use crate::carry::{carry, pages_to_carry};
use crate::decode::Decoder;
use crate::page::{AHEAD, PAGE_WORDS};
use crate::read::View;
use crate::ring::{Head, Ring};
use crate::sync::{Acquire, AtomicU64, Release};

/// In these tests the live word's lowest bit picks the ring.
const SECOND: u64 = 1;

struct World {
    live: AtomicU64,
    dropped: AtomicU64,
    rings: [Ring; 2],
    /// What `Ring::open` takes as `last` for the second ring.
    second: Head,
}

fn leak<T: Default>(len: usize) -> &'static [T] {
    (0..len).map(|_| T::default()).collect::<Vec<_>>().leak()
}

impl World {
    /// A ring of `pages` pages that holds the records from 0 up to `written`.
    fn new(pages: usize, live: u64, written: u32) -> &'static Self {
        let ring = || Ring::new(leak(pages * PAGE_WORDS), leak(pages));
        let ((first, last), (spare, second)) = (ring(), ring());
        first.open(last, pages, 0, 0);
        let (live, dropped) = (AtomicU64::new(live), AtomicU64::new(0));
        let world = Box::leak(Box::new(Self { live, dropped, rings: [first, spare], second }));
        (0..written).for_each(|id| assert!(world.write(id)));
        world
    }

    fn write(&self, id: u32) -> bool {
        self.write_at(0, &[id, !id])
    }

    fn write_at(&self, time: u64, payload: &[u32]) -> bool {
        loop {
            let (live, dropped) = (&self.live, &self.dropped);
            let seen = live.load(Acquire);
            let ring = &self.rings[(seen & SECOND) as usize];
            let (cursor, method) = (ring.cursor(), Method::Portable);
            match (Attempt { live, seen, ring, cursor, method, dropped }).append(time, payload) {
                Outcome::Written => return true,
                Outcome::Blocked => {
                    ring.count_drop(dropped);
                    return false;
                }
                _ => thread::yield_now(),
            }
        }
    }

    /// Starts a thread that writes `ids`, and returns those that were not dropped.
    fn spawn_writer(&'static self, ids: &'static [u32]) -> JoinHandle<Vec<u32>> {
        thread::spawn(move || ids.iter().copied().filter(|&id| self.write(id)).collect())
    }

    /// The ids in a ring, and how many records were ever written to it. Asserts that none is torn
    /// or repeated.
    fn read(&self, index: usize) -> (Vec<u32>, u64) {
        let ring = &self.rings[index];
        let view = View::new(ring, || ring.head());
        let mut words = vec![0; ring.words.len()];
        let (len, _) = view.read_pages(&mut words);
        let (mut decoder, mut ids) = (Decoder::new(view.progress), Vec::new());
        while let Some(entry) = decoder.next(&words[..len]) {
            let id = words[entry.payload];
            assert_eq!(words[entry.payload..entry.end], [id, !id]);
            assert!(!ids.contains(&id));
            ids.push(id);
        }
        assert!(decoder.progress.next <= view.head.number);
        (ids, view.pending())
    }

    fn resize(&self) {
        let [old, new] = &self.rings;
        let view = View::new(old, || old.head());
        let carried = pages_to_carry(&view, view.head.pages);
        let origin = new.open(self.second, view.head.pages, carried, view.pending());
        self.live.fetch_or(SECOND, Release);
        let last = old.close();
        carry(&View::new(old, || last), new, origin, carried);
    }
}

fn explore(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    model.max_branches = 10_000;
    model.check(test);
}

fn join<const N: usize>(writers: [JoinHandle<Vec<u32>>; N]) -> Vec<u32> {
    writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
}

#[test]
fn writers_that_race_over_a_page_turn_lose_nothing_uncounted() {
    for written in 0..3 {
        explore(3, move || {
            let world = World::new(3, KEEP_OLDEST, written);
            let mut kept = join([world.spawn_writer(&[10, 11]), world.spawn_writer(&[20])]);
            assert_eq!(kept.len() as u64 + world.dropped.load(Acquire), 3);
            kept.splice(..0, 0..written);
            let (mut ids, total) = world.read(0);
            assert!(ids.iter().filter(|&&id| id < 20).is_sorted());
            ids.sort_unstable();
            assert_eq!((total, ids), (kept.len() as u64, kept));
        });
    }
}

#[test]
fn a_writer_that_sleeps_through_a_lap_harms_nothing() {
    explore(2, || {
        let world = World::new(2, 0, 1);
        let kept = join([world.spawn_writer(&[10]), world.spawn_writer(&[20, 21, 22, 23, 24])]);
        let (ids, total) = world.read(0);
        assert_eq!(total, 1 + kept.len() as u64);
        assert_eq!(total + world.dropped.load(Acquire), 7);
        assert!(!ids.is_empty() && ids.iter().all(|id| *id == 0 || kept.contains(id)));
        assert!(ids.iter().filter(|&&id| id != 10).is_sorted());
    });
}

#[test]
fn a_reader_that_is_being_lapped_sees_only_whole_records() {
    explore(2, || {
        let world = World::new(2, 0, 3);
        let writer = world.spawn_writer(&[3, 4]);
        let (ids, total) = world.read(0);
        assert!(ids.iter().copied().eq(total as u32 - ids.len() as u32..total as u32));
        assert_eq!(join([writer]), [3, 4]);
    });
}

#[test]
fn a_resize_carries_every_record_in_order() {
    explore(3, || {
        let world = World::new(4, 0, 1);
        let writer = world.spawn_writer(&[1, 2]);
        world.resize();
        assert_eq!(join([writer]), [1, 2]);
        assert_eq!(world.read(1), (vec![0, 1, 2], 3));
    });
}

#[test]
fn writers_that_meet_the_carry_keep_the_count() {
    explore(1, || {
        let world = World::new(2, 0, 2);
        let writer = world.spawn_writer(&[2, 3, 4]);
        world.resize();
        let kept = join([writer]);
        let (ids, total) = world.read(1);
        assert_eq!(total, 2 + kept.len() as u64);
        assert!([0, 1].into_iter().chain(kept).collect::<Vec<_>>().ends_with(&ids));
    });
}

/// One writer needs a new time mark, while the other's time suits only the old one.
#[test]
fn a_record_is_decoded_against_the_time_mark_that_it_was_checked_against() {
    const TIMES: [u64; 4] = [AHEAD, 3 * AHEAD, AHEAD + 1, 5 * AHEAD];
    explore(3, || {
        let world = World::new(4, 0, 0);
        // The payload's length says which time the record has.
        let write = move |index: usize| assert!(world.write_at(TIMES[index], &[0; 3][..index]));
        write(0);
        let other = thread::spawn(move || write(1));
        write(2);
        write(3);
        other.join().unwrap();

        let ring = &world.rings[0];
        let view = View::new(ring, || ring.head());
        let mut words = vec![0; ring.words.len()];
        let (len, _) = view.read_pages(&mut words);
        let (mut decoder, mut latest) = (Decoder::new(view.progress), 0);
        while let Some(entry) = decoder.next(&words[..len]) {
            latest = latest.max(TIMES[entry.end - entry.payload]);
            assert_eq!(entry.time, latest);
        }
        assert_eq!(latest, TIMES[3]);
    });
}
