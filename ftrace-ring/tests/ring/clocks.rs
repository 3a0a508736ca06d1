//! Times come back exact, whatever the clock does.

use ftrace_ring::{Buffer, Side};

use crate::pinned_buffer;

fn round_trip(buffer: &Buffer, times: &[u64]) -> Vec<u64> {
    buffer.clear(Side::Live, None);
    for &time in times {
        assert_eq!(buffer.writer().write_fixed(|| time, |_| [0; 3]), Ok(time));
    }
    let records = buffer.copy(Side::Live, None).unwrap();
    records.iter().map(|record| record.time).collect()
}

#[test]
fn hours_of_silence() {
    let hour = 3600 * 3_000_000_000;
    let times = [0, 1, 5 * hour, 5 * hour + 1, 9000 * hour, 1 << 63, u64::MAX];
    assert_eq!(round_trip(&pinned_buffer(16).0, &times), times);
}

#[test]
fn gaps_around_what_a_header_holds() {
    let buffer = pinned_buffer(16).0;
    for edge in [1 << 24, 1 << 26, 7 << 24, 1 << 27, 1 << 32] {
        for gap in [edge - 1, edge, edge + 1] {
            let times: Vec<u64> = (0..10).map(|index| 12345 + index * gap).collect();
            assert_eq!(round_trip(&buffer, &times), times);
        }
    }
}

#[test]
fn a_clock_that_is_behind_never_turns_time_back() {
    let buffer = pinned_buffer(16).0;
    let now = 1 << 50;
    for behind in [1, 1 << 20, 1 << 26, 1 << 27, 1 << 40, now] {
        let times = round_trip(&buffer, &[now, now - behind, now - behind + 1, now + 7]);
        assert_eq!(times, [now, now, now, now + 7]);
    }
}

#[test]
fn clearing_allows_another_clock() {
    let buffer = pinned_buffer(16).0;
    let mut consumer = buffer.consumer(Side::Live, None).unwrap();
    round_trip(&buffer, &[1 << 60]);
    assert_eq!(consumer.take(u64::MAX, 1).len(), 1);
    assert_eq!(round_trip(&buffer, &[1, 2]), [1, 2]);
    assert_eq!(consumer.take(2, 1000).len(), 2);
}
