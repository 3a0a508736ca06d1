//! Turns a record's raw stamp into a time, and a time into UTC.

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

/// What a clock's stamps count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Ticks, which are shown as nanoseconds.
    Ticks,
    Nanos,
    /// Steps of the processor's counter, which are shown as they are.
    Cycles,
    /// Records: each stamp is one more than the last.
    Sequence,
}

/// The clock that stamped a trace's records, and the length of the *tick*, in which durations are
/// stored whatever the clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timebase {
    /// The clock's name in `trace_clock`.
    pub clock: Cow<'static, str>,
    pub unit: Unit,
    /// Nanoseconds a tick, times 2^32.
    pub scale: u64,
    /// For [`Unit::Ticks`]: a stamp, and the time that it is shown as.
    pub start_ticks: u64,
    pub start_nanos: u64,
}

impl Default for Timebase {
    fn default() -> Self {
        let (clock, unit) = (Cow::Borrowed("mono"), Unit::Nanos);
        Self { clock, unit, scale: 1 << 32, start_ticks: 0, start_nanos: 0 }
    }
}

impl Timebase {
    /// A duration in nanoseconds.
    #[inline]
    pub fn nanos_in(&self, ticks: u64) -> u64 {
        u64::try_from((u128::from(ticks) * u128::from(self.scale)) >> 32).unwrap_or(u64::MAX)
    }

    /// Whether [`Self::time`] gives nanoseconds, and not a bare count.
    #[inline]
    pub fn tells_time(&self) -> bool {
        matches!(self.unit, Unit::Ticks | Unit::Nanos)
    }

    /// A raw stamp as it is shown.
    #[inline]
    pub fn time(&self, stamp: u64) -> u64 {
        match self.unit {
            Unit::Ticks => self
                .nanos_in(stamp.saturating_sub(self.start_ticks))
                .saturating_add(self.start_nanos),
            _ => stamp,
        }
    }
}

/// The trace's clock and the wall clock, read at the same moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WallReading {
    /// As [`Timebase::time`] gives it.
    pub time: u64,
    /// Nanoseconds since 1970.
    pub utc: u64,
}

/// The UTC of `time`, counted from the nearest of `readings`, which are in order of time.
pub fn utc(readings: &[WallReading], time: u64) -> Option<Utc> {
    let after = readings.partition_point(|reading| reading.time <= time);
    let around = readings.iter().skip(after.saturating_sub(1)).take(2);
    let nearest = around.min_by_key(|reading| reading.time.abs_diff(time))?;
    let nanos = i128::from(nearest.utc) + i128::from(time) - i128::from(nearest.time);
    u64::try_from(nanos).ok().map(Utc)
}

/// Nanoseconds since 1970. It prints as `2026-03-01T03:12:09.120417Z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Utc(pub u64);

impl fmt::Display for Utc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_micros(UNIX_EPOCH + Duration::from_nanos(self.0)).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utc_counts_from_the_nearest_reading() {
        let readings = [(100, 5000), (900, 7000)].map(|(time, utc)| WallReading { time, utc });
        let found = [0, 400, 600, 2000].map(|time| utc(&readings, time).unwrap().0);
        assert_eq!(found, [4900, 5300, 6700, 8100]);
        assert_eq!(utc(&[], 1), None);
        assert_eq!(Utc(1_772_334_729_120_417_999).to_string(), "2026-03-01T03:12:09.120417Z");
    }
}
