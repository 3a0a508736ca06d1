//! Probes: the triggers and dynamic events that look at a call's values when it begins or ends.

use std::ptr;

use crate::hook::event::dynamic;
use crate::record::End;
use crate::record::encode::Tag;
use crate::state::buffer::{self, CallEnd, Cause, RecordWriter};
use crate::state::clock;
use crate::state::site::Info;
use crate::trigger::action::{self, Trigger};
use crate::trigger::expr::Expr;
use crate::value::{Field, Kind, Value, Values};

/// The most arguments that `#[traced]` captures.
pub const MAX_ARGS: usize = 16;
/// The fields that are known only at a call's end. The result and then the arguments follow them.
const ENDING: [Field; 5] = [
    Field { name: "duration", kind: Kind::Time },
    Field { name: "busy", kind: Kind::Time },
    Field { name: "panicked", kind: Kind::Bool },
    Field { name: "cancelled", kind: Kind::Bool },
    Field { name: "failed", kind: Kind::Bool },
];
/// Stands in for the result of a call that has none.
pub const ABSENT: Value<'static> = Value::Formatted("");
pub const RETVAL: usize = ENDING.len();
pub const FIRST_ARG: usize = RETVAL + 1;

/// The fields that conditions on this site may name, in the order of [`with_values`].
pub fn fields(info: &Info) -> Vec<Field> {
    // An argument may have the name of a built-in field. That field then gets an empty name, as
    // does `retval` on a site that does not capture its result.
    let unless_hidden = |field: Field| Field {
        name: if info.args.contains(&field.name) { "" } else { field.name },
        ..field
    };
    let args = info.args.iter().map(|&name| Field { name, kind: Kind::Any });
    ending(info).map(unless_hidden).chain(args).collect()
}

/// The fields before [`FIRST_ARG`].
pub fn ending(info: &Info) -> impl Iterator<Item = Field> + use<> {
    let retval = Field { name: if info.has_retval { "retval" } else { "" }, kind: Kind::Any };
    ENDING.into_iter().chain([retval])
}

/// One site's probes.
#[derive(Default)]
pub struct Probes {
    pub at_entry: Triggers,
    pub at_exit: Triggers,
    /// Whether a probe at the exit needs the arguments.
    pub keeps_args: bool,
    /// The shortest duration at which an exit trigger can fire for a call that returns normally.
    least_ticks: Option<u64>,
}

impl Probes {
    pub fn add(&mut self, slot: usize, info: &Info, trigger: Trigger) {
        let uses = |mut fields: std::ops::Range<usize>| {
            trigger
                .condition
                .as_deref()
                .is_some_and(|condition: &Expr| fields.any(|field| condition.uses(field)))
        };
        if uses(0..FIRST_ARG) {
            self.keeps_args |= uses(FIRST_ARG..FIRST_ARG + info.args.len());
            // A call's busy time is never more than its duration.
            let least = |condition: &Expr| {
                condition.least(&[0, 1], &[2, 3, 4], &[Value::Bool(false); RETVAL])
            };
            let ticks = clock::ticks_in(trigger.condition.as_deref().map_or(0, least));
            self.least_ticks = Some(self.least_ticks.unwrap_or(u64::MAX).min(ticks));
            self.at_exit.add(slot, trigger);
        } else {
            self.at_entry.add(slot, trigger);
        }
    }

    pub fn add_event(&mut self, probe: dynamic::EventProbe, at_exit: bool) {
        let is_arg = |fetch: &_| matches!(fetch, dynamic::Fetch::Value(FIRST_ARG..));
        self.keeps_args |= at_exit && probe.fetches.iter().any(is_arg);
        if at_exit { &mut self.at_exit } else { &mut self.at_entry }.events.push(probe);
    }

    /// A duration in ticks below which no probe acts on a call that returns normally. `None` if a
    /// call of any length may need a probe.
    pub fn idle_below(&self) -> Option<u64> {
        let only_triggers_at_exit =
            self.at_entry.is_empty() && self.at_exit.events.is_empty() && !self.keeps_args;
        Some(self.least_ticks?).filter(|&ticks| ticks != 0 && only_triggers_at_exit)
    }

    pub fn users(&self) -> u32 {
        let events = self.at_entry.events.len() + self.at_exit.events.len();
        (self.at_entry.mask | self.at_exit.mask).count_ones() + events as u32
    }
}

