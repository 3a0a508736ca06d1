//! `#[trace]` under a root span for each request. Its collector, which turns spans into records for
//! a reporter, runs on another thread; `flush` waits for it, and so brings its work into the time.
//! The reporter only counts.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};
use fastrace::local::LocalSpan;
use fastrace::{Event, Span};

use super::Tracer;
use crate::bodies::{AsyncBody, Body};

static IS_ON: AtomicBool = AtomicBool::new(false);
static REPORTED: AtomicU64 = AtomicU64::new(0);

pub struct Fastrace;

impl Reporter for Fastrace {
    fn report(&mut self, spans: Vec<SpanRecord>) {
        let count = |span: &SpanRecord| usize::from(span.name != "request") + span.events.len();
        REPORTED.fetch_add(spans.iter().map(count).sum::<usize>() as u64, Relaxed);
    }
}

impl Tracer for Fastrace {
    const NAME: &str = "fastrace";
    const RECORDS_A_SPAN: u64 = 1;
    const SPANS_EACH_POLL: bool = false;

    fn switch(on: bool) {
        static INSTALL: Once = Once::new();
        // Left to its timer, the collector would do some of a batch's work outside of the batch.
        let config = Config::default().report_interval(Duration::from_secs(3600));
        INSTALL.call_once(|| fastrace::set_reporter(Self, config));
        IS_ON.store(on, Relaxed);
    }

    /// To be off is to have no root span.
    fn request(calls: impl FnOnce()) {
        let root = IS_ON.load(Relaxed).then(|| Span::root("request", SpanContext::random()));
        let _parent = root.as_ref().map(Span::set_local_parent);
        calls();
    }

    fn collect() {
        fastrace::flush();
    }

    fn count(work: &dyn Fn()) -> u64 {
        let before = REPORTED.load(Relaxed);
        work();
        REPORTED.load(Relaxed) - before
    }

    #[fastrace::trace(short_name = true)]
    #[inline(never)]
    fn call<B: Body>(n: u64) -> u64 {
        B::run(n)
    }

    #[fastrace::trace(short_name = true)]
    async fn async_call<B: AsyncBody>(polls: u64) {
        B::run::<Self>(polls).await;
    }

    /// Its values are strings.
    fn message(a: u64, b: u64) {
        let event =
            Event::new("pair").with_properties(|| [("a", a.to_string()), ("b", b.to_string())]);
        LocalSpan::add_event(event);
    }
}
