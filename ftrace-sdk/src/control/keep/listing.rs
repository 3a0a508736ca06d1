//! What a reader of `kept/` gets: the stored trees, and those of slow requests that are still open.

use std::sync::Arc;

use ftrace_format::kept::{Kept, Reason};
use ftrace_format::trace::RunningCall;

use super::IdMap;
use super::open::{Request, Rescue};
use super::rescue::{Copied, Excerpt, Stretch};
use super::round::Keeping;
use super::tracker::RunningPoll;
use crate::record::{End, SiteId};
use crate::state::{clock, open_calls};

/// An open request is listed once it has lasted so many nanoseconds, if that is slow for its label.
const LISTED_FROM: u64 = 100_000_000;
/// The most open requests of one label that are listed, and the most running polls that are read.
const MAX_PER_LABEL: usize = 8;
const MAX_RUNNING: usize = 256;

/// Where an open request's id is remembered.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holder {
    Request(usize),
    RunningPoll((u32, u16, u64)),
}

impl Keeping {
    /// All that is kept. `running` are the polls that were running when the last round began.
    pub fn list(&mut self, running: &[RunningCall]) -> Kept {
        let trees = self.tracker.store.trees().cloned().collect();
        let mut kept = Kept {
            taken: self.tracker.now.utc,
            trees,
            losses: self.tracker.losses,
            ..Kept::default()
        };
        let mut open = self.open_requests(running);
        kept.roots = self.tracker.stats.roots.clone();

        open.sort_by_key(|(_, request)| (matches!(request.rescue, Rescue::Refused), request.start));
        let mut listed = IdMap::default();
        open.retain(|(_, request)| {
            let Some(label) = request.label.id else { return false };
            kept.roots[usize::from(label.0)].open += u64::from(request.ending.is_none());
            let count: &mut usize = listed.entry(label).or_default();
            *count += 1;
            *count <= MAX_PER_LABEL && !matches!(request.rescue, Rescue::Refused)
        });
        let excerpt = Excerpt::of(&self.buffer.ring, open.iter().flat_map(|(_, it)| &it.stretches));
        let (head, tail) = self.budget.head_and_tail();
        for (holder, mut request) in open {
            let mut copied = request.rescue.copied().map(std::mem::take).unwrap_or_default();
            excerpt.copy_to(&mut copied, &request.stretches, head, tail);
            let has_failed = request.ending.is_some_and(|(end, _)| end != End::Returned);
            let name = (self.id_of(holder), if has_failed { Reason::Failed } else { Reason::Slow });
            kept.trees.extend(
                self.tracker.tree(&request, copied, name, self.tracker.now.ticks).map(Arc::new),
            );
        }
        kept
    }

    /// An open request keeps its id from one reading to the next, and when it ends.
    fn id_of(&mut self, holder: Holder) -> u64 {
        let tracker = &mut self.tracker;
        let id = match holder {
            Holder::Request(index) => &mut tracker.open[index].id,
            Holder::RunningPoll(key) => {
                let unrescued = RunningPoll { next: key.2, rescue: Rescue::NotNeeded, id: None };
                &mut tracker.running.entry(key).or_insert(unrescued).id
            }
        };
        *id.get_or_insert_with(|| tracker.store.new_id())
    }

    /// Copies of the requests that are open and slow, or that have failed and await linked tasks.
    fn open_requests(&mut self, running: &[RunningCall]) -> Vec<(Holder, Request)> {
        let now = self.tracker.now.ticks;
        let is_old = |start: u64| clock::nanos_in(now.saturating_sub(start)) >= LISTED_FROM;
        // A poll that is found running twice was not a frame caught halfway through its reuse.
        let still_running = self.running_polls(now);
        let running = running.iter().filter(|poll| is_old(poll.start)).take(MAX_RUNNING);
        let polls: Vec<_> = running.filter(|poll| still_running.contains(poll)).collect();
        let polls = self.copy_running(&polls);

        let tracker = &mut self.tracker;
        let mut open = Vec::new();
        for (index, request) in tracker.open.iter_mut().filter(|(_, it)| it.label.id.is_some()) {
            let is_known_open = open_calls::is_listed(request.call)
                || !open_calls::are_all_listed() && request.start > tracker.last_loss;
            let is_wanted = match request.ending {
                None => is_known_open && is_old(request.start),
                Some((end, _)) => {
                    end != End::Returned || request.is_asked_for || is_old(request.start)
                }
            };
            if is_wanted {
                open.push((Holder::Request(index), request.clone()));
            }
        }
        for (poll, copied) in polls {
            let index = copied.call.and_then(|call| tracker.open.find(call));
            match open.iter_mut().find(|(holder, _)| Some(*holder) == index.map(Holder::Request)) {
                Some((_, request)) => request.rescue.join(Rescue::Copied(copied.into())),
                None if poll.site == SiteId::SPAWNED => {}
                None => {
                    let value =
                        tracker.said.get(&poll.tid).map_or(&[][..], |said| said.value(poll.start));
                    let mut request =
                        Request::new(tracker.stats.label(poll.site, value), poll.site, poll.start);
                    request.rescue = Rescue::Copied(copied.into());
                    open.push((Holder::RunningPoll((poll.tid, poll.depth, poll.start)), request));
                }
            }
        }
        open.retain(|(_, request)| {
            let length = clock::nanos_in(now.saturating_sub(request.start));
            let is_slow =
                request.label.id.is_some_and(|label| tracker.store.is_slow(label, length));
            is_slow
                || request.is_asked_for
                || request.ending.is_some_and(|it| it.0 != End::Returned)
        });
        open
    }

    /// The records so far of each of `polls`.
    fn copy_running(&self, polls: &[&RunningCall]) -> Vec<(RunningCall, Copied)> {
        let rescued =
            |poll: &RunningCall| self.tracker.running.get(&(poll.tid, poll.depth, poll.start));
        let stretch = |&poll: &&RunningCall| {
            let RunningCall { site, tid, depth, start } = *poll;
            let (from, to) = (rescued(poll).map_or(start, |it| it.next), self.tracker.now.ticks);
            Stretch { tid, from, to, site, depth, has_entry: from == start, has_exit: false }
        };
        let stretches: Vec<Stretch> = polls.iter().map(stretch).collect();
        let (excerpt, (head, tail)) =
            (Excerpt::of(&self.buffer.ring, stretches.iter()), self.budget.head_and_tail());
        let copy = |(&poll, stretch): (&&RunningCall, &Stretch)| {
            let mut copied = match rescued(poll).map(|it| &it.rescue) {
                Some(Rescue::Copied(copied)) => (**copied).clone(),
                _ => Copied::default(),
            };
            excerpt.copy_to(&mut copied, &[*stretch], head, tail);
            (*poll, copied)
        };
        polls.iter().zip(&stretches).map(copy).collect()
    }
}
