//! The program's open calls, put on the clock of the records.

use ftrace_ring::Side;

use super::stitch::Present;
use crate::clock;
use crate::open_calls::{Running, Waiting};
use crate::render::Source;
use crate::tracer::Calls;

/// `None` for a snapshot, which shows only what its own records do.
pub fn of(Source { view, side, census, .. }: &Source) -> Option<Present> {
    if *side != Side::Live {
        return None;
    }
    let (ticks, now) = (clock::ticks(), view.clock.shown(view.clock.now()));
    let time = |then: u64| now.saturating_sub(clock::nanos_in(ticks.saturating_sub(then)));
    let is_graph = view.tracer.calls == Calls::Graph;
    let waiting = census.waiting.iter().filter(|_| is_graph);
    let running = census.running().into_iter().filter(|_| is_graph);
    Some(Present {
        copied: time(census.taken),
        now,
        is_recording: census.is_recording,
        waiting: waiting.map(|&call| Waiting { start: time(call.start), ..call }).collect(),
        unlisted: census.unlisted,
        running: running.map(|call| Running { start: time(call.start), ..call }).collect(),
    })
}
