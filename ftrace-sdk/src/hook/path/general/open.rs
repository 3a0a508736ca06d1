//! Opening a call or a poll on the general path.

use std::sync::atomic::Ordering::Relaxed;

use super::{on_exit, untraced};
use crate::hook::call::probe::with_values;
use crate::hook::measure::latency::LatencyKind;
use crate::hook::measure::{deepest, latency};
use crate::hook::notice;
use crate::hook::path::frame::{self, Caller, Token};
use crate::hook::plan::{self, Plan, SitePlan, TOP};
use crate::options::Flag;
use crate::record::Poll;
use crate::record::encode::{self, Tag};
use crate::state::buffer::{self, Cause, CauseSource, RecordWriter};
use crate::state::clock;
use crate::state::site::{Path, State};
use crate::state::thread::{self, Level, Thread};
use crate::value::Encoder;

/// The details of the call that begins.
#[derive(Default)]
pub struct Opening<'a> {
    pub poll: Option<Poll>,
    pub caller: Caller,
    pub args: Option<&'a mut Encoder>,
    /// For an async call: set to whether it must keep its arguments for a probe at its end. A plain
    /// call's arguments are kept in its thread's state instead.
    pub keep: Option<&'a mut bool>,
}

impl Opening<'_> {
    /// False for any poll of an async call but its first.
    #[inline(always)]
    pub(super) fn begins(&self) -> bool {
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
    // Checked before the large stack frame of `open_by_plan`, since `skipped` looks at stack use.
    match thread::existing().filter(|thread| thread.limit.load(Relaxed) == 0) {
        Some(thread) => untraced::skipped(thread, state, opening.begins()),
        None => return open_by_plan(state, opening),
    }
    Token::NONE
}

#[inline(never)]
fn open_by_plan(state: State, mut opening: Opening<'_>) -> Token {
    let Some(plan) = plan::current() else {
        buffer::top().ring.count_dropped();
        return Token::NONE;
    };
    let Some(site) = plan.site(state.id()) else { return Token::NONE };
    let thread = plan.thread();
    let level = thread.level();
    let begins = opening.begins();
    let (entries, graphs) = recording_instances(&plan, site, thread, level, begins);
    let Some(frame) = frame::free(thread, level) else {
        // The thread may be muted: `open` could not check that if it had no state yet.
        if thread.muted.load(Relaxed) == 0 {
            untraced::too_deep(&plan, site, thread, state, opening);
        }
        return Token::NONE;
    };

    let probes = site.probes.as_deref();
    let is_probed = probes.is_some_and(|probes| !probes.at_exit.is_empty());
    let is_profiled = site.profiled_as.is_some() && plan.instances[0].threads.admits(thread.tid());
    let polling = thread.polling.load(Relaxed);
    let outermost_for = site.polls & !polling;
    let is_watched = site.polls != 0 || site.tracks_self_time && polling != 0;
    let exit_work = u32::from(is_probed) * on_exit::PROBES
        + u32::from(is_profiled) * on_exit::PROFILE
        + u32::from(is_watched) * on_exit::LATENCY;
    if site.measures_stack {
        deepest::measure(thread);
    }
    let at_entry =
        probes.map(|probes| &probes.at_entry).filter(|triggers| begins && !triggers.is_empty());
    let is_timed = graphs | exit_work | site.graph_functions | site.hides != 0;
    let state =
        if is_timed { state.by(Path::General).noting_panic() } else { state.by(Path::Parent) };
    let state = state.noting_wakes(outermost_for & plan.measuring(LatencyKind::Wakeup) != 0);
    let parent = opening.caller.site(thread, level);
    let token = frame::push(thread, level, frame, state, graphs & TOP != 0);
    if !is_timed && entries == 0 && at_entry.is_none() {
        return token;
    }

    let now = clock::ticks();
    let args = opening.args.as_deref().map_or(&[][..], Encoder::encoded);
    if is_timed {
        frame.start.store(now, Relaxed);
        frame.graphs.store(graphs, Relaxed);
        frame.exit_work.store(exit_work, Relaxed);
        thread.start_meters(frame);
        thread.enter_scope(frame, site.graph_functions, site.hides, site.polls);
        if outermost_for != 0 {
            latency::poll_begins(thread, state.id(), outermost_for, now);
        }
        thread.step_depths(graphs & !TOP, 1);
        match (probes.is_some_and(|probes| probes.keeps_args), opening.keep) {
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

    crate::hook::governor::wake();
    let tag = Tag::new(thread.tid());
    let record = |slot: usize, writer: RecordWriter, args: Option<&mut Encoder>| {
        let instance = &plan.instances[slot];
        let is_graph = graphs >> slot & 1 == 1;
        let head = match is_graph {
            true if instance.threshold != 0 => return,
            true if slot == 0 => encode::entry(tag, state.id(), level.top_depth(), opening.poll),
            true => encode::entry(
                tag,
                state.id(),
                thread.depths[slot].load(Relaxed).wrapping_sub(1),
                opening.poll,
            ),
            false => encode::function(tag, state.id(), parent),
        };
        writer.write_with(head, args);
        if !is_graph && instance.options.has(Flag::FuncStackTrace) {
            writer.write_stack(tag);
        }
    };
    let Some(triggers) = at_entry else {
        for (slot, buffer) in buffer::each(entries | graphs) {
            record(slot, buffer.writer().at(now), opening.args.as_deref_mut());
        }
        return token;
    };
    let cause = || Cause {
        call: opening.poll.map(|poll| poll.call),
        ..Cause::new(CauseSource::Call(state.id()), thread.tid())
    };
    with_values(None, &[], args, |values| {
        triggers.around(values, entries | graphs, now, tag, &cause, |slot, writer, _| {
            record(slot, writer, Encoder::copy_of(args).as_mut());
        });
        triggers.fire_events(values, thread.tid(), now);
    });
    token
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
