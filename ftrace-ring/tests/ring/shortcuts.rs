//! The quick append, which reads the clock before it has found its ring.

use std::cell::Cell;

use ftrace_ring::{Buffer, Mode, Side, mode};

use crate::{ids_in, pinned_buffer, write_ids};

fn times(buffer: &Buffer) -> Vec<u64> {
    buffer.copy(Side::Live, None).unwrap().iter().map(|record| record.time).collect()
}

/// A clock that gives `stale` and runs `meanwhile`, as if the thread were preempted just after the
/// reading. Later readings give `fresh`.
fn preempted(stale: u64, meanwhile: impl Fn(), fresh: u64) -> impl Fn() -> u64 {
    let is_first = Cell::new(true);
    move || {
        if !is_first.replace(false) {
            return fresh;
        }
        meanwhile();
        stale
    }
}

#[test]
fn a_writer_that_is_overtaken_reads_the_clock_again() {
    let buffer = pinned_buffer(16).0;
    write_ids(&buffer, 1..2);
    let clock = preempted(2, || _ = write_ids(&buffer, 3..4), 4);
    assert_eq!(buffer.writer().write_fixed(clock, |_| [0; 3]), Ok(4));
    assert_eq!(times(&buffer), [1, 3, 4]);
}

#[test]
fn a_time_from_before_a_clear_or_a_resize_is_not_written_after_it() {
    let buffer = pinned_buffer(16).0;
    write_ids(&buffer, 1000..1001);
    let change_clocks = || {
        buffer.clear(Side::Live, None);
        write_ids(&buffer, 4..5);
    };
    let clock = preempted(1001, change_clocks, 5);
    assert_eq!(buffer.writer().write(clock, &[0; 5]), Ok(5));

    let resize = || {
        write_ids(&buffer, 7..8);
        buffer.resize(None, 64 << 10).unwrap();
    };
    assert_eq!(buffer.writer().write(preempted(6, resize, 8), &[0; 5]), Ok(8));
    assert_eq!(times(&buffer), [4, 5, 7, 8]);
}

#[test]
fn a_stop_a_snapshot_or_a_disabled_cpu_applies_to_a_write_that_has_read_the_clock() {
    let (buffer, cpu) = pinned_buffer(16);
    buffer.alloc_snapshot().unwrap();
    let write = |id: u32, meanwhile: &dyn Fn()| {
        write_ids(&buffer, id - 1..id);
        buffer.writer().write_fixed(preempted(id.into(), meanwhile, id.into()), |_| [id; 3]).is_ok()
    };
    assert!(!write(2, &|| _ = buffer.stop()));
    buffer.start();
    assert!(write(4, &|| _ = buffer.snapshot()));
    assert_eq!(
        (ids_in(&buffer, Side::Snapshot), ids_in(&buffer, Side::Live)),
        (vec![1, 3], vec![4])
    );

    buffer.set_cpu_enabled(cpu, false);
    assert_eq!(write_ids(&buffer, 5..9), 0);
    buffer.set_cpu_enabled(cpu, true);
    assert_eq!(write_ids(&buffer, 9..11), 2);
}

/// Each length meets the end of a page at each alignment, since records of other lengths come
/// between.
#[test]
fn records_of_every_length_come_back_whole() {
    let buffer = pinned_buffer(4096).0;
    let mut expected: Vec<Vec<u32>> = Vec::new();
    let mut quick = 0;
    macro_rules! write_fixed {
        ($($len:literal)*) => {$(
            let time = expected.len() as u64;
            let words: [u32; $len] = std::array::from_fn(|index| (time << 8) as u32 | index as u32);
            if buffer.writer().try_append(time, words) {
                quick += 1;
            } else {
                buffer.writer().write_fixed(|| time, |_| words).unwrap();
            }
            expected.push(words.to_vec());
        )*};
    }
    for round in 0..4000 {
        write_fixed!(0 1 2 3 4 5 6 7 8 9 10 11 12);
        let words: Vec<u32> = (0..round * 7 % 37).map(|index| !(round << 8 | index)).collect();
        buffer.writer().write(|| expected.len() as u64, &words).unwrap();
        expected.push(words);
    }
    let records = buffer.copy(Side::Live, None).unwrap();
    assert!(records.iter().map(|record| record.words).eq(&expected));
    assert!(records.iter().map(|record| record.time).eq(0..expected.len() as u64));
    assert_eq!(quick > 0, mode() == Mode::Rseq);
}
