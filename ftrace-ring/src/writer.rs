//! The write loop: find this CPU's ring, read the clock and append, and retry if the ring changed.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::append::{Attempt, Method, Outcome};
use crate::buffer::{OFF, SET};
use crate::lane::Lane;
use crate::page::{LONG, MAX_RECORD, header, join};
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
        if self.can_append() {
            if let Some(time) = self.time_to_append(&clock)
                && self.try_append(time, fill(time))
            {
                return Ok(time);
            }
        } else if Area::get().is_none()
            && let Some(time) = self.try_portable(&clock, |time| Some(fill(time)))
        {
            return Ok(time);
        }
        self.write_on(cpu_and_method, clock, fill)
    }

    /// Writes `words`, and returns the record's time. More than [`MAX_RECORD`] bytes are dropped.
    #[inline]
    pub fn write(self, clock: impl Fn() -> u64, words: &[u32]) -> Result<u64, Refused> {
        if let Some((&head, tail)) = words.split_first_chunk().filter(|_| self.can_append())
            && let Some(time) = self.time_to_append(&clock)
            && self.try_append_with(time, head, tail)
        {
            return Ok(time);
        }
        self.write_on(cpu_and_method, clock, |_| words)
    }

    /// Reads `clock`. `None` if the buffer changed meanwhile, as it does when it gets another clock.
    #[inline(always)]
    fn time_to_append(self, clock: impl Fn() -> u64) -> Option<u64> {
        let before = self.buffer.live.load(Acquire);
        let time = clock();
        (self.buffer.live.load(Acquire) == before).then_some(time)
    }

    /// Makes one attempt to write a record of up to 11 words by restartable sequence, with no
    /// function call in it. It fails if the page is full, or if `time` is before the ring's last
    /// record or far after it. Nothing is then written or counted, and the caller should use
    /// [`write_fixed`](Self::write_fixed).
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_append<const N: usize>(self, time: u64, words: [u32; N]) -> bool {
        let word = |index: usize| words.get(index).copied().unwrap_or(0);
        let pair = |index: usize| match index {
            0 => join(header(time, N as u32), word(0)),
            _ => join(word(2 * index - 1), word(2 * index)),
        };
        let Some(area) = self.area() else { return false };
        area.append::<N>(self.buffer, time, pair)
    }

    /// As [`try_append`](Self::try_append), for `head` and then `tail`: 29 words at most.
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_append_with(self, time: u64, [a, b, c]: [u32; 3], tail: &[u32]) -> bool {
        match self.area() {
            Some(area) if tail.len() < LONG as usize - 3 => {
                let head = [join(header(time, 3 + tail.len() as u32), a), join(b, c)];
                area.append_with(self.buffer, time, head, tail)
            }
            _ => false,
        }
    }

    /// False if [`try_append`](Self::try_append) is sure to fail.
    #[doc(hidden)]
    #[inline(always)]
    pub fn can_append(self) -> bool {
        self.area().is_some()
    }

    /// `None` unless this writer may take the buffer's shortcuts.
    #[inline(always)]
    fn area(self) -> Option<Area> {
        self.buffer.shortcuts.area().filter(|_| self.overrides == 0)
    }

    /// Makes one attempt by the portable writer, as [`try_append`](Self::try_append) does, and
    /// returns the record's time. `fill` can give it up.
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_portable<const N: usize>(
        self,
        clock: impl Fn() -> u64,
        fill: impl Fn(u64) -> Option<[u32; N]>,
    ) -> Option<u64> {
        let (lane, attempt) = self.begin(os::current_cpu(), Method::Portable)?;
        let time = clock();
        let written = lane.holds(attempt.ring)
            && attempt.append_plain(time, &fill(time)?) == Outcome::Written;
        written.then_some(time)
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
