//! Sizes, the switch and snapshots.

use ftrace_ring::{Buffer, Error, MAX_RECORD, Refused, Side, Stats, cpus};

use crate::{ids_in, pinned_buffer, write_ids};

#[test]
fn a_new_buffer_refuses_without_counting() {
    let buffer = Buffer::new();
    assert_eq!(buffer.writer().write(|| 1, &[1]), Err(Refused::Off));
    buffer.count_dropped();
    assert!(buffer.is_on() && buffer.snapshot().is_none());
    assert_eq!((buffer.size(0), buffer.stats(Side::Live, 0)), (0, Stats::default()));
    assert!(buffer.copy(Side::Snapshot, None).unwrap().is_empty());
    buffer.salvage(None, &mut |record, _| panic!("{record:?}"));
}

#[test]
fn sizes_are_whole_pages() {
    let buffer = Buffer::new();
    for (asked, given) in [(0, 8192), (8193, 12288), (16 << 10, 16 << 10)] {
        buffer.resize(None, asked).unwrap();
        assert_eq!(buffer.size(cpus() - 1), given);
    }
}

#[test]
fn a_refused_resize_changes_nothing() {
    let (buffer, cpu) = pinned_buffer(16);
    write_ids(&buffer, 0..3);
    assert_eq!(buffer.resize(None, usize::MAX), Err(Error::TooLarge));
    assert_eq!(buffer.resize(Some(cpus()), 8192), Err(Error::NoSuchCpu));
    assert_eq!(buffer.size(cpu), 16 << 10);
    assert_eq!(ids_in(&buffer, Side::Live), [0, 1, 2]);
}

#[test]
fn a_full_ring_wastes_at_most_a_page() {
    for overwrite in [true, false] {
        let (buffer, _) = pinned_buffer(64);
        buffer.set_overwrite(overwrite);
        write_ids(&buffer, 0..10_000);
        let ids = ids_in(&buffer, Side::Live);
        assert!(ids.len() >= 15 * 253);
        let first = if overwrite { 10_000 - ids.len() as u32 } else { 0 };
        assert!(ids.iter().copied().eq((first..).take(ids.len())));
    }
}

#[test]
fn shrinking_keeps_the_newest_and_growing_keeps_all() {
    let (buffer, cpu) = pinned_buffer(64);
    write_ids(&buffer, 0..10_000);
    let before = ids_in(&buffer, Side::Live);
    buffer.resize(Some(cpu), 68 << 10).unwrap();
    assert_eq!(ids_in(&buffer, Side::Live), before);
    buffer.resize(Some(cpu), 16 << 10).unwrap();
    let after = ids_in(&buffer, Side::Live);
    assert!(after.len() > 2 * 253 && before.ends_with(&after));
    assert_eq!(buffer.stats(Side::Live, cpu).overrun, 10_000 - after.len() as u64);
}

#[test]
fn many_resizes_leave_no_gaps() {
    let (buffer, _) = pinned_buffer(12);
    for id in 0..50 {
        write_ids(&buffer, id..id + 1);
        buffer.resize(None, 8192 + id as usize % 2 * 4096).unwrap();
    }
    assert!(ids_in(&buffer, Side::Live).into_iter().eq(0..50));
}

#[test]
fn the_largest_record_fits_and_a_larger_one_is_counted() {
    let (buffer, cpu) = pinned_buffer(8);
    let words = [9; MAX_RECORD / 4 + 1];
    assert_eq!(buffer.writer().write(|| 1, &words), Err(Refused::Dropped));
    assert_eq!(buffer.writer().write(|| 2, &words[1..]), Ok(2));
    let records = buffer.copy(Side::Live, None).unwrap();
    assert!(records.iter().map(|record| (record.lost, record.words)).eq([(1, &words[1..])]));
    assert_eq!(buffer.stats(Side::Live, cpu).dropped, 1);
}

#[test]
fn no_small_record_slips_in_after_a_drop() {
    let (buffer, _) = pinned_buffer(8);
    buffer.set_overwrite(false);
    while buffer.writer().write(|| 1, &[0; 600]).is_ok() {}
    assert_eq!(write_ids(&buffer, 1..2), 0);
}

#[test]
fn only_whoever_stops_the_buffer_writes_past_the_switch() {
    let (buffer, _) = pinned_buffer(16);
    let last_word = buffer.stop().unwrap();
    assert!(buffer.stop().is_none() && !buffer.is_on());
    assert_eq!(write_ids(&buffer, 0..1), 0);
    last_word.write_fixed(|| 1, |_| [1]).unwrap();
    assert!(buffer.start() && !buffer.start());
    assert_eq!(ids_in(&buffer, Side::Live), [1]);
}

#[test]
fn whoever_takes_a_snapshot_writes_into_it() {
    let (buffer, _) = pinned_buffer(16);
    buffer.alloc_snapshot().unwrap();
    write_ids(&buffer, 0..2);
    buffer.snapshot().unwrap().write_fixed(|| 2, |_| [2]).unwrap();
    write_ids(&buffer, 3..4);
    assert_eq!(ids_in(&buffer, Side::Snapshot), [0, 1, 2]);
    assert_eq!(ids_in(&buffer, Side::Live), [3]);

    buffer.stop();
    assert_eq!(buffer.snapshot().unwrap().write(|| 4, &[4]), Err(Refused::Off));
    assert_eq!(ids_in(&buffer, Side::Snapshot), [3]);
    assert_eq!(ids_in(&buffer, Side::Live), []);

    buffer.free_snapshot();
    assert!(!buffer.has_snapshot() && buffer.snapshot().is_none());
    assert_eq!(ids_in(&buffer, Side::Snapshot), []);
}

#[test]
fn a_disabled_cpu_loses_nothing() {
    let (buffer, cpu) = pinned_buffer(16);
    write_ids(&buffer, 0..1);
    buffer.set_cpu_enabled(cpu, false);
    buffer.resize(None, 32 << 10).unwrap();
    assert_eq!(write_ids(&buffer, 1..2), 0);
    buffer.count_dropped();
    buffer.set_cpu_enabled(cpu, true);
    write_ids(&buffer, 2..3);
    assert_eq!(ids_in(&buffer, Side::Live), [0, 2]);
    assert_eq!(buffer.stats(Side::Live, cpu).dropped, 0);
}

#[test]
fn release_makes_a_buffer_new() {
    let (buffer, cpu) = pinned_buffer(8);
    buffer.alloc_snapshot().unwrap();
    buffer.set_overwrite(false);
    write_ids(&buffer, 0..1000);
    buffer.set_cpu_enabled(cpu, false);
    buffer.stop();
    buffer.release();
    assert!(buffer.is_on() && !buffer.has_snapshot() && buffer.size(cpu) == 0);
    buffer.resize(None, 8192).unwrap();
    assert_eq!(buffer.stats(Side::Live, cpu), Stats::default());
    assert_eq!(write_ids(&buffer, 0..1000), 1000);
}
