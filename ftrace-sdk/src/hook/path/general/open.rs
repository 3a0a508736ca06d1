//! Opening a call or a poll on the general path.

use std::sync::atomic::Ordering::Relaxed;

use super::{on_exit, untraced};
use crate::hook::call::probe::{Triggers, with_values};
use crate::hook::measure::latency::LatencyKind;
use crate::hook::measure::{deepest, latency};
use crate::hook::path::frame::{self, Caller, Token};
use crate::hook::plan::{self, Plan, SitePlan, TOP};
use crate::hook::{governor, notice};
use crate::options::Flag;
use crate::record::Poll;
use crate::record::encode;
use crate::state::buffer::{self, Cause, CauseSource, RecordWriter};
use crate::state::clock;
use crate::state::site::{Path, SiteId, State};
use crate::state::thread::{self, Level, Thread};

/// The details of the call that begins.
#[derive(Default)]
pub struct Opening<'a> {
    pub poll: Option<Poll>,
    pub caller: Caller,
    /// Encoded.
    pub args: &'a [u32],
    /// For an async call: set to whether it must keep its arguments for a probe at its end. A plain
    /// call's arguments are kept in its thread's state instead.
    pub keep: Option<&'a mut bool>,
}

impl Opening<'_> {
    /// False for any poll of an async call but its first.
    #[inline(always)]
    fn begins(&self) -> bool {
        self.poll.is_none_or(|poll| poll.is_first)
    }
}

/// Whether a call's arguments or result would be used right now, and so are worth capturing.
pub fn wants_values(state: State) -> bool {
    let wants = |plan: &Plan, thread: &Thread| {
        let site = plan.site(state.id())?;
        if frame::free(thread, thread.level()).is_none() {
            // Probes at the entry run even for a call that is too deep to trace.
            let is_too_deep = thread.limit.load(Relaxed) != 0;
            return Some(is_too_deep && !site.probes.as_deref()?.at_entry.is_empty());
        }
        let mut buffers = buffer::each(site.entries | site.graphs);
        Some(site.probes.is_some() || buffers.any(|(_, buffer)| buffer.ring.is_on()))
    };
    plan::current().and_then(|plan| wants(&plan, plan.thread())).unwrap_or(false)
}

#[inline(always)]
pub fn open(state: State, opening: Opening<'_>) -> Token {
    #[inline(never)]
    fn open<const EXTRAS: bool>(state: State, opening: Opening<'_>) -> Token {
        open_by_plan::<EXTRAS>(state, opening)
    }
    if is_skipped(state, opening.begins()) {
        Token::NONE
    } else if state.has(State::EXTRAS) {
        open::<true>(state, opening)
    } else {
        open::<false>(state, opening)
    }
}

/// As [`open`], but quicker, for a plain call without arguments.
#[inline(never)]
pub fn open_plain(state: State) -> Token {
    if state.has(State::EXTRAS) {
        open(state, Opening::default())
    } else if is_skipped(state, true) {
        Token::NONE
    } else {
        open_by_plan::<false>(state, Opening::default())
    }
}

/// Accounts for a call on a thread that is muted or is capturing values. That is cheapest while
/// little stack is in use, so call this before any large stack frame is made.
#[inline(always)]
fn is_skipped(state: State, begins: bool) -> bool {
    let thread = thread::existing().filter(|thread| thread.limit.load(Relaxed) == 0);
    thread.inspect(|thread| untraced::skipped(thread, state, begins)).is_some()
}

