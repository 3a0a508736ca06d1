//! Follows async calls from poll to poll, and decides which unfinished ones are really open.
//!
//! A call whose last recorded poll ended pending may be waiting still, or its later polls may have
//! been overwritten. To show the second as the first would report a hang that never was.

use std::collections::hash_map;

use super::{Ending, Slice};
use crate::error::{Allocated, push};
use crate::hash::IdMap;
use crate::record::{CallId, End};
use crate::trace::{OpenCalls, SuspendedCall};

/// The async calls that have not ended, each with a sink's own state `S`.
pub struct AsyncCalls<S> {
    calls: IdMap<CallId, AsyncCall<S>>,
    /// The calls that the program listed as suspended, less those that the records see end.
    listed: IdMap<CallId, SuspendedCall>,
}

pub struct AsyncCall<S> {
    pub state: S,
    /// The end of its latest poll.
    pub last_seen: u64,
    /// How many suspended calls it awaits.
    pub awaits: u32,
    /// The start of its latest poll.
    last_polled: u64,
    awaited_by: Option<CallId>,
    /// `None` until that is decided.
    is_open: Option<bool>,
}

/// An async call that the records do not see end.
pub struct Unfinished<S> {
    pub id: CallId,
    /// The sink's state, and the end of the latest poll. `None` if the call has no records.
    pub recorded: Option<(S, u64)>,
    /// What the program knew of it.
    pub listed: Option<SuspendedCall>,
    pub is_open: bool,
}

impl<S> AsyncCalls<S> {
    pub fn new(open_calls: Option<&OpenCalls>) -> Allocated<Self> {
        let suspended = open_calls.map_or(&[][..], |open| &open.suspended);
        let mut listed = IdMap::default();
        listed.try_reserve(suspended.len())?;
        listed.extend(suspended.iter().map(|listed| (listed.call, *listed)));
        Ok(Self { calls: IdMap::default(), listed })
    }

    #[inline]
    pub fn get(&mut self, id: CallId) -> Option<&mut AsyncCall<S>> {
        self.calls.get_mut(&id)
    }

    /// Notes that a poll of the call begins, or that it is spawned. `new` makes its state if this
    /// is the first that is seen of it.
    #[inline]
    pub fn begin_poll(
        &mut self,
        id: CallId,
        time: u64,
        new: impl FnOnce() -> Allocated<S>,
    ) -> Allocated<&mut S> {
        self.calls.try_reserve(1)?;
        let call = match self.calls.entry(id) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(place) => place.insert(AsyncCall {
                state: new()?,
                last_seen: time,
                awaits: 0,
                last_polled: time,
                awaited_by: None,
                is_open: None,
            }),
        };
        (call.last_polled, call.last_seen) = (time, time);
        Ok(&mut call.state)
    }

    /// Notes that a poll is over. If the call ended with it, gives the call's state.
    #[inline]
    pub fn end_poll<T: Copy>(&mut self, id: CallId, slice: &Slice<'_, T>) -> Option<S> {
        if slice.exit.is_some_and(|(exit, _)| exit.end != End::Pending) {
            if !self.listed.is_empty() {
                self.listed.remove(&id);
            }
            let ended = self.calls.remove(&id)?;
            self.count_awaited(ended.awaited_by, -1);
            return Some(ended.state);
        }
        let call = self.calls.get_mut(&id)?;
        call.last_seen = call.last_seen.max(slice.end);
        if slice.is_open {
            call.is_open = Some(true);
        }
        let earlier = std::mem::replace(&mut call.awaited_by, slice.awaited_by);
        if earlier != slice.awaited_by {
            self.count_awaited(earlier, -1);
            self.count_awaited(slice.awaited_by, 1);
        }
        None
    }

    #[inline]
    fn count_awaited(&mut self, by: Option<CallId>, change: i32) {
        if let Some(call) = by.and_then(|id| self.calls.get_mut(&id)) {
            call.awaits = call.awaits.saturating_add_signed(change);
        }
    }

    /// The calls that are left after the last slice, by id.
    pub fn unfinished(mut self, ending: &Ending<'_>) -> Allocated<Vec<Unfinished<S>>> {
        let mut ids = Vec::new();
        ids.try_reserve_exact(self.calls.len() + self.listed.len())?;
        ids.extend(self.calls.keys().chain(self.listed.keys()));
        ids.sort_unstable();
        ids.dedup();
        for id in self.listed.keys() {
            self.calls.entry(*id).and_modify(|call| call.is_open = Some(true));
        }
        let mut chain = Vec::new();
        ids.iter().try_for_each(|&id| self.decide(id, ending, &mut chain))?;

        let mut unfinished = Vec::new();
        unfinished.try_reserve_exact(ids.len())?;
        unfinished.extend(ids.into_iter().map(|id| {
            let (call, listed) = (self.calls.remove(&id), self.listed.get(&id).copied());
            let is_open = call.as_ref().is_none_or(|call| call.is_open == Some(true));
            let recorded = call.map(|call| (call.state, call.last_seen));
            Unfinished { id, recorded, listed, is_open }
        }));
        Ok(unfinished)
    }

    /// Decides whether the call `id` is open, and on the way those that await it.
    fn decide(
        &mut self,
        id: CallId,
        ending: &Ending<'_>,
        chain: &mut Vec<CallId>,
    ) -> Allocated<()> {
        // The program lists every outermost call that it has room for. One that is not listed is
        // open only if it was polled after the list was made.
        let complete_list = ending.open_calls.filter(|open| open.unlisted == 0);
        let recent = complete_list.map_or(ending.complete_from, |open| open.copied);

        // Whether the call that awaits the next one is open, and when it was last polled.
        let (mut next, mut outer) = (Some(id), None);
        while let Some((id, call)) = next.and_then(|id| Some((id, self.calls.get_mut(&id)?))) {
            if let Some(is_open) = call.is_open {
                outer = Some((is_open, call.last_polled));
                break;
            }
            // Set now, so that calls which await each other in a damaged trace end the walk.
            call.is_open = Some(false);
            push(chain, id)?;
            next = call.awaited_by;
        }
        while let Some(call) = chain.pop().and_then(|id| self.calls.get_mut(&id)) {
            let is_open = match outer {
                None => call.last_seen >= recent,
                Some((is_open, last_polled)) => {
                    is_open && call.last_seen >= last_polled.min(ending.complete_from)
                }
            };
            call.is_open = Some(is_open);
            outer = Some((is_open, call.last_polled));
        }
        Ok(())
    }
}
