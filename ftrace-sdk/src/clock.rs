//! Time. Hooks store raw *ticks*; readers turn them into nanoseconds.
//!
//! A tick is one step of the processor's counter where that is steady, and otherwise a nanosecond
//! of the monotonic clock. Durations are always in ticks, whichever [`Clock`] stamps the records.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::sys::{self, SystemClock};

/// The counter is measured against the system's clock over at least this many nanoseconds.
const BASELINE: u64 = 5_000_000;

static USES_COUNTER: AtomicBool = AtomicBool::new(false);
static START_TICKS: AtomicU64 = AtomicU64::new(0);
static START_NANOS: AtomicU64 = AtomicU64::new(0);
static START_SLEPT: AtomicU64 = AtomicU64::new(0);
/// Nanoseconds a tick, times 2^32. Set once, so that a record always reads the same.
/// Unit tests make up durations to the nanosecond, for which Arm's counter is too slow.
static SCALE: AtomicU64 =
    AtomicU64::new(if cfg!(all(test, target_arch = "aarch64")) { 1 << 32 } else { 0 });

/// Chooses the source of ticks. Runs once, before anything records.
pub fn init() {
    let (ticks, nanos) = if sys::counter_is_steady() {
        USES_COUNTER.store(true, Relaxed);
        START_SLEPT.store(slept(), Relaxed);
        read_both()
    } else {
        SCALE.store(1 << 32, Relaxed);
        let now = ticks();
        (now, now)
    };
    START_TICKS.store(ticks, Relaxed);
    START_NANOS.store(nanos, Relaxed);
}

/// The counter and the monotonic clock at one moment: the tightest of a few tries.
fn read_both() -> (u64, u64) {
    let read = |_| {
        let before = sys::counter();
        let nanos = sys::nanos(SystemClock::Monotonic);
        let spread = sys::counter().wrapping_sub(before);
        (spread, before.wrapping_add(spread / 2), nanos)
    };
    let (_, ticks, nanos) = (0..16).map(read).min().unwrap_or_default();
    (ticks, nanos)
}

/// For how many nanoseconds the machine has been suspended. The monotonic clock stands still then,
/// and the counter may not.
fn slept() -> u64 {
    sys::nanos(SystemClock::Boot).saturating_sub(sys::nanos(SystemClock::Monotonic))
}

/// Measured at the first need, which is seldom so soon after [`init`] that it has to wait.
#[inline]
fn scale() -> u64 {
    Some(SCALE.load(Relaxed)).filter(|&scale| scale != 0).unwrap_or_else(measure)
}

#[cold]
fn measure() -> u64 {
    let (start_ticks, start_nanos) = match slept().abs_diff(START_SLEPT.load(Relaxed)) {
        ..BASELINE => (START_TICKS.load(Relaxed), START_NANOS.load(Relaxed)),
        _ => read_both(),
    };
    while SCALE.load(Relaxed) == 0 {
        let (ticks, nanos) = read_both();
        let elapsed = nanos.saturating_sub(start_nanos);
        if elapsed < BASELINE {
            std::thread::sleep(Duration::from_nanos(BASELINE - elapsed));
            continue;
        }
        let steps = ticks.saturating_sub(start_ticks).max(1);
        let scale = ((u128::from(elapsed) << 32) / u128::from(steps)) as u64;
        let _ = SCALE.compare_exchange(0, scale.max(1), Relaxed, Relaxed);
    }
    SCALE.load(Relaxed)
}

/// Whether [`ticks`] is [`sys::counter`], so that a hook may read that directly.
#[inline]
pub fn uses_counter() -> bool {
    USES_COUNTER.load(Relaxed)
}

#[inline]
pub fn ticks() -> u64 {
    if uses_counter() { sys::counter() } else { sys::nanos(SystemClock::Monotonic) }
}

/// A span of ticks in nanoseconds.
#[inline]
pub fn nanos_in(ticks: u64) -> u64 {
    u64::try_from((u128::from(ticks) * u128::from(scale())) >> 32).unwrap_or(u64::MAX)
}