#[inline(always)]
fn open_by_plan<const EXTRAS: bool>(state: State, opening: Opening<'_>) -> Token {
    let begins = opening.begins();
    let Opening { poll, caller, args, keep } = opening;
    let Some(plan) = plan::current() else {
        buffer::top().ring.count_dropped();
        return Token::NONE;
    };
    let Some(site) = plan.site(state.id()) else { return Token::NONE };
    let thread = plan.thread();
    let level = thread.level();
    let (entries, graphs) = recording_instances(&plan, site, thread, level, begins && EXTRAS);
    let Some(frame) = frame::free(thread, level) else {
        // The thread may be muted: `open` could not check that if it had no state yet.
        if thread.muted.load(Relaxed) == 0 {
            untraced::too_deep(&plan, site, thread, state, poll, args);
        }
        return Token::NONE;
    };

    let probes = site.probes.as_deref().filter(|_| EXTRAS);
    let polls = if EXTRAS { site.polls } else { 0 };
    let is_probed = probes.is_some_and(|probes| !probes.at_exit.is_empty());
    let is_profiled = site.profiled_as.is_some() && plan.instances[0].threads.admits(thread.tid());
    let polling = thread.polling.load(Relaxed);
    let outermost_for = polls & !polling;
    let is_watched = polls != 0 || EXTRAS && site.tracks_self_time && polling != 0;
    let has_scope = is_probed || is_watched || site.graph_functions | site.hides != 0;
    let exit_work = u32::from(is_probed) * on_exit::PROBES
        + u32::from(is_profiled) * on_exit::PROFILE
        + u32::from(is_watched) * on_exit::LATENCY
        + u32::from(has_scope) * on_exit::SCOPE;
    if EXTRAS && site.measures_stack {
        deepest::measure(thread);
    }
    let at_entry =
        probes.map(|probes| &probes.at_entry).filter(|triggers| begins && !triggers.is_empty());
    let is_timed = graphs | exit_work != 0;
    let state =
        if is_timed { state.by(Path::General).noting_panic() } else { state.by(Path::Parent) };
    let state = state.noting_wakes(outermost_for & plan.measuring(LatencyKind::Wakeup) != 0);
    let parent = if EXTRAS { caller.site(thread, level) } else { None };
    let token = frame::push(thread, level, frame, state, graphs & TOP != 0);
    if !is_timed && entries == 0 && at_entry.is_none() {
        return token;
    }

    let now = clock::ticks();
    if is_timed {
        frame.start.store(now, Relaxed);
        frame.graphs.store(graphs, Relaxed);
        thread.details(frame).exit_work.store(exit_work, Relaxed);
        if is_profiled || is_watched {
            thread.start_meters(frame);
        }
        if has_scope {
            thread.enter_scope(frame, site.graph_functions, site.hides, polls);
        }
        if outermost_for != 0 {
            latency::poll_begins(thread, state.id(), outermost_for, now);
        }
        thread.step_depths(graphs & !TOP, 1);
        match (probes.is_some_and(|probes| probes.keeps_args), keep) {
            (keeps, Some(keep)) => *keep = keeps,
            (true, None) => thread.keep(args),
            (false, None) => {}
        }
    }

    for (_, buffer) in buffer::each(graphs & (site.notices | plan.outermost_are_roots)) {
        if site.notices != 0 && begins {
            notice::root_began(buffer, thread.tid(), state.id(), now, args);
        }
        notice::wake_keeper(buffer);
    }

    governor::wake();
    let entry = Entry { plan: &plan, thread, state, level, poll, parent, graphs, args };
    match at_entry {
        Some(triggers) => entry.record_with(triggers, entries | graphs, now),
        None => {
            for (slot, buffer) in buffer::each(entries | graphs) {
                entry.record::<EXTRAS>(slot, buffer.writer().at(now));
            }
        }
    }
    token
}

/// A call or a poll that has just been opened.
#[derive(Clone, Copy)]
struct Entry<'a> {
    plan: &'a Plan,
    thread: &'a Thread,
    state: State,
    /// The thread's level outside the call.
    level: Level,
    poll: Option<Poll>,
    parent: Option<SiteId>,
    /// The instances whose graph has it.
    graphs: u32,
    args: &'a [u32],
}

impl Entry<'_> {
    /// Records it in the instance at `slot`.
    #[inline(always)]
    fn record<const EXTRAS: bool>(&self, slot: usize, writer: RecordWriter) {
        let (instance, tag, site) =
            (&self.plan.instances[slot], self.thread.tag(), self.state.id());
        let is_graph = !EXTRAS || self.graphs >> slot & 1 == 1;
        let head = match is_graph {
            true if instance.threshold != 0 => return,
            true => encode::entry(tag, site, self.thread.depth_in(slot, self.level), self.poll),
            false => encode::function(tag, site, self.parent),
        };
        writer.write_with(head, self.args);
        if !is_graph && instance.options.has(Flag::FuncStackTrace) {
            writer.write_stack(tag);
        }
    }

    /// Runs `triggers`, and records it among them in the instances of `recording`.
    #[inline(never)]
    fn record_with(self, triggers: &Triggers, recording: u32, now: u64) {
        let (tid, tag) = (self.thread.tid(), self.thread.tag());
        let cause = || Cause {
            call: self.poll.map(|poll| poll.call),
            ..Cause::new(CauseSource::Call(self.state.id()), tid)
        };
        with_values(None, &[], self.args, |values| {
            triggers.around(values, recording, now, tag, &cause, |slot, writer, _| {
                self.record::<true>(slot, writer);
            });
            triggers.fire_events(values, tid, now);
        });
    }
}

/// The instances that record this call, as two masks: those whose tracer writes only entries, and
/// those that draw a graph.
#[inline(always)]
pub(super) fn recording_instances(
    plan: &Plan,
    site: &SitePlan,
    thread: &Thread,
    level: Level,
    begins: bool,
) -> (u32, u32) {
    let inside = thread.inside.load(Relaxed) | site.graph_functions | !plan.has_graph_filter;
    let hidden = thread.hidden.load(Relaxed) | site.hides;
    let (entries, graphs) = (if begins { site.entries } else { 0 }, site.graphs & inside & !hidden);
    let mut refusing = 0;
    for (slot, _) in buffer::each((entries | graphs) & plan.has_call_filter) {
        let instance = &plan.instances[slot];
        let depth = if slot == 0 { level.top_depth() } else { thread.depths[slot].load(Relaxed) };
        let too_deep = instance.max_depth != 0 && u32::from(depth) >= instance.max_depth;
        refusing |= u32::from(too_deep || !instance.threads.admits(thread.tid())) << slot;
    }
    (entries & !refusing, graphs & !refusing)
}
