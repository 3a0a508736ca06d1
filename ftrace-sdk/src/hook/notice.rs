//! Notices: what hooks tell the background worker about requests, through a ring of their own.
//!
//! A notice says on which thread and at what time a request's records were written. The worker can
//! then copy them out of the instance's buffer if the request turns out to be worth keeping.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::call::Progress;
use super::plan;
use crate::record::{CallId, End, SiteId, Totals};
use crate::state::buffer::Buffer;
use crate::state::clock::{self, Clock};
use crate::state::site;
use crate::value::Values;
use crate::value::words::{Words, join, split};

/// Words kept of the value that splits a root.
const MAX_VALUE: usize = 1 + crate::value::ARGUMENT_TEXT / 4;
/// A value of up to so many words is padded to that, since a write of a fixed size is quicker.
const SHORT_VALUE: usize = 8;
/// A poll's notice has only the low halves of its times, if the call has taken fewer ticks than this.
const SHORT_TICKS: u64 = 1 << 31;

/// A notice's first word holds, from the lowest bit: its kind, the high bits of a call's id, and as
/// many bits of the thread's id as a record holds.
const KIND_BITS: u32 = 4;
const TID_SHIFT: u32 = KIND_BITS + crate::record::VALUE_BITS - 32;
/// The kinds below these are polls: twice the [`End`], plus one for a first poll.
const VALUE: u32 = 13;
const LINK: u32 = 14;
const KEEP: u32 = 15;
/// A site's id is above so many bits, which hold a poll's depth or a value's length.
const SITE_SHIFT: u32 = 12;

#[inline(always)]
fn head(tid: u32, call: CallId, kind: u32) -> u32 {
    tid << TID_SHIFT | ((call >> 32) as u32) << KIND_BITS | kind
}

#[inline(always)]
fn call_of(head: u32, low: u32) -> CallId {
    join(low, (head % (1 << TID_SHIFT)) >> KIND_BITS)
}

/// The last time up to `time` whose low half is `low`.
#[inline(always)]
fn time_before(time: u64, low: u32) -> u64 {
    time.wrapping_sub((time as u32).wrapping_sub(low).into())
}

/// A thread's id as notices and records give it.
pub fn short_tid(tid: u32) -> u32 {
    tid << TID_SHIFT >> TID_SHIFT
}

/// A call of a root or of linked work is over, or one poll of it is. Times are ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PollEnded {
    pub site: SiteId,
    /// Its depth in the instance's graph.
    pub depth: u16,
    pub start: u64,
    /// None of the poll's records has a later time on the default clock.
    pub until: u64,
    pub end: End,
    /// Zero for a plain call.
    pub call: CallId,
    /// Whether the call began with this poll.
    pub is_first: bool,
    /// If the call has ended, its wall time.
    pub wall: u64,
}

impl PollEnded {
    /// `totals` are those of the exit's record.
    #[inline(always)]
    pub(super) fn new(
        (site, depth): (SiteId, u16),
        Range { start, end: now }: Range<u64>,
        end: End,
        totals: Option<Totals>,
        call: Option<&Progress>,
    ) -> Self {
        let wall = totals.map_or(now.saturating_sub(start), |totals| totals.wall);
        let (call, is_first) = call.map_or((0, true), |call| (call.id(), call.is_in_first_poll()));
        Self { site, depth, start, until: now, end, call, is_first, wall }
    }
}

/// The words of the usual notice of a poll, one of a call that has not taken long.
#[derive(Clone, Copy)]
pub struct ShortPoll([u32; 5]);

impl ShortPoll {
    /// `None` for any other notice.
    #[inline(always)]
    pub fn of(words: &[u32]) -> Option<Self> {
        words.try_into().ok().map(Self)
    }

    #[inline(always)]
    pub fn tid(&self) -> u32 {
        self.0[0] >> TID_SHIFT
    }

    #[inline(always)]
    pub fn is_first(&self) -> bool {
        self.0[0] % 2 == 1
    }

    #[inline(always)]
    pub fn ends_as(&self, end: End) -> bool {
        self.0[0] % (1 << KIND_BITS) / 2 == end as u32
    }

    /// Whether this is the first poll of the call that `later` is a poll of.
    #[inline(always)]
    pub fn precedes(&self, later: &Self) -> bool {
        self.is_first() && call_of(self.0[0] ^ later.0[0], self.0[2] ^ later.0[2]) == 0
    }

