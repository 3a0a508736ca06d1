//! Closing a call or a poll on the general path.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::panicking;

use super::on_exit;
use crate::hook::call::Progress;
use crate::hook::call::probe::{Outcome, Probes, Triggers, with_values};
use crate::hook::measure::latency;
use crate::hook::measure::profile::Ended;
use crate::hook::notice::{self, PollEnded};
use crate::hook::path::frame::{self, Token};
use crate::hook::plan::{self, Plan, TOP};
use crate::record::encode::Tag;
use crate::record::{End, Totals};
use crate::state::buffer::{self, Cause, CauseSource, RecordWriter};
use crate::state::clock;
use crate::state::site::{self, Path, State};
use crate::state::thread::{Frame, Level, Meter, Thread};
use crate::value::Encoder;

/// How the call or the poll ends.
pub struct Closing<'a> {
    pub end: End,
    pub retval: Option<&'a mut Encoder>,
    /// The async call that this is a poll of.
    pub call: Option<&'a mut Progress>,
}

impl Closing<'_> {
    pub fn plain(token: Token) -> Self {
        let end =
            if panicking() && !token.began_unwinding() { End::Panicked } else { End::Returned };
        Self { end, retval: None, call: None }
    }
}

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
        let site = site::get(State(inner.state.load(Relaxed)).id());
        let is_poll = site.is_some_and(|listed| listed.site.info.is_async);
        let plain = Closing::plain(token);
        let end = if is_poll { End::Pending } else { plain.end };
        close_innermost(&plan, thread, Closing { end, ..plain });
    }
    close_innermost(&plan, thread, closing);
}

#[inline(always)]
fn close_innermost(plan: &Plan, thread: &Thread, closing: Closing<'_>) {
    let Some(frame) = thread.open_frames().last() else { return };
    let state = State(frame.state.load(Relaxed));
    let is_general = state.is(Path::General);
    let graphs = frame.graphs();
    let exit_work = if is_general {
        frame.exit_work.load(Relaxed)
    } else {
        u32::from(state.is(Path::Graph) && state.has(State::PROBED)) * on_exit::PROBES
    };
    let level = thread.level().shallower(graphs & TOP != 0);
    if graphs | exit_work != 0 {
        let exit = Exit { plan, thread, frame, state, level, now: clock::ticks() };
        let Closing { end, retval, mut call } = closing;
        let closing = Closing { end, retval, call: call.as_deref_mut() };
        let totals = exit.report(graphs & plan.graphs, exit_work, closing);
        if state.has(State::NOTICED) || plan.outermost_are_roots != 0 {
            exit.notify(graphs & plan.graphs, end, totals, call.as_deref());
        }
    }
    if is_general {
        thread.step_depths(graphs & !TOP, -1);
        thread.leave_scope(frame);
    }
    frame::pop(thread, level);
}

/// The innermost call, at its end.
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
        Closing { end, mut retval, mut call }: Closing<'_>,
    ) -> Option<Totals> {
        let duration = frame::duration(self.frame.start.load(Relaxed), self.now);
        let start = self.now - duration;
        let totals = call.as_deref_mut().and_then(|call| call.add_poll(start, self.now, end));
        let (wall, busy) = totals.map_or((duration, duration), |totals| (totals.wall, totals.busy));
        if exit_work & on_exit::PROFILE != 0 {
            let ended = Ended { busy, wall: call.is_some().then_some(wall) };
            self.profile(duration, (end != End::Pending).then_some(ended));
        }
        if exit_work & on_exit::LATENCY != 0 {
            latency::call_ends(self.plan, self.thread, self.frame, self.state.id(), self.now);
        }
        let record = |slot: usize,
                      writer: RecordWriter,
                      retval: Option<&mut Encoder>,
                      took_snapshot: bool| {
            if took_snapshot || wall >= self.plan.instances[slot].threshold {
                self.record(slot, writer, duration, end, totals, retval);
            }
        };

        let site = self
            .plan
            .site(self.state.id())
            .filter(|_| exit_work & on_exit::PROBES != 0 && end != End::Pending);
        let is_idle = |probes: &Probes| {
            end == End::Returned && probes.idle_below().is_some_and(|ticks| wall < ticks)
        };
        let Some(probes) =
            site.and_then(|site| site.probes.as_deref()).filter(|probes| !is_idle(probes))
        else {
            for (slot, buffer) in buffer::each(graphs) {
                record(slot, buffer.writer().at(self.now), retval.as_deref_mut(), false);
            }
            return totals;
        };
        let retval = retval.as_deref().map_or(&[][..], Encoder::encoded);
        let (outcome, tid) = (Outcome { wall, busy, end }, self.thread.tid());
        let id = call.as_deref().map(Progress::id);
        let cause = || Cause {
            call: id,
            ending: Some(outcome.ending(retval)),
            ..Cause::new(CauseSource::Call(self.state.id()), tid)
        };
        let fire = |triggers: &Triggers, args: &[u32]| {
            with_values(Some(outcome), retval, args, |values| {
                triggers.fire_events(values, tid, self.now);
                triggers.around(
                    values,
                    graphs,
                    self.now,
                    Tag::new(tid),
                    &cause,
                    |slot, writer, took_snapshot| {
                        record(slot, writer, Encoder::copy_of(retval).as_mut(), took_snapshot);
                    },
                );
            });
        };
        match call {
            Some(call) => fire(&probes.at_exit, call.extras.args()),
            None if probes.keeps_args => self.with_kept_args(&|args| fire(&probes.at_exit, args)),
            None => fire(&probes.at_exit, &[]),
        }
        totals
    }

    #[inline(never)]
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

    #[inline(always)]
    fn record(
        &self,
        slot: usize,
        writer: RecordWriter,
        duration: u64,
        end: End,
        totals: Option<Totals>,
        retval: Option<&mut Encoder>,
    ) {
        let place = (Tag::new(self.thread.tid()), self.state.id(), self.depth(slot));
        writer.write_exit(place, duration, end, totals, retval);
    }

    /// The call's depth in the graph of the instance at `slot`.
    #[inline(always)]
    fn depth(&self, slot: usize) -> u16 {
        match slot {
            0 => self.level.top_depth(),
            _ => self.thread.depths[slot].load(Relaxed).wrapping_sub(1),
        }
    }

    /// Tells those of `graphs` that keep the call as a request, or as a part of one.
    #[inline(never)]
    fn notify(&self, graphs: u32, end: End, totals: Option<Totals>, call: Option<&Progress>) {
        let (site, time) = (self.state.id(), self.frame.start.load(Relaxed)..self.now);
        for (slot, buffer) in buffer::each(graphs) {
            if self.plan.noticing(site, self.depth(slot)) >> slot & 1 == 1 {
                let poll =
                    PollEnded::new((site, self.depth(slot)), time.clone(), end, totals, call);
                notice::poll_ended(buffer, self.thread.tid(), poll);
            }
        }
    }
}
