//! An event happens: each instance that watches it filters, records, counts and triggers.

use std::sync::Arc;

use super::plan::{self, Threads};
use crate::action::{self, Switch, Trigger};
use crate::buffer::{self, Buffer, Pen};
use crate::event::Tracepoint;
use crate::event::hist::Histogram;
use crate::expr::Expr;
use crate::record::encode::{self, Tag};
use crate::value::{Encoder, Value};

/// What one instance asks of one event.
pub struct Watcher {
    pub buffer: &'static Buffer,
    pub switch: Switch,
    /// `None` for all.
    pub threads: Option<Arc<Threads>>,
    pub filter: Option<Arc<Expr>>,
    /// Whether a stack trace follows each record.
    pub stacktrace: bool,
    pub triggers: Vec<Trigger>,
    pub histograms: Vec<Histogram>,
}

/// The watchers of one event.
pub type Watchers = Arc<[Watcher]>;

/// Records one occurrence of `point`, whose fields have these `values`.
#[inline(never)]
pub fn record_event(point: &'static Tracepoint, values: &[Value<'_>]) {
    let Some(id) = point.id_if_on() else { return };
    let Some(plan) = plan::current() else { return buffer::top().ring.count_dropped() };
    if let Some(Some(watchers)) = plan.events.get(id as usize) {
        tell(watchers, id, values, plan.thread().tid(), None);
    }
}

/// `ticks` is the time, if the caller has read it.
#[inline(always)]
pub(super) fn tell(
    watchers: &[Watcher],
    id: u32,
    values: &[Value<'_>],
    tid: u32,
    ticks: Option<u64>,
) {
    for watcher in watchers {
        if watcher.threads.as_ref().is_some_and(|threads| !threads.admits(tid)) {
            continue;
        }
        let is_wanted = watcher.switch.is_on()
            && watcher.filter.as_ref().is_none_or(|filter| filter.holds(values));
        let (pen, tag) = (watcher.buffer.pen(), Tag::new(tid));
        let pen = ticks.map_or(pen, |ticks| pen.at(ticks));
        let record = |pen| {
            if is_wanted {
                write(pen, tag, id, values);
                watcher.follow_with_stack(pen, tag);
            }
        };
        if watcher.triggers.is_empty() && watcher.histograms.is_empty() {
            record(pen);
        } else {
            watcher.around(values, pen, tag, record);
        }
    }
}

impl Watcher {
    /// Counts the event and runs its triggers, around `record`.
    #[inline(never)]
    pub(super) fn around(
        &self,
        values: &[Value<'_>],
        pen: Pen,
        tag: Tag,
        record: impl FnOnce(Pen),
    ) {
        self.histograms.iter().for_each(|histogram| histogram.count(values));
        action::around(&self.triggers, values, pen, tag, record);
    }

    #[inline(always)]
    pub(super) fn follow_with_stack(&self, pen: Pen, tag: Tag) {
        // Unwinding is dear, so it is spared while tracing is off.
        if self.stacktrace && self.buffer.ring.is_on() {
            pen.write_stack(tag);
        }
    }
}

#[inline(never)]
fn write(pen: Pen, tag: Tag, id: u32, values: &[Value<'_>]) {
    let mut encoder = Encoder::new(values.len(), usize::MAX);
    values.iter().for_each(|&value| encoder.value(value));
    pen.write(encoder.behind(encode::event(tag, id)));
}
