//! Switching a span makes `tracing` ask the program's layers again, which may take any time.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tracing::subscriber::Interest;
use tracing::{Metadata, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

use super::*;
use crate::support::passes_in_child;

/// Runs once, when the background worker next asks the program's layers about a callsite.
static ON_WORKER: Mutex<Option<fn()>> = Mutex::new(None);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

struct Own;

impl<S: Subscriber> tracing_subscriber::Layer<S> for Own {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        if std::thread::current().name() == Some("ftrace-worker")
            && let Some(act) = ON_WORKER.try_lock().ok().and_then(|mut act| act.take())
        {
            HAS_BEGUN.store(true, SeqCst);
            act();
        }
        Interest::always()
    }
}

/// Runs `test` in a process of its own, whose log wants no span.
#[track_caller]
pub fn with_quiet_log(test: impl FnOnce()) {
    passes_in_child(&[], || {
        let (log, layer) = (Own.with_filter(LevelFilter::INFO), ftrace_sdk::bridges::Layer::new());
        tracing_subscriber::registry().with(log).with(layer).init();
        let _turn = governed(LEAST);
        // A callsite that the log wants, and that `Own` is therefore asked about.
        tracing::info!("started");
        test();
    });
}

#[traced(root)]
pub fn lookups() {
    (0..50).for_each(|_| tracing::debug_span!("lookup").in_scope(|| {}));
}

/// Returns once the worker has begun `act`, in the middle of muting the span `lookup`.
pub fn while_muting(act: fn()) {
    *ON_WORKER.lock().unwrap() = Some(act);
    work_until("the worker asks the layers", lookups, || HAS_BEGUN.load(SeqCst));
}

pub fn linger() {
    std::thread::sleep(Duration::from_millis(300));
}

#[test]
fn a_write_that_meets_the_governor_returns_with_its_spans_on() {
    with_quiet_log(|| {
        while_muting(linger);
        set("overhead_budget", "0");
        // Each span has a line for its poll, and one for its close.
        assert_eq!(recorded("lookup", lookups), 100);
    });
}

#[test]
fn a_layer_can_write_while_it_is_asked() {
    with_quiet_log(|| {
        while_muting(|| set("overhead_budget", "0"));
        work_until("it has written", || {}, || get("overhead_budget").starts_with("0\n"));
        work_until("the span is on", || {}, || recorded("lookup", lookups) == 100);
    });
}
