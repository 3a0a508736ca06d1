//! Consumers, copies and merging.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use ftrace_ring::{Buffer, Consumer, Error, Merge, Records, Side, cpus};
use ftrace_test_support::cpus::{allowed, pin, pin_to_first};

use crate::{ids, pinned_buffer, write_ids};

const _: () = {
    const fn shared<T: Send + Sync>() {}
    shared::<(Buffer, Consumer, Merge, Records)>();
};

#[test]
fn a_ring_has_one_consumer_at_a_time() {
    let buffer = Buffer::new();
    let one = buffer.consumer(Side::Live, Some(0)).unwrap();
    assert_eq!(buffer.consumer(Side::Live, None).err(), Some(Error::Busy));
    assert_eq!(buffer.consumer(Side::Live, Some(cpus())).err(), Some(Error::NoSuchCpu));
    assert!(buffer.consumer(Side::Snapshot, None).is_ok());
    assert!(cpus() == 1 || buffer.consumer(Side::Live, Some(1)).is_ok());
    drop(one);
    assert!(buffer.consumer(Side::Live, None).is_ok());
}

#[test]
fn a_consumer_outlasts_the_rings() {
    let (buffer, _) = pinned_buffer(16);
    let mut consumer = buffer.consumer(Side::Live, None).unwrap();
    write_ids(&buffer, 0..5);
    buffer.release();
    assert!(consumer.take(u64::MAX, 1000).is_empty());
    buffer.resize(None, 8192).unwrap();
    write_ids(&buffer, 5..7);
    assert_eq!(ids(&consumer.take(u64::MAX, 1000)), [5, 6]);
}

#[test]
fn consuming_makes_room() {
    let (buffer, _) = pinned_buffer(8);
    buffer.set_overwrite(false);
    let mut consumer = buffer.consumer(Side::Live, None).unwrap();
    for start in (0..5000).step_by(250) {
        assert_eq!(write_ids(&buffer, start..start + 250), 250);
        assert_eq!(consumer.take(u64::MAX, usize::MAX).len(), 250);
    }
}

#[test]
fn a_reader_can_fold_a_record_with_the_next_of_its_ring() {
    let (buffer, cpu) = pinned_buffer(64);
    // Pairs lie around another CPU's records, if there is one, and some across pages.
    let other = allowed()[0];
    let pair = |id: u32| [id * 3, id * 3 + 2];
    for id in (0..300).flat_map(pair) {
        write_ids(&buffer, id..id + 1);
    }
    let mut expected: Vec<_> = (0..300).map(|id| (id * 3, Some(id * 3 + 2))).collect();
    if other != cpu {
        pin(other);
        write_ids(&buffer, 1..2);
        expected.insert(1, (1, None));
    }

    let records = buffer.copy(Side::Live, None).unwrap();
    let (mut merge, mut folded) = (Merge::new(&records), Vec::new());
    assert_eq!(merge.peek_ring(&records), None);
    while let Some(record) = merge.next(&records) {
        folded.push((record.words[0], merge.peek_ring(&records).map(|next| next.words[0])));
        merge.skip_peeked(&records);
    }
    assert_eq!(folded, expected);

    folded.clear();
    buffer.salvage(None, &mut |record, next| {
        folded.push((record.words[0], next.map(|next| next.words[0])));
        true
    });
    assert_eq!(folded, expected);
}

#[test]
fn a_copy_gets_nearly_all_of_a_ring_that_is_being_lapped() {
    let (buffer, cpu) = pinned_buffer(256);
    write_ids(&buffer, 0..20_000);
    let over = AtomicBool::new(false);
    let median = thread::scope(|scope| {
        scope.spawn(|| {
            while !over.load(Relaxed) {
                write_ids(&buffer, 0..100);
            }
        });
        pin_to_first();
        let mut copies: Vec<_> = (0..21).map(|_| buffer.copy(Side::Live, Some(cpu))).collect();
        over.store(true, Relaxed);
        copies.sort_by_key(|copy| copy.as_ref().unwrap().bytes());
        copies[10].as_ref().unwrap().bytes()
    });
    assert!(median > (256 << 10) * 85 / 100, "{median}");
}

#[test]
fn drops_after_the_last_record_are_reported_once() {
    let (buffer, cpu) = pinned_buffer(8);
    buffer.set_overwrite(false);
    let dropped = 1000 - write_ids(&buffer, 0..1000) as u64;
    let trailing = || {
        let mut salvaged = Vec::new();
        let mut note = |cpu, count| salvaged.push((cpu, count));
        buffer.salvage_with_drops(None, &mut |_, _| false, &mut note);
        assert_eq!(buffer.copy(Side::Live, None).unwrap().trailing_drops(), salvaged);
        salvaged
    };
    assert_eq!(trailing(), [(cpu, dropped)]);

    let mut consumer = buffer.consumer(Side::Live, None).unwrap();
    assert_eq!(consumer.take_trailing_drops(), [], "the records before them are unread");
    consumer.take(u64::MAX, usize::MAX);
    buffer.resize(None, 16 << 10).unwrap();
    assert_eq!(trailing(), [(cpu, dropped)]);
    assert_eq!(consumer.take_trailing_drops(), [(cpu, dropped)]);
    assert_eq!((consumer.take_trailing_drops(), trailing()), (vec![], vec![]));

    // A drop that a record follows is that record's to report.
    buffer.count_dropped();
    write_ids(&buffer, 1000..1001);
    assert_eq!(trailing(), []);
    assert!(consumer.take(u64::MAX, usize::MAX).iter().map(|record| record.lost).eq([1]));
    assert_eq!(consumer.take_trailing_drops(), []);
    assert_eq!(buffer.stats(Side::Live, cpu).dropped, dropped + 1);

    buffer.count_dropped();
    buffer.clear(Side::Live, None);
    assert_eq!((consumer.take_trailing_drops(), trailing()), (vec![], vec![]));
}
