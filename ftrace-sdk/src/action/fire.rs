//! Running triggers around the record of what set them off.

use super::{Action, Trigger};
use crate::buffer::Pen;
use crate::record::encode::Tag;
use crate::sys;
use crate::value::Value;

/// Runs those of one instance's `triggers` whose conditions hold for `values`, and calls `record`.
///
/// A trigger that stops tracing or takes a snapshot acts first, and hands `record` a pen that
/// still reaches the stopped trace. So no other thread gets a record in after the cause.
/// Only the first 64 triggers run; the files take fewer.
#[inline]
pub fn around(
    triggers: &[Trigger],
    values: &[Value<'_>],
    pen: Pen,
    tag: Tag,
    record: impl FnOnce(Pen),
) {
    let mut due = 0;
    for (index, trigger) in triggers.iter().take(64).enumerate() {
        let holds = !trigger.is_spent()
            && trigger.condition.as_ref().is_none_or(|condition| condition.holds(values));
        due |= u64::from(holds) << index;
    }
    if due == 0 {
        return record(pen);
    }
    let due = Due { triggers, bits: due };
    let (pen, records) = before(due, pen);
    record(pen);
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

    /// Has the first of the triggers with this action that can act do so: twice would undo it.
    fn once<T>(self, action: &Action, act: impl Fn() -> Option<T>) -> Option<T> {
        self.iter()
            .filter(|trigger| trigger.action.is(action))
            .find_map(|trigger| trigger.counted(&act))
    }
}

/// Gives the pen for the cause's record, and whether that pen records at all.
#[cold]
fn before(due: Due<'_>, pen: Pen) -> (Pen, bool) {
    let buffer = pen.buffer();
    let ring = &buffer.ring;
    if !ring.is_on() {
        due.once(&Action::TraceOn, || ring.start().then_some(()));
    }
    let is_on = ring.is_on();
    let into_snapshot = due.once(&Action::Snapshot, || ring.snapshot());
    let past_stop = if is_on { due.once(&Action::TraceOff, || ring.stop()) } else { None };
    (into_snapshot.or(past_stop).map_or(pen, |writer| buffer.pen_through(writer)), is_on)
}

#[cold]
fn after(due: Due<'_>, pen: Pen, records: bool, tag: Tag) {
    if records {
        due.once(&Action::Stacktrace, || {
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