    /// `time` is the notice's.
    #[inline(always)]
    pub fn decode(&self, time: u64) -> PollEnded {
        let [head, place, call, start, wall] = self.0;
        let ends = [End::Returned, End::Pending, End::Panicked, End::Cancelled];
        PollEnded {
            site: SiteId(place >> SITE_SHIFT),
            depth: (place % (1 << SITE_SHIFT)) as u16,
            start: time_before(time, start),
            until: time,
            end: ends.into_iter().find(|&end| self.ends_as(end)).unwrap_or(End::Failed),
            call: call_of(head, call),
            is_first: self.is_first(),
            wall: wall.into(),
        }
    }
}

/// What a notice says. All but `PollEnded` belong to the poll that the thread is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notice<'a> {
    PollEnded(PollEnded),
    /// A call of this root has begun at this time, with this encoded value for `by`.
    Value(SiteId, u64, &'a [u32]),
    /// Work was spawned, and will run as this call.
    Link(CallId),
    /// A trigger asks for the request to be kept.
    Keep,
}

impl<'a> Notice<'a> {
    /// The notice in `words`, whose time is `time`, and the thread that wrote it.
    #[inline]
    pub fn decode(time: u64, words: &'a [u32]) -> Option<(u32, Self)> {
        let (&head, rest) = words.split_first()?;
        let notice = match (head % (1 << KIND_BITS), rest) {
            (VALUE, &[place, start, ref padded @ ..]) => {
                let value = padded.get(..place as usize % (1 << SITE_SHIFT))?;
                Self::Value(SiteId(place >> SITE_SHIFT), time_before(time, start), value)
            }
            (LINK, &[call]) => Self::Link(call_of(head, call)),
            (KEEP, []) => Self::Keep,
            (_, &[_, _, start, wall, start_high, wall_high]) => Self::PollEnded(PollEnded {
                start: join(start, start_high),
                wall: join(wall, wall_high),
                ..ShortPoll(*words.first_chunk()?).decode(time)
            }),
            _ => Self::PollEnded(ShortPoll::of(words)?.decode(time)),
        };
        Some((head >> TID_SHIFT, notice))
    }
}

#[inline(never)]
fn write(buffer: &'static Buffer, time: u64, words: &[u32]) {
    if buffer.ring.is_on() {
        let _ = buffer.notices.writer().write(|| time, words);
        wake_keeper(buffer);
    }
}

/// As [`write()`], but quicker.
#[inline(always)]
fn write_fixed<const N: usize>(buffer: &'static Buffer, time: u64, words: [u32; N]) {
    #[cold]
    #[inline(never)]
    fn slowly<const N: usize>(buffer: &'static Buffer, time: u64, words: [u32; N]) {
        let _ = buffer.notices.writer().write_fixed(|| time, |_| words);
    }
    if buffer.ring.is_on() {
        if !buffer.notices.writer().try_append(time, words) {
            slowly(buffer, time, words);
        }
        wake_keeper(buffer);
    }
}

impl PollEnded {
    /// Its notice, of which a [`ShortPoll`] is the start.
    #[inline(always)]
    fn encode(&self, tid: u32) -> [u32; 7] {
        let head = head(tid, self.call, 2 * self.end as u32 + u32::from(self.is_first));
        let place = self.site.0 << SITE_SHIFT | u32::from(self.depth);
        let ([start, start_high], [wall, wall_high]) = (split(self.start), split(self.wall));
        [head, place, self.call as u32, start, wall, start_high, wall_high]
    }

    #[inline(always)]
    fn is_short(&self) -> bool {
        self.wall | self.until.wrapping_sub(self.start) < SHORT_TICKS
    }
}

/// Call this after the poll's exit is recorded. It reads no clock in the usual case.
#[inline(always)]
pub(super) fn poll_ended(buffer: &'static Buffer, tid: u32, poll: PollEnded) {
    /// Takes the words in registers.
    #[inline(never)]
    fn short(buffer: &'static Buffer, time: u64, first: u64, second: u64, wall: u32) {
        let ([head, place], [call, start]) = (split(first), split(second));
        write_fixed(buffer, time, [head, place, call, start, wall]);
    }
    let words @ [head, place, call, start, wall, ..] = poll.encode(tid);
    if poll.is_short() && buffer.clock() == Clock::Local {
        short(buffer, poll.until, join(head, place), join(call, start), wall);
    } else {
        unusual_poll_ended(buffer, words);
    }
}