/// Triggers, by the slot of their instance, and dynamic events.
#[derive(Default)]
pub struct Triggers {
    pub mask: u32,
    by_slot: Vec<Vec<Trigger>>,
    events: Vec<dynamic::EventProbe>,
}

impl Triggers {
    #[inline]
    pub(in crate::hook) fn is_empty(&self) -> bool {
        self.mask == 0 && self.events.is_empty()
    }

    /// Called after an entry's record and before an exit's, so that events lie inside their call.
    #[inline]
    pub(in crate::hook) fn fire_events(&self, values: &[Value<'_>], tid: u32, now: u64) {
        self.events.iter().for_each(|probe| probe.fire(values, tid, now));
    }

    /// For each dynamic event, the slots of the instances that watch it on the thread `tid`.
    pub(in crate::hook) fn event_instances(&self, tid: u32) -> impl Iterator<Item = usize> {
        let watchers = self.events.iter().flat_map(|probe| probe.watchers.iter());
        watchers
            .filter(|watcher| watcher.is_soft || watcher.switch.is_on())
            .filter(move |watcher| watcher.threads.as_ref().is_none_or(|only| only.admits(tid)))
            .filter_map(|watcher| buffer::BUFFERS.iter().position(|it| ptr::eq(it, watcher.buffer)))
    }

    fn add(&mut self, slot: usize, trigger: Trigger) {
        self.mask |= 1 << slot;
        self.by_slot.resize_with(self.by_slot.len().max(slot + 1), Vec::new);
        self.by_slot[slot].push(trigger);
    }

    /// Runs the triggers, and calls `record` for each instance in `recording`. The last argument of
    /// `record` says whether this call has just taken that instance's snapshot.
    #[inline]
    pub(in crate::hook) fn around(
        &self,
        values: &[Value<'_>],
        recording: u32,
        now: u64,
        tag: Tag,
        cause: &dyn Fn() -> Cause,
        mut record: impl FnMut(usize, RecordWriter, bool),
    ) {
        for (slot, buffer) in buffer::each(self.mask | recording) {
            let triggers = self.by_slot.get(slot).map_or(&[][..], Vec::as_slice);
            action::around(
                triggers,
                values,
                buffer.writer().at(now),
                tag,
                cause,
                |writer, took_snapshot| {
                    if recording >> slot & 1 == 1 {
                        record(slot, writer, took_snapshot);
                    }
                },
            );
        }
    }
}

/// How a whole call went. Times are in ticks.
#[derive(Clone, Copy)]
pub(in crate::hook) struct Outcome {
    pub wall: u64,
    pub busy: u64,
    pub end: End,
}

impl Outcome {
    /// Converts it for a snapshot's cause. `retval` is the encoded result, if that is captured.
    pub fn ending(self, retval: &[u32]) -> CallEnd {
        let is_err = matches!(
            Values::new(retval).next(),
            Some(Value::Formatted(text)) if text.starts_with("Err(")
        );
        CallEnd {
            duration: self.wall,
            end: self.end,
            has_failed: self.end != End::Returned || is_err,
        }
    }
}

/// Calls `then` with a call's values, in the order of [`fields`]. Without an outcome, the fields of
/// the call's end are [`ABSENT`].
#[inline]
pub(in crate::hook) fn with_values(
    outcome: Option<Outcome>,
    retval: &[u32],
    args: &[u32],
    then: impl FnOnce(&[Value<'_>]),
) {
    let ending = outcome.map_or([ABSENT; RETVAL], |Outcome { wall, busy, end }| {
        let nanos = |ticks| Value::Unsigned(clock::nanos_in(ticks));
        [
            nanos(wall),
            nanos(busy),
            Value::Bool(end == End::Panicked),
            Value::Bool(end == End::Cancelled),
            Value::Bool(end != End::Returned),
        ]
    });
    if retval.is_empty() && args.is_empty() {
        return then(&ending);
    }
    let mut values = [ABSENT; FIRST_ARG + MAX_ARGS];
    values[..RETVAL].copy_from_slice(&ending);
    values[RETVAL] = Values::new(retval).next().unwrap_or(ABSENT);
    values[FIRST_ARG..].iter_mut().zip(Values::new(args)).for_each(|(place, value)| *place = value);
    then(&values);
}
