//! Calls that get no frame: those nested too deep, and those made during a capture of values.

use std::sync::atomic::Ordering::Relaxed;

use super::open::recording_instances;
use crate::hook::call::probe::{Triggers, with_values};
use crate::hook::plan::{self, Plan, SitePlan};
use crate::hook::values;
use crate::record::Poll;
use crate::record::encode::Tag;
use crate::state::buffer::{self, Cause, CauseSource};
use crate::state::clock;
use crate::state::site::State;
use crate::state::thread::Thread;

/// A call on a thread that is muted or is capturing values. `begins` is false for a later poll.
#[cold]
#[inline(never)]
pub(super) fn skipped(thread: &Thread, state: State, begins: bool) {
    values::skip(thread, |lose| all_records(state, begins, lose));
}

#[cfg(feature = "mcount")]
#[allow(dead_code, reason = "only some platforms have the whole-program hook")]
impl State {
    /// Counts as dropped the records of one call of this site, which cannot be traced.
    #[cold]
    pub fn count_lost_call(self) {
        match crate::state::thread::existing() {
            Some(thread) if thread.muted.load(Relaxed) != 0 => {}
            Some(_) => all_records(self, true, &mut values::count_dropped),
            None => buffer::top().ring.count_dropped(),
        }
    }
}

/// As [`lost_records`], for a call whose entry triggers are skipped too.
fn all_records(state: State, begins: bool, lose: &mut dyn FnMut(usize)) {
    let Some(plan) = plan::current() else { return };
    let Some(site) = plan.site(state.id()) else { return };
    let probes = site.probes.as_deref().filter(|_| begins);
    let missed = probes.into_iter().flat_map(|probes| [&probes.at_entry, &probes.at_exit]);
    lost_records(&plan, site, plan.thread(), begins, missed, lose);
}

/// A call nested deeper than [`MAX_DEPTH`](crate::state::thread::MAX_DEPTH). Triggers and dynamic
/// events at its entry run as usual. Everything else needs a frame, and is counted as lost.
#[cold]
#[inline(never)]
pub(super) fn too_deep(
    plan: &Plan,
    site: &SitePlan,
    thread: &Thread,
    state: State,
    poll: Option<Poll>,
    args: &[u32],
) {
    let (begins, tid) = (poll.is_none_or(|poll| poll.is_first), thread.tid());
    if recording_instances(plan, site, thread, thread.level(), begins).1 != 0 {
        thread.overrun.fetch_add(1, Relaxed);
    }
    let probes = site.probes.as_deref().filter(|_| begins);
    let missed = probes.map(|probes| &probes.at_exit);
    lost_records(plan, site, thread, begins, missed, &mut values::count_dropped);
    if let Some(profile) = &plan.profile
        && begins
        && site.profiled_as.is_some()
        && plan.instances[0].threads.admits(tid)
    {
        profile.count_too_deep();
    }
    if let Some(triggers) = probes.map(|probes| &probes.at_entry) {
        let now = clock::ticks();
        let cause = || Cause {
            call: poll.map(|poll| poll.call),
            ..Cause::new(CauseSource::Call(state.id()), tid)
        };
        with_values(None, &[], args, |values| {
            triggers.around(values, 0, now, Tag::new(tid), &cause, |_, _, _| {});
            triggers.fire_events(values, tid, now);
        });
    }
}

/// Calls `lose` with an instance's slot, once for each record of this call that it misses. An
/// instance that has only `missed` triggers on the call loses one record, so that the miss shows.
fn lost_records<'a>(
    plan: &Plan,
    site: &SitePlan,
    thread: &Thread,
    begins: bool,
    missed: impl IntoIterator<Item = &'a Triggers>,
    lose: &mut dyn FnMut(usize),
) {
    let (entries, graphs) = recording_instances(plan, site, thread, thread.level(), begins);
    let mut instances = entries | graphs;
    for triggers in missed {
        instances |= triggers.mask;
        triggers.event_instances(thread.tid()).for_each(&mut *lose);
    }
    // A graph loses an entry and an exit.
    buffer::each(instances).chain(buffer::each(graphs)).for_each(|(slot, _)| lose(slot));
}
