//! The layer's place among the other layers of a subscriber.
//!
//! To tracing-subscriber, a layer without a filter wants every callsite. Adding one beside a
//! filtered log therefore creates spans that the log's filter had disabled, which changes
//! `Span::current()`, and it exposes the log to stale per-layer verdicts, which drop lines.
//! A layer with an ordinary per-layer filter changes the cached interest too.
//!
//! So our layer presents itself as one with a per-layer filter, but adds an interest only while
//! something is on. `Filtered` is the only way to do either, so this module builds small `Filtered`
//! layers for the purpose.

#![allow(unsafe_code)]

use std::any::TypeId;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tracing_core::field::FieldSet;
use tracing_core::subscriber::NoSubscriber;
use tracing_core::{Callsite, Dispatch, Interest, Kind, Level, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, Registry};

/// A per-layer filter that has this interest in every callsite.
#[derive(Debug)]
struct Vote(Interest);

impl<S> Filter<S> for Vote {
    fn enabled(&self, _: &Metadata<'_>, _: &Context<'_, S>) -> bool {
        true
    }

    fn callsite_enabled(&self, _: &'static Metadata<'static>) -> Interest {
        self.0.clone()
    }
}

#[derive(Debug)]
struct NoLayer;

impl<S: Subscriber> Layer<S> for NoLayer {}

type Voter = Filtered<NoLayer, Vote, Registry>;

/// Adds `interest` to this thread's sum over the per-layer filters, which the registry takes next.
fn add_interest(callsite: &'static Metadata<'static>, interest: Interest) {
    Voter::new(NoLayer, Vote(interest)).register_callsite(callsite);
}

/// A callsite that is never registered, for asking a registry a question.
struct Question;

static QUESTION: Metadata<'static> = Metadata::new(
    "question",
    "ftrace_sdk",
    Level::TRACE,
    None,
    None,
    None,
    FieldSet::new(&[], tracing_core::identify_callsite!(&Question)),
    Kind::HINT,
);

impl Callsite for Question {
    fn set_interest(&self, _: Interest) {}

    fn metadata(&self) -> &Metadata<'_> {
        &QUESTION
    }
}

/// A subscriber that disables every callsite.
fn disabled() -> impl Subscriber + Send + Sync {
    LevelFilter::OFF.with_subscriber(NoSubscriber::new())
}

/// A registry takes the sum of interests only if it has per-layer filters.
fn has_per_layer_filters(registry: &Registry) -> bool {
    add_interest(&QUESTION, Interest::never());
    let is_taken = registry.register_callsite(&QUESTION).is_never();
    // A global filter that says "never" discards a sum that was not taken.
    disabled().register_callsite(&QUESTION);
    is_taken
}

/// Has `tracing` ask every subscriber again about every callsite, and about its most verbose level.
pub fn rebuild_interest() {
    // With one subscriber, `tracing` asks this thread's default in its place. If that subscriber
    // is another thread's, every callsite would be disabled. After a second has been made, it asks
    // all that are alive.
    drop(Dispatch::new(disabled()));
    tracing_core::callsite::rebuild_interest_cache();
}

#[derive(Debug)]
pub struct Position {
    /// Answers the question "has this layer a per-layer filter?", whose type is private.
    marker: Voter,
    /// How often that has been asked since [`Self::attach`]: once as the layer is added to a
    /// subscriber, and again for each that is added after it. Never through a `reload::Layer`.
    asked: AtomicU32,
    /// `None` until the layer is added to a subscriber.
    below: Option<Below>,
}

/// What the layer was added to.
#[derive(Clone, Copy, Debug)]
struct Below {
    is_bare_registry: bool,
    has_filters: bool,
    /// Whether `and_then` had joined it to another layer.
    is_joined: bool,
    /// Where the layer was at the time.
    address: usize,
}

impl Position {
    pub fn new() -> Self {
        let marker = Voter::new(NoLayer, Vote(Interest::never()));
        Self { marker, asked: AtomicU32::new(0), below: None }
    }

    pub fn attach<S: Subscriber + for<'a> LookupSpan<'a>>(&mut self, subscriber: &mut S) {
        let registry = (&*subscriber as &dyn Subscriber).downcast_ref::<Registry>();
        let below = Below {
            is_bare_registry: TypeId::of::<S>() == TypeId::of::<Registry>(),
            has_filters: registry.is_some_and(has_per_layer_filters),
            is_joined: self.asked.swap(0, Relaxed) != 0,
            address: std::ptr::from_ref(self).addr(),
        };
        if below.is_bare_registry {
            // So that it takes our interest. Other subscribers may not support this, and panic.
            subscriber.register_filter();
        }
        self.below = Some(below);
    }

    /// False above layers that have no per-layer filter. There a plain layer changes nothing, and
    /// gets all that they get.
    fn poses_as_filtered(&self) -> bool {
        let Some(below) = self.below else { return true };
        // As the first layer it stands in for the registry, which counts as filtered only to the
        // layer directly above it. A `Vec` asks more often, but its layers never move.
        let is_far_below =
            self.asked.load(Relaxed) >= 2 && below.address != std::ptr::from_ref(self).addr();
        below.has_filters || below.is_joined || below.is_bare_registry && !is_far_below
    }

    /// Answers `Layer::downcast_raw` for any type but the layer's own.
    pub fn downcast(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the pointer is into `self`, and `Filtered` gives it only for a value's own type.
        let marker =
            unsafe { self.marker.downcast_raw(id) }.filter(|_| self.poses_as_filtered())?;
        self.asked.fetch_add(1, Relaxed);
        Some(marker)
    }

    #[inline]
    pub fn has_filters_below(&self) -> bool {
        self.below.is_some_and(|below| below.has_filters)
    }

    fn is_alone(&self) -> bool {
        let is_first =
            |below: Below| below.is_bare_registry && !below.has_filters && !below.is_joined;
        self.below.is_some_and(is_first) && self.asked.load(Relaxed) == 1
    }

    /// Whether a level hint of `OFF` leaves the subscriber's most verbose level as it is without
    /// this layer. Anywhere else that hint would silence the other layers. In particular, on a bare
    /// registry `a.and_then(b)` takes the hint of `b` alone.
    pub fn can_hint_off(&self) -> bool {
        let is_combined = |below: Below| !(below.is_bare_registry && below.is_joined);
        self.below.is_some_and(is_combined) && self.asked.load(Relaxed) != 0 && !self.is_alone()
    }

    /// Adds our interest in `callsite` to that of the per-layer filters.
    pub fn vote(&self, callsite: &'static Metadata<'static>, interest: Interest) {
        if self.below.is_some_and(|below| below.is_bare_registry || below.has_filters)
            && !self.is_alone()
        {
            add_interest(callsite, interest);
        }
    }
}
