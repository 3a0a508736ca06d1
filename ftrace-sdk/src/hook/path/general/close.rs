//! Closing a call or a poll on the general path.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::panicking;

use super::on_exit;
use crate::hook::call::Progress;
use crate::hook::call::probe::{Outcome, Probes, with_values};
use crate::hook::measure::latency;
use crate::hook::measure::profile::Ended;
use crate::hook::notice::{self, PollEnded};
use crate::hook::path::frame::{self, Token};
use crate::hook::plan::{self, Plan, TOP};
use crate::record::{End, Totals};
use crate::state::buffer::{self, Cause, CauseSource, RecordWriter};
use crate::state::clock;
use crate::state::site::{Path, State};
use crate::state::thread::{Frame, Level, Meter, Thread};
use crate::value::Encoder;

/// How the call or the poll ends.
pub struct Closing<'a> {
    pub end: End,
    /// Encoded.
    pub retval: &'a [u32],
    /// The async call that this is a poll of.
    pub call: Option<&'a mut Progress>,
}

impl Closing<'_> {
    pub fn plain(token: Token) -> Self {
        let end =
            if panicking() && !token.began_unwinding() { End::Panicked } else { End::Returned };
        Self { end, retval: &[], call: None }
    }
}

/// As [`close`], but quicker, for a plain call without a result that this path opened.
#[inline(never)]
pub fn close_plain(token: Token) {
    let end = Closing::plain(token).end;
    let closing = || Closing { end, retval: &[], call: None };
    match plan::current() {
        Some(plan) if is_innermost(plan.thread(), token) => {
            let (thread, level) = (plan.thread(), token.level());
            // A call that has extras only at its entry has none here.
            if thread.details(thread.frame_at(level)).exit_work.load(Relaxed) & on_exit::EXTRAS == 0
            {
                close_innermost::<false>(&plan, thread, level, closing());
            } else {
                close_with_extras(&plan, thread, closing());
            }
        }
        _ => close(token, closing()),
    }
}

#[inline(always)]
fn is_innermost(thread: &Thread, token: Token) -> bool {
    thread.level().height() == token.level().height() + 1
        && thread.frame_at(token.level()).state() == token.state()
}

#[inline(never)]
pub fn close(token: Token, closing: Closing<'_>) {
    let Some(plan) = plan::current() else { return };
    let (thread, height) = (plan.thread(), token.level().height());
    // Guards can be leaked or dropped out of order, and coroutines switch stacks. So ignore a call
    // that is no longer open, and first close any calls still open inside this one.
    if thread
        .open_frames()
        .get(height)
        .is_none_or(|frame| frame.state.load(Relaxed) != token.state().0)
    {
        return;
    }
    while let Some([_, .., inner]) = thread.open_frames().get(height..) {
        // For an inner async call, close only the poll: its future will end the call later.
        let plain = Closing::plain(token);
        let end = if inner.state().has(State::ASYNC) { End::Pending } else { plain.end };
        close_with_extras(&plan, thread, Closing { end, ..plain });
    }
    if token.state().has(State::EXTRAS) {
        close_with_extras(&plan, thread, closing);
    } else {
        close_innermost::<false>(&plan, thread, token.level(), closing);
    }
}

/// Closes the innermost call.
#[inline(never)]
fn close_with_extras(plan: &Plan, thread: &Thread, closing: Closing<'_>) {
    let Some(frame) = thread.open_frames().last() else { return };
    close_innermost::<true>(
        plan,
        thread,
        thread.level().shallower(frame.graphs() & TOP != 0),
        closing,
    );
}

/// `level` is the thread's level outside the call.
#[inline(always)]
fn close_innermost<const EXTRAS: bool>(
    plan: &Plan,
    thread: &Thread,
    level: Level,
    closing: Closing<'_>,
) {
    let frame = thread.frame_at(level);
    let state = State(frame.state.load(Relaxed));
    let is_general = state.is(Path::General);
    let graphs = frame.graphs();
    let exit_work = if is_general {
        thread.details(frame).exit_work.load(Relaxed)
    } else {
        u32::from(state.is(Path::Graph) && state.has(State::PROBED)) * on_exit::PROBES
    };
    let exit_work = if EXTRAS { exit_work } else { exit_work & !on_exit::EXTRAS };
    if graphs | exit_work & !on_exit::SCOPE != 0 {
        let exit = Exit { plan, thread, frame, state, level, now: clock::ticks() };
        let Closing { end, retval, mut call } = closing;
        let closing = Closing { end, retval, call: call.as_deref_mut() };
        let totals = exit.report(graphs & plan.graphs, exit_work, closing);
        if state.has(State::NOTICED) || plan.outermost_are_roots != 0 {
            exit.notify(graphs & plan.graphs, end, totals, call.as_deref());
        }
    }
    thread.step_depths(graphs & !TOP, -1);
    if exit_work & on_exit::SCOPE != 0 {
        thread.leave_scope(frame);
    }
    frame::pop(thread, level);
}

/// What a call's exit record says.
#[derive(Clone, Copy)]
struct Ending<'a> {
    /// The ticks of the call, or of this poll of it.
    duration: u64,
    outcome: Outcome,
    totals: Option<Totals>,
    retval: &'a [u32],
}

/// The innermost call, at its end.
#[derive(Clone, Copy)]
struct Exit<'a> {
    plan: &'a Plan,
    thread: &'a Thread,
    frame: &'a Frame,
    state: State,
    /// The thread's level outside the call.
    level: Level,
    now: u64,
}

