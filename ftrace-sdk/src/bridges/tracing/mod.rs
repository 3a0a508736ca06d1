//! The crate `tracing`: spans are async calls, and events are events.

mod callsites;
mod fields;
mod interest;
mod names;
mod stack;

use std::any::TypeId;
use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use tracing_core::field::Visit;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::{LookupSpan, SpanRef};

use self::fields::MAX_FIELDS;
use crate::control::bridge::{BRIDGE, Bridge};
use crate::fs;
use crate::hook::call::probe::ABSENT;
use crate::hook::call::span::{SpanCall, is_idle, wants_args};
use crate::hook::record_event;
use crate::state::site::Site;
use crate::state::thread;
use crate::value::{ARGUMENT_TEXT, Value};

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
pub struct Layer(stack::Position);

impl Layer {
    /// This starts the tracer, as [`init`](crate::init) does.
    #[must_use]
    pub fn new() -> Self {
        let _suppressed = thread::suppress_mcount();
        // Before `init`, so that `FTRACE` can name spans and events that have not run yet.
        let _ = BRIDGE.set(Bridge {
            before_operation: callsites::clear_backlog,
            after_change: interest::refresh,
        });
        // Here and not at the first callsite, which starting the tracer might itself reach.
        fs::init();
        fs::retry_startup();
        interest::refresh();
        Self(stack::Position::new())
    }

    #[inline]
    fn may_meet_stale_verdicts(&self) -> bool {
        self.0.has_filters_below() && interest::is_active()
    }
}

impl Default for Layer {
    fn default() -> Self {
        Self::new()
    }
}

/// A span's call, among its extensions. It has a lock of its own so that other layers can read
/// theirs while a hook runs.
struct SpanExtension(Mutex<SpanCall>);

#[inline]
fn look_up<'a, S>(id: &Id, context: &'a Context<'_, S>) -> Option<SpanRef<'a, S>>
where
    S: Subscriber + for<'any> LookupSpan<'any>,
{
    if is_idle() { None } else { context.span(id) }
}

/// Stores `call` in `span`, unless another thread or a second ftrace layer already has.
fn attach<'a>(span: &SpanRef<'a, impl LookupSpan<'a>>, call: SpanCall) {
    let mut extensions = span.extensions_mut();
    if extensions.get_mut::<SpanExtension>().is_none() {
        extensions.insert(SpanExtension(Mutex::new(call)));
    }
}

/// False if `span` has no call.
fn with_call<'a>(span: &SpanRef<'a, impl LookupSpan<'a>>, act: impl FnOnce(&mut SpanCall)) -> bool {
    let extensions = span.extensions();
    let traced = extensions.get::<SpanExtension>();
    traced.map(|traced| act(&mut traced.0.lock().unwrap_or_else(PoisonError::into_inner))).is_some()
}

/// As [`with_call`]. A span that was made while its site was off gets a call once that is on.
fn with_call_if_on<'a>(span: &SpanRef<'a, impl LookupSpan<'a>>, act: fn(&mut SpanCall)) {
    if !with_call(span, act)
        && let Some(site) = site_if_on(span.metadata(), false)
    {
        attach(span, SpanCall::new(site, false));
        with_call(span, act);
    }
}

fn site_if_on(metadata: &'static Metadata<'static>, is_new: bool) -> Option<&'static Site> {
    callsites::site(metadata, is_new).filter(|site| site.is_on())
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
        self.0.attach(subscriber);
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        let _suppressed = thread::suppress_mcount();
        if callsites::register(metadata) {
            self.0.vote(metadata, Interest::sometimes());
        } else if interest::is_active() || !self.0.can_hint_off() {
            // The filters are now asked about callsites that they reject, and may leave a stale
            // "no" behind. This vote makes them judge each use of the callsites that they accept.
            self.0.vote(metadata, Interest::never());
        }
        // Any other answer would override the other layers' interest.
        Interest::always()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        (self.0.can_hint_off() && !interest::is_active()).then_some(LevelFilter::OFF)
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
            self.0.downcast(id)
        }
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let _suppressed = thread::suppress_mcount();
        let Some(site) = site_if_on(attributes.metadata(), true) else { return };
        let mut call = SpanCall::new(site, true);
        if wants_args(site) {
            let (count, record) =
                (site.info.args.len(), |visit: &mut dyn Visit| attributes.record(visit));
            fields::with_values(count, ARGUMENT_TEXT, record, |new| call.set_args(new));
        }
        if let Some(span) = look_up(id, &context) {
            attach(&span, call);
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let _suppressed = thread::suppress_mcount();
        let Some(span) = look_up(id, &context) else { return };
        if let Some(site) = site_if_on(span.metadata(), false).filter(|site| wants_args(site)) {
            let (count, record) =
                (site.info.args.len(), |visit: &mut dyn Visit| values.record(visit));
            fields::with_values(count, ARGUMENT_TEXT, record, |new| {
                with_call(&span, |call| call.set_args(new));
            });
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let _suppressed = thread::suppress_mcount();
        if let Some(span) = look_up(id, &context) {
            with_call_if_on(&span, SpanCall::enter);
        }
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        let _suppressed = thread::suppress_mcount();
        if let Some(span) = look_up(id, &context) {
            with_call(&span, SpanCall::exit);
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let _suppressed = thread::suppress_mcount();
        if let Some(span) = look_up(&id, &context) {
            with_call_if_on(&span, SpanCall::close);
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
        let record = |visit: &mut dyn Visit| event.record(visit);
        fields::with_values(point.fields.len() - 1, usize::MAX, record, |fields| {
            let mut values = [Value::Str(event.metadata().level().as_str()); 1 + MAX_FIELDS];
            for (value, field) in values[1..].iter_mut().zip(fields) {
                *value = field.unwrap_or(ABSENT);
            }
            record_event(point, &values[..=fields.len()]);
        });
    }
}
