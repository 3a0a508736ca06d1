//! What a notice says, and its words.

use std::ops::Range;

use crate::hook::call::Progress;
use crate::record::{CallId, End, SiteId, Totals};
use crate::value::words::{join, split};

/// A poll's notice has only the low halves of its times, if the call has taken fewer ticks than this.
pub(super) const SHORT_TICKS: u64 = 1 << 31;

/// A notice's first word holds, from the lowest bit: its kind, the high bits of a call's id, and as
/// many bits of the thread's id as a record holds.
const KIND_BITS: u32 = 4;
const TID_SHIFT: u32 = KIND_BITS + crate::record::VALUE_BITS - 32;
/// The kinds below these are polls: twice the [`End`], plus one for a first poll.
const VALUE: u32 = 13;
pub(super) const LINK: u32 = 14;
pub(super) const KEEP: u32 = 15;
/// A site's id is above so many bits, which hold a poll's depth.
const SITE_SHIFT: u32 = 12;

#[inline(always)]
pub(super) fn head(tid: u32, call: CallId, kind: u32) -> u32 {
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
    pub(in crate::hook) fn new(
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
        words.try_into().ok().map(Self).filter(|it| it.0[0] % (1 << KIND_BITS) < VALUE)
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
            (VALUE, &[site, start, ref value @ ..]) => {
                Self::Value(SiteId(site), time_before(time, start), value)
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

impl PollEnded {
    /// Its notice, of which a [`ShortPoll`] is the start.
    #[inline(always)]
    pub(super) fn encode(&self, tid: u32) -> [u32; 7] {
        let head = head(tid, self.call, 2 * self.end as u32 + u32::from(self.is_first));
        let place = self.site.0 << SITE_SHIFT | u32::from(self.depth);
        let ([start, start_high], [wall, wall_high]) = (split(self.start), split(self.wall));
        [head, place, self.call as u32, start, wall, start_high, wall_high]
    }

    #[inline(always)]
    pub(super) fn is_short(&self) -> bool {
        self.wall | self.until.wrapping_sub(self.start) < SHORT_TICKS
    }
}

#[inline(always)]
pub(super) fn value_opening(tid: u32, site: SiteId, start: u64) -> [u32; 3] {
    [head(tid, 0, VALUE), site.0, start as u32]
}

#[cfg(test)]
impl Notice<'_> {
    /// The words that its hook would write.
    pub fn words(&self, tid: u32) -> Vec<u32> {
        match *self {
            Self::PollEnded(it) => it.encode(tid)[..if it.is_short() { 5 } else { 7 }].to_vec(),
            Self::Value(site, start, value) => [&value_opening(tid, site, start), value].concat(),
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
