//! Tests that simulate what the test machine lacks: many CPUs, a debugger, billions of records.

use std::sync::atomic::Ordering::Relaxed;

use crate::append::Method;
use crate::writer::{MAX_ABORTS, cpu_and_method};
use crate::{Buffer, Error, Side, cpus};

fn write_on(buffer: &Buffer, cpu: usize, time: u64) {
    buffer.writer().write_on(|_| (cpu, Method::Portable), || time, |_| [7; 3]).unwrap();
}

#[test]
fn sparse_cpu_ids_each_get_a_ring() {
    let buffer = Buffer::with_cpus(153);
    buffer.resize(None, 8192).unwrap();
    let written = [(1, 152), (2, 0), (3, 8), (4, 152), (5, 0)];
    for (time, cpu) in written {
        write_on(&buffer, cpu, time);
    }
    let records = buffer.copy(Side::Live, None).unwrap();
    assert!(records.iter().map(|record| (record.time, record.cpu)).eq(written));
    assert_eq!(buffer.stats(Side::Live, 152).entries, 2);
    assert_eq!(buffer.copy(Side::Live, Some(8)).unwrap().len(), 1);
    assert_eq!(buffer.resize(Some(153), 8192), Err(Error::NoSuchCpu));
}

#[test]
fn every_reader_merges_many_cpus_by_time() {
    let buffer = Buffer::with_cpus(200);
    buffer.resize(None, 8192).unwrap();
    for time in 0..10_000 {
        write_on(&buffer, (time * time + time / 7) as usize % 200, time);
    }
    let copy = buffer.copy(Side::Live, None).unwrap();
    assert!(copy.iter().map(|record| record.time).eq(0..10_000));

    let mut times = Vec::new();
    buffer.salvage(None, &mut |record, _| {
        times.push(record.time);
        false
    });
    assert!(times.drain(..).eq(0..10_000));

    let mut consumer = buffer.consumer(Side::Live, None).unwrap();
    while consumer.unread_bytes() > 0 {
        times.extend(consumer.take(u64::MAX, 20_000).iter().map(|record| record.time));
    }
    assert!(times.into_iter().eq(0..10_000));
}

#[test]
fn a_write_that_keeps_being_aborted_goes_the_portable_way() {
    let buffer = Buffer::new();
    buffer.resize(None, 8192).unwrap();
    assert!(matches!(cpu_and_method(MAX_ABORTS).1, Method::Portable));
    for (time, aborts) in [(1, 0), (2, MAX_ABORTS), (3, 0)] {
        buffer.writer().write_on(|_| cpu_and_method(aborts), || time, |_| [7]).unwrap();
    }
    let records = buffer.copy(Side::Live, None).unwrap();
    assert!(records.iter().map(|record| record.time).eq(1..=3));
    assert_eq!((0..cpus()).map(|cpu| buffer.stats(Side::Live, cpu).entries).sum::<u64>(), 3);
}

#[test]
fn losses_stay_exact_past_many_wraps_of_the_count() {
    const LEAP: u64 = 3_000_000_000;
    let buffer = Buffer::with_cpus(1);
    buffer.resize(None, 8192).unwrap();
    let ring = buffer.table()[0].portable[0].ring().unwrap();
    let write = || (0..1000).for_each(|_| write_on(&buffer, 0, 0));
    for _ in 0..5 {
        write();
        // Pretends that the page holds `LEAP` more records.
        ring.cursor.fetch_add(LEAP << 32, Relaxed);
    }
    write();
    let written = 6000 + 5 * LEAP;
    for bytes in [8192, 65536, 8192] {
        buffer.resize(None, bytes).unwrap();
        let records = buffer.copy(Side::Live, None).unwrap();
        let lost: u64 = records.iter().map(|record| record.lost).sum();
        assert_eq!(records.written(), written);
        assert_eq!(lost + records.len() as u64, written);
        assert_eq!(buffer.stats(Side::Live, 0).overrun, lost);
    }
}