/// For a long call, and for a clock that was read again to stamp the exit's record.
#[cold]
#[inline(never)]
fn unusual_poll_ended(buffer: &'static Buffer, words: [u32; 7]) {
    let ([.., start, wall, start_high, wall_high], now) = (words, clock::ticks());
    let longest = join(wall, wall_high) | now.wrapping_sub(join(start, start_high));
    write(buffer, now, if longest < SHORT_TICKS { &words[..5] } else { &words });
}

#[inline(always)]
fn value_opening(tid: u32, site: SiteId, start: u64, value: &[u32]) -> [u32; 3] {
    [head(tid, 0, VALUE), site.0 << SITE_SHIFT | value.len() as u32, start as u32]
}

/// A call of a root has begun at `start`. `args` are its encoded arguments.
#[inline(never)]
pub(super) fn root_began(
    buffer: &'static Buffer,
    tid: u32,
    site: SiteId,
    start: u64,
    args: &[u32],
) {
    let Some(index) = site::get(site).and_then(|listed| listed.site.info.by) else { return };
    let mut values = Values::new(args);
    values.by_ref().take(index.into()).for_each(drop);
    let from_value = values.words();
    if values.next().is_none() {
        return;
    }
    let value = &from_value[..(from_value.len() - values.words().len()).min(MAX_VALUE)];
    let opening = value_opening(tid, site, start, value);
    if value.len() <= SHORT_VALUE {
        let word = |at: usize| *opening.get(at).or_else(|| value.get(at - 3)).unwrap_or(&0);
        write_fixed::<{ 3 + SHORT_VALUE }>(buffer, start, std::array::from_fn(word));
    } else {
        let mut words = Words::<{ 3 + MAX_VALUE }>::new();
        words.extend(&opening);
        words.extend(value);
        write(buffer, start, words.as_slice());
    }
}

pub(super) fn linked(buffer: &'static Buffer, tid: u32, call: CallId) {
    write_fixed(buffer, clock::ticks(), [head(tid, call, LINK), call as u32]);
}

/// The action `keep`.
pub fn keep(buffer: &'static Buffer) {
    if let Some(thread) = crate::state::thread::existing() {
        write(buffer, clock::ticks(), &[head(thread.tid(), 0, KEEP)]);
    }
}

/// Wakes the worker if it has gone to sleep because nothing was being recorded.
#[inline(always)]
pub(super) fn wake_keeper(buffer: &'static Buffer) {
    #[cold]
    #[inline(never)]
    fn wake(buffer: &'static Buffer) {
        if buffer.keeper_sleeps.swap(false, Relaxed)
            && let Some(plan) = plan::current()
        {
            plan.instances[buffer.slot()].keeper.iter().for_each(|keeper| keeper.wake());
        }
    }
    if buffer.keeper_sleeps.load(Relaxed) {
        wake(buffer);
    }
    super::governor::wake();
}

#[cfg(test)]
impl Notice<'_> {
    /// The words that its hook would write.
    pub fn words(&self, tid: u32) -> Vec<u32> {
        match *self {
            Self::PollEnded(it) => it.encode(tid)[..if it.is_short() { 5 } else { 7 }].to_vec(),
            Self::Value(site, start, value) => {
                [&value_opening(tid, site, start, value)[..], value, &[0; SHORT_VALUE]].concat()
            }
            Self::Link(call) => vec![head(tid, call, LINK), call as u32],
            Self::Keep => vec![head(tid, 0, KEEP)],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poll_reads_as_it_was_written_however_long_it_took() {
        let ends = [End::Returned, End::Panicked, End::Cancelled, End::Pending, End::Failed];
        let lengths = [0, 1, SHORT_TICKS - 1, SHORT_TICKS, 1 << 32, 1 << 55];
        let (tid, call) = ((1 << 22) - 1, (1 << crate::record::VALUE_BITS) - 1);
        for (end, is_first) in ends.into_iter().flat_map(|end| [(end, false), (end, true)]) {
            for (busy, wall) in lengths.into_iter().flat_map(|it| lengths.map(|wall| (it, wall))) {
                let (site, depth, start) = (SiteId::SPAWNED, 4095, (7 << 32) - 1);
                let until = start + busy;
                let poll = PollEnded { site, depth, start, until, end, call, is_first, wall };
                let words = Notice::PollEnded(poll).words(tid);
                assert_eq!(Notice::decode(until, &words), Some((tid, Notice::PollEnded(poll))));
            }
        }
    }
}
