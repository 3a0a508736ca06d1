//! Running triggers around the record of what set them off.

use super::{Action, Trigger};
use crate::buffer::{Cause, Pen, Taking};
use crate::record::encode::Tag;
use crate::sys;
use crate::value::Value;

/// Runs those of one instance's `triggers` whose conditions hold for `values`, and calls `record`.
///
/// A trigger that stops tracing or takes a snapshot acts first, and hands `record` a pen that
/// still reaches the stopped trace. So no other thread gets a record in after the cause. `record`
/// is also told whether it writes into a snapshot, which `cause` is then kept with.
/// Only the first 64 triggers run; the files take fewer.
#[inline]
pub fn around(
    triggers: &[Trigger],
    values: &[Value<'_>],
    pen: Pen,
    tag: Tag,
    cause: &dyn Fn() -> Cause,
    record: impl FnOnce(Pen, bool),
) {
    let mut due = 0;
    for (index, trigger) in triggers.iter().take(64).enumerate() {
        let holds = !trigger.is_spent()
            && trigger.condition.as_ref().is_none_or(|condition| condition.holds(values));
        due |= u64::from(holds) << index;
    }
    if due == 0 {
        return record(pen, false);
    }
    let due = Due { triggers, bits: due };
    let (pen, records, taking) = before(due, pen, cause);
    record(pen, taking.is_some());
    drop(taking);
    after(due, pen, records, tag);
}

#[derive(Clone, Copy)]
struct Due<'a> {
    triggers: &'a [Trigger],
    bits: u64,
}

impl<'a> Due<'a> {
    fn iter(self) -> impl Iterator<Item = &'a Trigger> {
        let numbered = self.triggers.iter().take(64).enumerate();
        numbered.filter(move |(index, _)| self.bits >> index & 1 == 1).map(|(_, trigger)| trigger)
    }

    /// Runs `act` for the triggers with this action until it succeeds. Acting twice could undo it.
    fn once<T>(self, action: &Action, act: impl Fn(&Trigger) -> Option<T>) -> Option<T> {
        self.iter()
            .filter(|trigger| trigger.action.is(action))
            .find_map(|trigger| trigger.counted(|| act(trigger)))
    }
}

/// Gives the pen for the cause's record, whether tracing is on for it, and any snapshot taken.
#[cold]
fn before(due: Due<'_>, pen: Pen, cause: &dyn Fn() -> Cause) -> (Pen, bool, Option<Taking>) {
    let buffer = pen.buffer();
    let ring = &buffer.ring;
    if !ring.is_on() {
        due.once(&Action::TraceOn, |_| ring.start().then_some(()));
    }
    // A stopped trace is someone's evidence, and a snapshot would move it out of `trace`.
    if !ring.is_on() {
        return (pen, false, None);
    }
    let taking = due.once(&Action::Snapshot, |trigger| {
        pen.take_snapshot(cause(), trigger.condition_key().map_or(0, |key| key.0))
    });
    let past_stop = due.once(&Action::TraceOff, |_| ring.stop());
    let past_stop = past_stop.map(|writer| buffer.pen_through(writer));
    (taking.as_ref().map(|taking| taking.pen).or(past_stop).unwrap_or(pen), true, taking)
}

#[cold]
fn after(due: Due<'_>, pen: Pen, records: bool, tag: Tag) {
    if records {
        due.once(&Action::Stacktrace, |_| {
            pen.write_stack(tag);
            Some(())
        });
    }
    for trigger in due.iter() {
        let (dump, cpu) = match trigger.action {
            Action::Dump(dump) => (dump, None),
            Action::CpuDump(dump) => (dump, Some(ftrace_ring::current_cpu())),
            Action::EnableEvent(switch) | Action::DisableEvent(switch) => {
                let on = matches!(trigger.action, Action::EnableEvent(_));
                if switch.is_on() != on {
                    trigger.counted(|| switch.set(on).then_some(()));
                }
                continue;
            }
            _ => continue,
        };
        trigger.counted(|| {
            sys::keeping_errno(|| dump(pen.buffer(), cpu));
            Some(())
        });
    }
}
