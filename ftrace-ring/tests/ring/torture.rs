//! Many more writers than CPUs, moved and interrupted, against readers, snapshots and resizes.
//!
//! No record may be torn, repeated or out of order, and written = read + counted lost, exactly.
//! `FTRACE_TORTURE_SECONDS` sets how long each test lasts.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use ftrace_ring::{Buffer, MAX_RECORD, Record, Records, Refused, Side, Stats};
use ftrace_test_support::cpus::{allowed, move_thread};

use crate::add_stats;
use crate::system::{SignalTimer, thread_id};

const WRITERS: usize = 12;
/// Each writer is one stream of numbered records, and its signal handler another.
const STREAMS: usize = 2 * WRITERS;

#[derive(Clone, Copy, PartialEq)]
enum Snapshots {
    Never,
    /// Each is read to its end before the next, so that the books still balance.
    Drained,
    /// Signal handlers snapshot, stop and start as they like.
    Wild,
}

#[derive(Default)]
struct Arena {
    buffer: Buffer,
    wild: bool,
    /// Gives all records one order.
    clock: AtomicU64,
    offered: [AtomicU32; STREAMS],
    dropped: AtomicU64,
    threads: [AtomicI32; WRITERS],
    over: AtomicBool,
}

thread_local! {
    static HANDLER: Cell<Option<(&'static Arena, usize)>> = const { Cell::new(None) };
}

extern "C" fn on_signal(_: i32) {
    let Some((arena, stream)) = HANDLER.get() else { return };
    arena.offer(stream);
    if arena.wild && arena.offered[stream].load(Relaxed) % 8 == 0 {
        arena.buffer.snapshot();
        arena.buffer.stop();
        arena.buffer.start();
    }
}

fn mix(value: u64) -> u32 {
    (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

fn length(stream: u32, number: u32) -> usize {
    match mix(u64::from(number) << 8 | u64::from(stream)) as usize {
        dice if dice % 512 == 0 => 4 + dice / 512 % (MAX_RECORD / 4 - 3),
        dice if dice % 8 == 0 => 4 + dice / 8 % 40,
        _ => 3,
    }
}

fn filler(stream: u32, number: u32, index: usize) -> u32 {
    mix(u64::from(number) << 24 | u64::from(stream) << 16 | index as u64)
}

impl Arena {
    fn offer(&self, index: usize) {
        let (stream, number) = (index as u32, self.offered[index].load(Relaxed));
        // Now and then it leaps by more than a record's header can hold.
        let clock = || self.clock.fetch_add(if number % 4099 == 0 { 1 << 27 } else { 1 }, SeqCst);
        let writer = self.buffer.writer();
        let result = match length(stream, number) {
            _ if number % 1013 == 0 => {
                self.buffer.count_dropped();
                Err(Refused::Dropped)
            }
            3 => writer
                .write_fixed(clock, |time| [stream, number, mix(time) ^ filler(stream, number, 2)]),
            len => {
                let mut words = [0; MAX_RECORD / 4];
                (2..len).for_each(|index| words[index] = filler(stream, number, index));
                (words[0], words[1]) = (stream, number);
                writer.write(clock, &words[..len])
            }
        };
        if result == Err(Refused::Dropped) {
            self.dropped.fetch_add(1, Relaxed);
        }
        self.offered[index].store(number + 1, SeqCst);
    }

    fn write(&'static self, writer: usize) {
        let _end = EndsRun(self);
        self.threads[writer].store(thread_id(), SeqCst);
        HANDLER.set(Some((self, WRITERS + writer)));
        let _timer = SignalTimer::new(Duration::from_micros(100), on_signal);
        // Half of them are only ever preempted. The others give the readers their turns.
        self.repeat(|round| {
            (0..100).for_each(|_| self.offer(writer));
            if writer.is_multiple_of(2) || round.is_multiple_of(16) {
                thread::yield_now();
            }
        });
    }

    fn repeat(&self, step: impl FnMut(usize)) {
        (0..).take_while(|_| !self.over.load(SeqCst)).for_each(step);
    }

    fn keep_doing<'s>(
        &'s self,
        scope: &'s thread::Scope<'s, '_>,
        mut step: impl FnMut(usize) + Send + 's,
    ) {
        scope.spawn(move || {
            let _end = EndsRun(self);
            self.repeat(|round| {
                step(round);
                thread::sleep(Duration::from_micros(200));
            });
        });
    }

    /// Waits until every write that was under way has ended. False if the run ended first.
    fn await_writers(&self) -> bool {
        let before = self.offered.each_ref().map(|offered| offered.load(SeqCst));
        while (0..WRITERS).any(|writer| self.offered[writer].load(SeqCst) == before[writer]) {
            if self.over.load(SeqCst) {
                return false;
            }
            thread::yield_now();
        }
        true
    }
}

/// What one reader has seen.
#[derive(Default)]
struct Ledger {
    /// A bit for each record of each stream.
    seen: [Vec<u64>; STREAMS],
    next: [u32; STREAMS],
    records: u64,
    lost: u64,
}

impl Ledger {
    fn check(&mut self, record: Record) {
        let (stream, number) = (record.words[0], record.words[1]);
        assert_eq!(record.words.len(), length(stream, number), "torn: {record:?}");
        let time = if record.words.len() == 3 { mix(record.time) } else { 0 };
        for (index, word) in record.words.iter().enumerate().skip(2) {
            assert_eq!(word ^ time, filler(stream, number, index), "torn or mistimed: {record:?}");
        }
        let next = &mut self.next[stream as usize];
        assert!(number >= *next, "repeated or out of order: {record:?}");
        *next = number + 1;
        let seen = &mut self.seen[stream as usize];
        seen.resize(seen.len().max(number as usize / 64 + 1), 0);
        seen[number as usize / 64] |= 1 << (number % 64);
        self.records += 1;
        self.lost += record.lost;
    }

    fn check_all(&mut self, records: &Records) {
        let before = self.records;
        assert!(records.iter().map(|record| record.time).is_sorted());
        records.iter().for_each(|record| self.check(record));
        assert_eq!(self.records - before, records.len() as u64);
    }

    fn drain(&mut self, buffer: &Buffer, side: Side, sum: Stats) -> Stats {
        self.check_all(&buffer.consumer(side, None).unwrap().take(u64::MAX, usize::MAX));
        add_stats(sum, buffer, side)
    }
}

/// Ends the run when the thread that holds it ends, by panic too.
struct EndsRun<'a>(&'a Arena);

impl Drop for EndsRun<'_> {
    fn drop(&mut self) {
        self.0.over.store(true, SeqCst);
    }
}