/// A span of nanoseconds in ticks.
pub fn ticks_in(nanos: u64) -> u64 {
    u64::try_from((u128::from(nanos) << 32) / u128::from(scale())).unwrap_or(u64::MAX)
}

/// What stamps an instance's records: the choices of `trace_clock`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clock {
    #[default]
    Local,
    Global,
    Counter,
    Uptime,
    Mono,
    MonoRaw,
    Boot,
    Tai,
    Tsc,
}

impl Clock {
    const NAMES: [(Self, &str); 9] = [
        (Self::Local, "local"),
        (Self::Global, "global"),
        (Self::Counter, "counter"),
        (Self::Uptime, "uptime"),
        (Self::Mono, "mono"),
        (Self::MonoRaw, "mono_raw"),
        (Self::Boot, "boot"),
        (Self::Tai, "tai"),
        (Self::Tsc, "x86-tsc"),
    ];

    /// The clock whose discriminant is `number`.
    #[inline(always)]
    pub fn numbered(number: u8) -> Self {
        if number == 0 {
            Self::Local
        } else {
            Self::NAMES.get(usize::from(number)).map_or(Self::Local, |row| row.0)
        }
    }

    /// The clocks that this platform has, with their names.
    pub fn available() -> impl Iterator<Item = (Self, &'static str)> {
        Self::NAMES.into_iter().filter(|(clock, _)| match clock {
            Self::MonoRaw => sys::has_clock(SystemClock::MonotonicRaw),
            Self::Boot => sys::has_clock(SystemClock::Boot),
            Self::Tai => sys::has_clock(SystemClock::Tai),
            Self::Tsc => cfg!(all(target_os = "linux", target_arch = "x86_64")),
            _ => true,
        })
    }

    /// A raw stamp for a record.
    #[inline]
    pub fn now(self) -> u64 {
        if self == Self::Local { ticks() } else { self.other_now() }
    }

    #[inline(never)]
    fn other_now(self) -> u64 {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        static LATEST: AtomicU64 = AtomicU64::new(0);
        match self {
            Self::Local | Self::Uptime => ticks(),
            Self::Global => {
                let now = ticks();
                LATEST.fetch_max(now, Relaxed).max(now)
            }
            Self::Counter => COUNT.fetch_add(1, Relaxed),
            Self::Mono => sys::nanos(SystemClock::Monotonic),
            Self::MonoRaw => sys::nanos(SystemClock::MonotonicRaw),
            Self::Boot => sys::nanos(SystemClock::Boot),
            Self::Tai => sys::nanos(SystemClock::Tai),
            Self::Tsc => sys::counter(),
        }
    }

    /// A stamp no later than this clock gave when [`ticks`] gave `then`, and as near as can be told.
    pub fn stamp_at(self, then: u64) -> u64 {
        match self {
            Self::Local | Self::Global | Self::Uptime => then,
            Self::Tsc if uses_counter() => then,
            Self::Counter | Self::Tsc => 0,
            _ => self.now().saturating_sub(nanos_in(ticks().saturating_sub(then))),
        }
    }

    /// Whether [`Self::shown`] gives nanoseconds, and not a bare count.
    pub fn is_time(self) -> bool {
        !matches!(self, Self::Counter | Self::Tsc)
    }

    /// A raw stamp as readers show it.
    pub fn shown(self, stamp: u64) -> u64 {
        let uptime = || nanos_in(stamp.saturating_sub(START_TICKS.load(Relaxed)));
        match self {
            Self::Local | Self::Global => uptime().saturating_add(START_NANOS.load(Relaxed)),
            Self::Uptime => uptime(),
            _ => stamp,
        }
    }
}

#[cfg(all(target_os = "linux", target_arch = "aarch64"))]
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_clock_is_the_processors_counter() {
        crate::init();
        assert!(uses_counter());
        let (before, stamp) = (sys::counter(), Clock::default().now());
        assert!((before..=sys::counter()).contains(&stamp));
    }
}