impl Exit<'_> {
    /// Gives the totals of an async call that ends here.
    #[inline(always)]
    fn report(
        &self,
        graphs: u32,
        exit_work: u32,
        Closing { end, retval, mut call }: Closing<'_>,
    ) -> Option<Totals> {
        let duration = frame::duration(self.frame.start.load(Relaxed), self.now);
        let start = self.now - duration;
        let totals = call.as_deref_mut().and_then(|call| call.add_poll(start, duration, end));
        let (wall, busy) = totals.map_or((duration, duration), |totals| (totals.wall, totals.busy));
        if exit_work & on_exit::PROFILE != 0 {
            let ended = Ended { busy, wall: call.is_some().then_some(wall) };
            self.profile(duration, (end != End::Pending).then_some(ended));
        }
        if exit_work & on_exit::LATENCY != 0 {
            latency::call_ends(self.plan, self.thread, self.frame, self.state.id(), self.now);
        }
        let ending = Ending { duration, outcome: Outcome { wall, busy, end }, totals, retval };
        let is_probed = exit_work & on_exit::PROBES != 0 && end != End::Pending;
        let is_idle = |probes: &Probes| {
            end == End::Returned && probes.idle_below().is_some_and(|ticks| wall < ticks)
        };
        let site = if is_probed { self.plan.site(self.state.id()) } else { None };
        match site.and_then(|site| site.probes.as_deref()).filter(|probes| !is_idle(probes)) {
            Some(probes) => self.record_with(probes, graphs, ending, call.as_deref()),
            None => {
                for (slot, buffer) in buffer::each(graphs) {
                    self.record(slot, buffer.writer().at(self.now), &ending, false);
                }
            }
        }
        totals
    }

    /// Runs `probes`, and records the exit among them in the instances of `graphs`.
    #[inline(never)]
    fn record_with(
        self,
        probes: &Probes,
        graphs: u32,
        ending: Ending<'_>,
        call: Option<&Progress>,
    ) {
        let (Ending { outcome, retval, .. }, triggers) = (ending, &probes.at_exit);
        let (tid, tag) = (self.thread.tid(), self.thread.tag());
        let cause = || Cause {
            call: call.map(Progress::id),
            ending: Some(outcome.ending(retval)),
            ..Cause::new(CauseSource::Call(self.state.id()), tid)
        };
        let record =
            |slot, writer, took_snapshot| self.record(slot, writer, &ending, took_snapshot);
        let fire = |args: &[u32]| {
            with_values(Some(outcome), retval, args, |values| {
                triggers.fire_events(values, tid, self.now);
                triggers.around(values, graphs, self.now, tag, &cause, record);
            });
        };
        match call {
            Some(call) => fire(call.extras.args()),
            None if probes.keeps_args => self.with_kept_args(&fire),
            None => fire(&[]),
        }
    }

    #[inline(always)]
    fn profile(&self, ticks: u64, ended: Option<Ended>) {
        let own = self.thread.self_time(self.frame, Meter::Profiler, ticks);
        let function = self.plan.site(self.state.id()).and_then(|site| site.profiled_as);
        if let Some((profile, function)) = self.plan.profile.as_ref().zip(function) {
            profile.add(function, ticks, own, ended);
        }
    }

    #[inline(never)]
    fn with_kept_args(&self, then: &dyn Fn(&[u32])) {
        let mut args = Encoder::new(0, 0);
        args.restore(self.thread.kept_by(self.frame));
        then(args.encoded());
    }

    /// Records the exit in the instance at `slot`, unless its threshold says not to. A call that
    /// has just taken the instance's snapshot is always recorded.
    #[inline(always)]
    fn record(&self, slot: usize, writer: RecordWriter, ending: &Ending<'_>, took_snapshot: bool) {
        let &Ending { duration, outcome, totals, retval } = ending;
        if took_snapshot || outcome.wall >= self.plan.instances[slot].threshold {
            let place = (self.thread.tag(), self.state.id(), self.depth(slot));
            writer.write_exit(place, duration, outcome.end, totals, retval);
        }
    }

    #[inline(always)]
    fn depth(&self, slot: usize) -> u16 {
        self.thread.depth_in(slot, self.level)
    }

    /// Tells those of `graphs` that keep the call as a request, or as a part of one.
    #[inline(never)]
    fn notify(self, graphs: u32, end: End, totals: Option<Totals>, call: Option<&Progress>) {
        let (site, time) = (self.state.id(), self.frame.start.load(Relaxed)..self.now);
        // A span that is no root says so itself, if an earlier poll was the top instance's outermost.
        let was_outermost = self.state.has(State::NOTICED) && self.plan.noticing(site, 1) == 0;
        let earlier = if was_outermost { self.plan.outermost_are_roots & TOP } else { 0 };
        for (slot, buffer) in buffer::each(graphs) {
            if (self.plan.noticing(site, self.depth(slot)) | earlier) >> slot & 1 == 1 {
                let poll =
                    PollEnded::new((site, self.depth(slot)), time.clone(), end, totals, call);
                // A trigger may have read the clock again for a record of its own.
                let poll = PollEnded { until: clock::ticks(), ..poll };
                notice::poll_ended(buffer, self.thread.tid(), poll);
            }
        }
    }
}