fn torture(overwrite: bool, sizes_kib: &[usize], snapshots: Snapshots) {
    let seconds = std::env::var("FTRACE_TORTURE_SECONDS").map_or(0.5, |text| text.parse().unwrap());
    let arena: &Arena =
        Box::leak(Box::new(Arena { wild: snapshots == Snapshots::Wild, ..Arena::default() }));
    let buffer = &arena.buffer;
    buffer.resize(None, sizes_kib[0] << 10).unwrap();
    buffer.alloc_snapshot().unwrap();
    buffer.set_overwrite(overwrite);
    let (mut live, mut aside, mut sum) = (Ledger::default(), Ledger::default(), Stats::default());
    let cpus = allowed();

    thread::scope(|scope| {
        let _end = EndsRun(arena);
        for writer in 0..WRITERS {
            scope.spawn(move || arena.write(writer));
        }
        arena.keep_doing(scope, |round| {
            let thread = arena.threads[round % WRITERS].load(SeqCst);
            move_thread(thread, &[cpus[mix(round as u64) as usize % cpus.len().min(4)]]);
        });
        arena.keep_doing(scope, |round| {
            let cpu = (round % 3 == 0).then_some(cpus[0]);
            buffer.resize(cpu, sizes_kib[round % sizes_kib.len()] << 10).unwrap();
            if arena.wild && round % 5 == 0 {
                [Buffer::free_snapshot, Buffer::release][round / 5 % 2](buffer);
                buffer.resize(None, 8192).unwrap();
                buffer.alloc_snapshot().unwrap();
                buffer.clear(Side::Live, cpu);
            }
        });
        arena.keep_doing(scope, |round| {
            let mut ledger = Ledger::default();
            match round % 3 {
                0 => buffer.salvage(None, &mut |record, _| {
                    ledger.check(record);
                    false
                }),
                1 => ledger.check_all(&buffer.copy(Side::Live, None).unwrap()),
                _ => ledger.check_all(&buffer.copy(Side::Snapshot, None).unwrap()),
            }
            add_stats(Stats::default(), buffer, Side::Live);
        });
        if snapshots == Snapshots::Drained {
            arena.keep_doing(scope, |_| {
                buffer.snapshot().unwrap();
                if arena.await_writers() {
                    sum = aside.drain(buffer, Side::Snapshot, sum);
                    buffer.clear(Side::Snapshot, None);
                }
            });
        }
        let mut consumer = buffer.consumer(Side::Live, None).unwrap();
        let start = Instant::now();
        let interrupted = || arena.offered[WRITERS..].iter().any(|count| count.load(SeqCst) > 1);
        arena.repeat(|round| {
            let until = arena.clock.load(SeqCst).saturating_sub(1);
            if arena.wild {
                // A set that comes back may hold a straggler from before.
                live.next = [0; STREAMS];
            }
            live.check_all(&consumer.take(until, 1 << (6 + round % 14)));
            if start.elapsed().as_secs_f64() > seconds && live.records > 1000 && interrupted() {
                arena.over.store(true, SeqCst);
            }
        });
    });

    if !arena.wild {
        sum = aside.drain(buffer, Side::Snapshot, sum);
        sum = live.drain(buffer, Side::Live, sum);
        balance(arena, &live, &aside, sum);
        assert!(overwrite || sizes_kib.len() > 1 || sum.overrun == 0);
    }
    buffer.release();
}

fn balance(arena: &Arena, live: &Ledger, aside: &Ledger, sum: Stats) {
    let offered: u64 = arena.offered.iter().map(|count| u64::from(count.load(SeqCst))).sum();
    println!("{}: {offered} records: {sum:?}", ftrace_ring::mode());
    assert_eq!(sum.entries, 0);
    assert_eq!(sum.read, live.records + aside.records);
    assert_eq!(sum.dropped, arena.dropped.load(SeqCst));
    assert_eq!(offered, sum.read + sum.overrun + sum.dropped);
    // Drops after a ring's last record have no record to be reported with.
    assert!((sum.overrun..=sum.overrun + sum.dropped).contains(&(live.lost + aside.lost)));
    for (live, aside) in live.seen.iter().zip(&aside.seen) {
        assert!(live.iter().zip(aside).all(|(live, aside)| live & aside == 0), "read twice");
    }
}

#[test]
fn two_pages_overwriting() {
    torture(true, &[8], Snapshots::Never);
}

#[test]
fn three_pages_keeping_the_oldest() {
    torture(false, &[12], Snapshots::Drained);
}

#[test]
fn resizing_and_overwriting() {
    torture(true, &[8, 64, 12, 256, 16], Snapshots::Drained);
}

#[test]
fn resizing_and_keeping_the_oldest() {
    torture(false, &[16, 8, 128, 20], Snapshots::Drained);
}

#[test]
fn every_control_at_once() {
    torture(true, &[8, 32, 12], Snapshots::Wild);
}
