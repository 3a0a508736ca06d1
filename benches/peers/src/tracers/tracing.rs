//! `#[instrument]` under the registry. `tracing` keeps nothing itself, so the layer here does about
//! the least that gives a timeline: it stamps a span's start and end into a ring of the thread's
//! own. It formats nothing, and does not stamp polls.

use std::cell::RefCell;
use std::fmt::Debug;
use std::hint::black_box;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id};
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::Tracer;
use crate::bodies::{AsyncBody, Body};

const RING: usize = 1 << 15;

static IS_ON: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// How many records there have been, and the newest of them.
    static RECORDS: RefCell<(usize, Vec<(Instant, Words)>)> =
        RefCell::new((0, vec![(Instant::now(), Words([0; 2])); RING]));
}

#[derive(Clone, Copy)]
struct Words([u64; 2]);

impl Words {
    fn keep(self) {
        RECORDS.with_borrow_mut(|(count, ring)| {
            ring[*count % RING] = (Instant::now(), self);
            *count += 1;
        });
    }
}

impl Visit for Words {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0[field.index()] = value;
    }

    fn record_debug(&mut self, field: &Field, _: &dyn Debug) {
        unreachable!("{field} is not an integer");
    }
}

pub struct Tracing;

impl<S: Subscriber> Layer<S> for Tracing {
    /// The first thing that a site looks at, and so the cheapest way to be off.
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(if IS_ON.load(Relaxed) { LevelFilter::INFO } else { LevelFilter::OFF })
    }

    fn on_new_span(&self, span: &Attributes<'_>, id: &Id, _: Context<'_, S>) {
        Words([id.into_u64(), std::ptr::from_ref(span.metadata()).addr() as u64]).keep();
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        Words([id.into_u64(), 0]).keep();
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut words = Words([0; 2]);
        event.record(&mut words);
        words.keep();
    }
}

impl Tracer for Tracing {
    const NAME: &str = "tracing";
    const RECORDS_A_SPAN: u64 = 2;
    const SPANS_EACH_POLL: bool = false;

    fn switch(on: bool) {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Self))
                .expect("the only subscriber");
        });
        IS_ON.store(on, Relaxed);
        tracing::callsite::rebuild_interest_cache();
    }

    fn count(work: &dyn Fn()) -> u64 {
        let count = || RECORDS.with_borrow(|records| black_box(records).0 as u64);
        let before = count();
        work();
        count() - before
    }

    #[tracing::instrument(skip_all)]
    #[inline(never)]
    fn call<B: Body>(n: u64) -> u64 {
        B::run(n)
    }

    #[tracing::instrument(skip_all)]
    async fn async_call<B: AsyncBody>(polls: u64) {
        B::run::<Self>(polls).await;
    }

    fn message(a: u64, b: u64) {
        tracing::info!(a, b);
    }
}
