//! Pairs entries with exits, into slices of time that nest on each thread.
//!
//! Records come in order of time from all CPUs, so a migration needs no care. But any of them may
//! be missing: overwritten on one CPU, made while tracing was off, or under `tracing_thresh`.
//! A depth tells which open calls a record has outlived, and an exit's duration where its call
//! began. Whatever the records say, two slices of a thread are apart or one holds the other.

#[cfg(test)]
mod tests;
mod track;

use std::collections::BTreeMap;

use ftrace_ring::Record as Raw;

use crate::clock::Clock;
use crate::record::{Body, Entry, Exit, Record};
use crate::site::SiteId;
use track::Track;

/// A plain call, or one poll of an async call.
pub struct Slice<'a> {
    pub tid: u32,
    pub site: SiteId,
    pub span: Span,
    /// At least one of the entry and the exit is there.
    pub entry: Option<Entry<'a>>,
    pub exit: Option<Exit<'a>>,
    /// The slices directly inside, all given out earlier.
    pub children: &'a [Span],
}

/// What a slice's parent needs to know of it.
#[derive(Clone, Copy)]
pub struct Span {
    /// How many slices were given out before it.
    pub number: usize,
    /// As the clock shows them.
    pub start: u64,
    pub end: u64,
    /// The duration that its exit tells, or else the sum of its children's.
    pub nanos: u64,
    depth: u16,
}

/// Gives out each slice when it ends, so children come before their parent.
pub struct Pairing {
    tracks: BTreeMap<u32, Track>,
    trace: Trace,
}

/// What all threads have in common.
struct Trace {
    clock: Clock,
    /// The time of the latest record.
    now: u64,
    /// How many records have come after a loss.
    losses: u64,
    slices: usize,
}

impl Pairing {
    pub fn new(clock: Clock) -> Self {
        Self { tracks: BTreeMap::new(), trace: Trace { clock, now: 0, losses: 0, slices: 0 } }
    }

    /// The time of the latest record, as the clock shows it.
    pub fn now(&self) -> u64 {
        self.trace.now
    }

    /// Takes the next record, of any kind. `record` is `raw` decoded.
    pub fn push(&mut self, raw: Raw<'_>, record: Record<'_>, emit: &mut impl FnMut(Slice<'_>)) {
        let trace = &mut self.trace;
        trace.now = trace.now.max(trace.clock.shown(raw.time));
        trace.losses += u64::from(raw.lost > 0);
        let track = self.tracks.entry(record.tid).or_insert_with(|| Track::new(record.tid));
        match record.body {
            Body::Entry(entry) => track.enter(trace, entry, raw.words, emit),
            Body::Exit(exit) => track.leave(trace, exit, emit),
            _ => {}
        }
        track.note_record(trace);
    }

    /// After the last record: ends one thread's open calls. False when no thread was left.
    pub fn finish_thread(&mut self, emit: &mut impl FnMut(Slice<'_>)) -> bool {
        self.tracks.pop_first().map(|(_, track)| track.finish(&mut self.trace, emit)).is_some()
    }
}
