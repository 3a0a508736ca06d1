//! The write loop: find this CPU's ring, read the clock and append, and retry if the ring changed.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::append::{Attempt, Method, Outcome};
use crate::buffer::{OFF, SET};
use crate::lane::Lane;
use crate::page::{MAX_RECORD, header};
use crate::rseq::Area;
use crate::{Buffer, Refused, cpus, current_cpu, os};

/// After this many aborted restartable sequences, a write uses the portable writer. A debugger that
/// single-steps would otherwise abort it forever.
pub(crate) const MAX_ABORTS: u32 = 8;

/// Writes records to a [`Buffer`], with no lock, allocation or system call.
///
/// The clock gives ticks of any unit, and should not run backwards. The clock and `fill` are called
/// again if the write has to start over.
#[derive(Clone, Copy, Debug)]
pub struct Writer<'a> {
    buffer: &'a Buffer,
    /// Changes to how this writer sees the buffer's live word: the low byte has bits to clear, the
    /// high byte bits to set. They share a field so that a writer is passed in two registers.
    overrides: u16,
}

impl<'a> Writer<'a> {
    #[inline(always)]
    pub(crate) fn new(buffer: &'a Buffer, ignored: u64, instead: u64) -> Self {
        Self { buffer, overrides: u16::from_le_bytes([ignored as u8, instead as u8]) }
    }

    /// Writes the words that `fill` makes from the record's time, and returns that time.
    #[inline(always)]
    pub fn write_fixed<const N: usize>(
        self,
        clock: impl Fn() -> u64,
        fill: impl Fn(u64) -> [u32; N],
    ) -> Result<u64, Refused> {
        let plain = match Area::get() {
            Some(_) => self.try_write_fixed(&clock, &fill),
            None => self.try_portable(&clock, &fill),
        };
        match plain {
            Some(time) => Ok(time),
            None => self.write_on(cpu_and_method, clock, fill),
        }
    }

    /// As [`try_write_fixed`](Self::try_write_fixed), by the portable writer.
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_portable<const N: usize>(
        self,
        clock: impl Fn() -> u64,
        fill: impl Fn(u64) -> [u32; N],
    ) -> Option<u64> {
        let (lane, attempt) = self.begin(os::current_cpu(), Method::Portable)?;
        let time = clock();
        let written =
            lane.holds(attempt.ring) && attempt.append_plain(time, &fill(time)) == Outcome::Written;
        written.then_some(time)
    }

    /// Makes one attempt by restartable sequence, with no function call in it. It never writes a
    /// time mark, so it fails for a time far from the last one. After `None`, nothing is written or
    /// counted, and the caller should use [`write_fixed`](Self::write_fixed).
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_write_fixed<const N: usize>(
        self,
        clock: impl Fn() -> u64,
        fill: impl Fn(u64) -> [u32; N],
    ) -> Option<u64> {
        if N > 3 {
            return None;
        }
        let area = Area::get()?;
        let cpu = area.cpu();
        let (lane, attempt) = self.begin(cpu as usize, Method::Rseq { area, cpu })?;
        let time = clock();
        if !lane.holds(attempt.ring) || !attempt.ring.needs_no_mark(time) {
            return None;
        }
        let payload = fill(time);
        let word = |index: usize| payload.get(index).copied().unwrap_or(0);
        let words = [header(time, N as u32), word(0), word(1), word(2)];
        area.commit_small::<N>(cpu, &attempt, words).then_some(time)
    }

    /// Writes `words`, and returns the record's time. More than [`MAX_RECORD`] bytes are dropped.
    #[inline]
    pub fn write(self, clock: impl Fn() -> u64, words: &[u32]) -> Result<u64, Refused> {
        self.write_on(cpu_and_method, clock, |_| words)
    }

    #[inline(never)]
    pub(crate) fn write_on<P: AsRef<[u32]>>(
        self,
        cpu_and_method: impl Fn(u32) -> (usize, Method),
        clock: impl Fn() -> u64,
        fill: impl Fn(u64) -> P,
    ) -> Result<u64, Refused> {
        let mut aborts = 0;
        loop {
            let (cpu, method) = cpu_and_method(aborts);
            let (lane, attempt) = self.begin(cpu, method).ok_or(Refused::Off)?;
            let time = clock();
            if !lane.holds(attempt.ring) {
                continue;
            }
            let payload = fill(time);
            let outcome = match payload.as_ref() {
                words if size_of_val(words) <= MAX_RECORD => attempt.append(time, words),
                _ => Outcome::Blocked,
            };
            match outcome {
                Outcome::Written => return Ok(time),
                Outcome::Stale => {}
                Outcome::Aborted => aborts += 1,
                Outcome::Blocked => {
                    attempt.ring.count_drop(attempt.dropped);
                    return Err(Refused::Dropped);
                }
            }
        }
    }

    /// Loads the state for one attempt. `None` if the buffer is not recording on `cpu`.
    #[inline(always)]
    fn begin(self, cpu: usize, method: Method) -> Option<(&'a Lane, Attempt<'a>)> {
        let live = &self.buffer.live;
        let seen = live.load(Acquire);
        let [ignored, instead] = self.overrides.to_le_bytes().map(u64::from);
        let state = seen & !ignored | instead;
        if state & OFF != 0 {
            return None;
        }
        let row = self.buffer.table().get(cpu)?;
        if row.disabled.load(Relaxed) {
            return None;
        }
        let lane = match method {
            Method::Rseq { .. } => &row.rseq[(state & SET) as usize],
            Method::Portable => &row.portable[(state & SET) as usize],
        };
        let ring = lane.ring()?;
        let attempt =
            Attempt { live, seen, ring, cursor: ring.cursor(), method, dropped: &lane.dropped };
        Some((lane, attempt))
    }
}

/// This thread's CPU, and the method to use for a write that has been aborted `aborts` times.
#[inline(always)]
pub(crate) fn cpu_and_method(aborts: u32) -> (usize, Method) {
    if let Some(area) = Area::get().filter(|_| aborts < MAX_ABORTS) {
        let cpu = area.cpu();
        if (cpu as usize) < cpus() {
            return (cpu as usize, Method::Rseq { area, cpu });
        }
    }
    (current_cpu(), Method::Portable)
}

impl Buffer {
    /// Counts a record that the caller had to drop, unless the buffer is not recording. Lock-free.
    pub fn count_dropped(&self) {
        let (cpu, method) = cpu_and_method(0);
        if let Some((_, attempt)) = self.writer().begin(cpu, method) {
            attempt.ring.count_drop(attempt.dropped);
        }
    }
}
