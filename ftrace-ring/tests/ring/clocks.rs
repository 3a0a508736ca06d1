//! Times come back exact, whatever the clock does.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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

/// Each of the thread's records needs a new time mark. The handler's time suits only the mark
/// before, like that of a writer which was preempted after it read the clock.
#[test]
fn an_old_time_never_reads_as_a_later_one() {
    static BUFFER: Buffer = Buffer::new();
    static PREVIOUS: AtomicU64 = AtomicU64::new(1 << 40);
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    fn write(time: u64) {
        let _ = BUFFER.writer().write(|| time, &[time as u32, (time >> 32) as u32]);
    }
    extern "C" fn handle(_: i32) {
        write(PREVIOUS.load(Relaxed) + 1);
        HANDLED.fetch_add(1, Relaxed);
    }
    let _pinned = pinned_buffer(8);
    BUFFER.resize(None, 1 << 20).unwrap();
    // SAFETY: zeros are valid in the event and the times, and every pointer is to a local.
    let timer = unsafe {
        libc::signal(libc::SIGRTMAX() - 3, handle as *const () as libc::sighandler_t);
        let (mut event, mut timer): (libc::sigevent, _) = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGRTMAX() - 3);
        event.sigev_notify_thread_id = libc::gettid();
        assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &raw mut event, &raw mut timer), 0);
        let mut times: libc::itimerspec = std::mem::zeroed();
        (times.it_value.tv_nsec, times.it_interval.tv_nsec) = (200_000, 200_000);
        libc::timer_settime(timer, 0, &raw const times, std::ptr::null_mut());
        timer
    };
    while HANDLED.load(Relaxed) < 1000 {
        BUFFER.clear(Side::Live, None);
        for _ in 0..10_000 {
            let time = PREVIOUS.load(Relaxed) + 120_000_000;
            write(time);
            PREVIOUS.store(time, Relaxed);
        }
        let mut latest = 0;
        for record in BUFFER.copy(Side::Live, None).unwrap().iter() {
            latest = latest.max(u64::from(record.words[0]) | u64::from(record.words[1]) << 32);
            assert_eq!(record.time, latest);
        }
    }
    // SAFETY: the timer was created above.
    unsafe { libc::timer_delete(timer) };
}
