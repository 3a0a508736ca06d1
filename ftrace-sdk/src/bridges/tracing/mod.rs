//! The crate `tracing`: spans are async calls, and events are events.

mod callsites;
mod fields;
mod interest;
mod names;
mod spans;
mod stack;

use std::any::TypeId;
use std::cell::Cell;

use tracing_core::field::Visit;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use self::fields::Layout;
use self::spans::{Slot, SpanTable};
use crate::control::bridge::{self, BRIDGE, Bridge};
use crate::fs;
use crate::hook::call::span::{SpanCall, is_any_site_on, wants_args};
use crate::hook::event::bridged;
use crate::state::thread;

/// A layer that makes each span a traced function, and each event an event.
///
/// While nothing is traced, the other layers get exactly what they get without it. A span or an
/// event that is switched on is created even if their own filters leave it out. Add this layer
/// last, because some values can be formatted only once. It needs tracing-subscriber 0.3.
///
/// ```
/// use ftrace_sdk::{bridges::Layer, fs};
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(Layer::new()).init();
///
/// fs::write("current_tracer", "function_graph")?;
/// tracing::info_span!("checkout", items = 3).in_scope(|| {});
/// assert!(fs::read_to_string("trace")?.contains("checkout(items=3)"));
/// # Ok::<(), fs::Error>(())
/// ```
#[derive(Debug)]
pub struct Layer {
    position: stack::Position,
    spans: SpanTable<SpanCall>,
}

impl Layer {
    /// This starts the tracer, as [`init`](crate::init) does.
    #[must_use]
    pub fn new() -> Self {
        let _suppressed = thread::suppress_mcount();
        // Before `init`, so that `FTRACE` can name spans and events that have not run yet.
        let _ = BRIDGE
            .set(Bridge { before_operation: callsites::clear_backlog, refresh: interest::refresh });
        // Here and not at the first callsite, which starting the tracer might itself reach.
        fs::init();
        fs::retry_startup();
        bridge::after_change();
        Self { position: stack::Position::new(), spans: SpanTable::new() }
    }

    #[inline]
    fn may_meet_stale_verdicts(&self) -> bool {
        self.position.has_filters_below() && interest::is_active()
    }

    /// The slot of the span `id`. One that was made while nothing was on gets it once its site is on.
    #[inline(always)]
    fn slot_if_on<S>(&self, id: &Id, context: &Context<'_, S>) -> Option<&Slot<SpanCall>>
    where
        S: Subscriber + for<'any> LookupSpan<'any>,
    {
        self.spans.find(id).or_else(|| is_any_site_on().then(|| self.adopt(id, context))?)
    }

    #[inline(never)]
    fn adopt<S>(&self, id: &Id, context: &Context<'_, S>) -> Option<&Slot<SpanCall>>
    where
        S: Subscriber + for<'any> LookupSpan<'any>,
    {
        let span = context.span(id)?;
        let site = callsites::site(span.metadata(), false).filter(|site| site.is_on())?;
        // Held as a lock, so that threads which enter the span at once give it one slot.
        let _alone = span.extensions_mut();
        if self.spans.find(id).is_none() {
            self.spans.insert(id).start(site, false, &[]);
        }
        self.spans.find(id)
    }
}

impl Default for Layer {
    fn default() -> Self {
        Self::new()
    }
}

thread_local! {
    /// Identifies the callsite that the per-layer filters have judged last on this thread.
    static LAST_JUDGED: Cell<usize> = const { Cell::new(0) };
}

fn address(metadata: &Metadata<'_>) -> usize {
    std::ptr::from_ref(metadata.callsite().0.metadata()).addr()
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Layer {
    fn on_layer(&mut self, subscriber: &mut S) {
        let _suppressed = thread::suppress_mcount();
        self.position.attach(subscriber);
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        let _suppressed = thread::suppress_mcount();
        if callsites::register(metadata) {
            self.position.vote(metadata, Interest::sometimes());
        } else if interest::is_active() || !self.position.can_hint_off() {
            // The filters are now asked about callsites that they reject, and may leave a stale
            // "no" behind. This vote makes them judge each use of the callsites that they accept.
            self.position.vote(metadata, Interest::never());
        }
        // Any other answer would override the other layers' interest.
        Interest::always()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        (self.position.can_hint_off() && !interest::is_active()).then_some(LevelFilter::OFF)
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        if self.may_meet_stale_verdicts() {
            LAST_JUDGED.set(address(metadata));
        }
        true
    }

    fn event_enabled(&self, event: &Event<'_>, context: Context<'_, S>) -> bool {
        // Fields are evaluated after the filters have judged their event. If that logs something,
        // the verdicts are overwritten, and an event that only we want would reach the log.
        if self.may_meet_stale_verdicts() && LAST_JUDGED.replace(0) != address(event.metadata()) {
            return context.enabled(event.metadata());
        }
        true
    }

    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if id == TypeId::of::<Self>() {
            Some(std::ptr::from_ref(self).cast())
        } else {
            self.position.downcast(id)
        }
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, _: Context<'_, S>) {
        let _suppressed = thread::suppress_mcount();
        let Some(site) = callsites::site(attributes.metadata(), true) else { return };
        // A span that is off gets a slot too, which is cheaper than asking the registry about it
        // each time that it is entered.
        if !is_any_site_on() {
            return;
        }
        let start = |args: &[u32]| self.spans.insert(id).start(site, site.is_on(), args);
        if wants_args(site) {
            let record = |visit: &mut dyn Visit| attributes.record(visit);
            fields::visit(Layout::of_span(site), record, |new| start(new.over(&[]).encoded()));
        } else {
            start(&[]);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        let _suppressed = thread::suppress_mcount();
        let Some(slot) = self.spans.find(id) else { return };
        // Unlocked while the values are formatted, which runs the program's code.
        let Some(site) = slot.lock().map(|call| call.site()) else { return };
        if wants_args(site) {
            let record = |visit: &mut dyn Visit| values.record(visit);
            fields::visit(Layout::of_span(site), record, |new| {
                let Some(mut call) = slot.lock() else { return };
                let args = new.over(call.args());
                call.set_args(args.encoded());
            });
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let _suppressed = thread::suppress_mcount();
        if let Some(mut call) = self.slot_if_on(id, &context).and_then(Slot::lock) {
            call.enter();
        }
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        let _suppressed = thread::suppress_mcount();
        if let Some(mut call) = self.spans.find(id).and_then(Slot::lock) {
            call.exit();
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let _suppressed = thread::suppress_mcount();
        if let Some(slot) = self.slot_if_on(&id, &context) {
            slot.remove(SpanCall::close);
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let _suppressed = thread::suppress_mcount();
        let Some(point) = callsites::point(event.metadata()).filter(|point| point.is_on()) else {
            return;
        };
        // tracing-log forwards records of `log` under this name. Our logger has those already.
        #[cfg(feature = "log")]
        if super::log::is_made() && event.metadata().name() == "log event" {
            return;
        }
        let layout = Layout::of_event(point, event.metadata().level());
        let record = |visit: &mut dyn Visit| event.record(visit);
        fields::visit(layout, record, |new| bridged::record(point, new.over(&[])));
    }
}
