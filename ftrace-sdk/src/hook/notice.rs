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
use crate::state::{clock, site};
use crate::value::Values;
use crate::value::words::{Words, join, split};

/// Words kept of the value that splits a root.
const MAX_VALUE: usize = 1 + crate::value::ARGUMENT_TEXT / 4;
/// A notice's first word holds the thread's id, above this many bits that give its kind.
const KIND_BITS: u32 = 2;
const POLL: u32 = 0;
const VALUE: u32 = 1;
const LINK: u32 = 2;
const KEEP: u32 = 3;

/// A call of a root or of linked work is over, or one poll of it is. Times are ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PollEnded {
    pub site: SiteId,
    /// Its depth in the instance's graph.
    pub depth: u16,
    pub start: u64,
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
        Self { site, depth, start, end, call, is_first, wall }
    }
}

/// What a notice says. All but `PollEnded` belong to the poll that the thread is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notice<'a> {
    PollEnded(PollEnded),
    /// A call of a root has begun at this time, with this encoded value for `by`.
    Value(u64, &'a [u32]),
    /// Work was spawned, and will run as this call.
    Link(CallId),
    /// A trigger asks for the request to be kept.
    Keep,
}

impl<'a> Notice<'a> {
    /// The notice in `words`, and the thread that wrote it.
    #[inline]
    pub fn decode(words: &'a [u32]) -> Option<(u32, Self)> {
        let (&first, rest) = words.split_first()?;
        let notice = match (first % (1 << KIND_BITS), rest) {
            (POLL, &[place, a, b, call_low, flags, ref wall @ ..]) => {
                let [call_high, end, is_first, _] = flags.to_le_bytes();
                let ends =
                    [End::Returned, End::Panicked, End::Cancelled, End::Pending, End::Failed];
                Self::PollEnded(PollEnded {
                    site: SiteId(place >> 12),
                    depth: place as u16 % (1 << 12),
                    start: join(a, b),
                    end: *ends.get(usize::from(end))?,
                    call: join(call_low, call_high.into()),
                    is_first: is_first != 0,
                    wall: if let &[low, high] = wall { join(low, high) } else { 0 },
                })
            }
            (VALUE, &[low, high, ref value @ ..]) => Self::Value(join(low, high), value),
            (LINK, &[low, high]) => Self::Link(join(low, high)),
            (KEEP, []) => Self::Keep,
            _ => return None,
        };
        Some((first >> KIND_BITS, notice))
    }
}

/// The notice's own time is read now, so it is no earlier than that of any record before it.
#[inline]
fn write(buffer: &'static Buffer, words: &[u32]) {
    if buffer.ring.is_on() {
        let _ = buffer.notices.writer().write(clock::ticks, words);
        wake_keeper(buffer);
    }
}

/// As [`write()`], but quicker.
#[inline(always)]
fn write_fixed<const N: usize>(buffer: &'static Buffer, words: [u32; N]) {
    if buffer.ring.is_on() {
        let _ = buffer.notices.writer().write_fixed(clock::ticks, |_| words);
        wake_keeper(buffer);
    }
}

/// Call this after the poll's exit is recorded.
#[inline(never)]
pub(super) fn poll_ended(buffer: &'static Buffer, tid: u32, poll: PollEnded) {
    let ([a, b], [call_low, call_high], [c, d]) =
        (split(poll.start), split(poll.call), split(poll.wall));
    let flags = u32::from_le_bytes([call_high as u8, poll.end as u8, poll.is_first.into(), 0]);
    let place = poll.site.0 << 12 | u32::from(poll.depth);
    let first = tid << KIND_BITS | POLL;
    match poll.end {
        End::Pending => write_fixed(buffer, [first, place, a, b, call_low, flags]),
        _ => write_fixed(buffer, [first, place, a, b, call_low, flags, c, d]),
    }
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
    if values.next().is_some() {
        let mut words = Words::<{ 3 + MAX_VALUE }>::new();
        words.push(tid << KIND_BITS | VALUE);
        words.extend(&split(start));
        words.extend(&from_value[..from_value.len() - values.words().len()]);
        write(buffer, words.as_slice());
    }
}

pub(super) fn linked(buffer: &'static Buffer, tid: u32, call: CallId) {
    let [low, high] = split(call);
    write_fixed(buffer, [tid << KIND_BITS | LINK, low, high]);
}

/// The action `keep`.
pub fn keep(buffer: &'static Buffer) {
    if let Some(thread) = crate::state::thread::existing() {
        write(buffer, &[thread.tid() << KIND_BITS | KEEP]);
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
