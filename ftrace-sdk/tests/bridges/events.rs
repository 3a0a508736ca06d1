use std::fmt;
use std::sync::{Arc, Mutex};

use ftrace_sdk::bridges::Layer;
use tracing::{Level, debug, info, warn};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

use crate::fresh;
use crate::support::{get, passes_in_child, records, set, stat};

#[test]
fn an_event_is_listed_and_filtered_with_its_level_and_message() {
    let _turn = fresh();
    let (line, emit) = (line!(), |rows: u64| warn!(target: "shop::db", rows, level = 2, "a\nb"));
    emit(9);
    assert!(get("available_events").contains(&format!("shop:db_{line}\n")));
    set(&format!("events/shop/db_{line}/filter"), r#"rows > 5 && level == "WARN""#);
    set("set_event", "shop:*");
    (5..7).for_each(emit);
    // The choice takes in an event that is listed later, from its first occurrence.
    info!(name: "paid", target: "shop", ok = true, bytes = &[1u8, 2][..], wide = 1u128 << 64);
    assert_eq!(
        records("trace"),
        [
            &format!(r"db_{line}: level=WARN message=a\nb rows=6 level_=2"),
            "paid: level=INFO ok=true bytes=0102 wide=18446744073709551616"
        ]
    );
}

struct Shown(fn());

impl fmt::Debug for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0();
        f.write_str("shown")
    }
}

#[test]
fn a_value_is_formatted_only_while_on_and_can_do_no_harm() {
    fn emit(shown: fn()) {
        info!(name: "risky", first = 1, value = ?Shown(shown), last = 2);
    }
    fn forever() {
        emit(forever);
    }
    let _turn = fresh();
    emit(|| std::process::abort());
    set("set_event", "risky");
    emit(|| std::panic::resume_unwind(Box::new(())));
    emit(forever);
    assert_eq!(
        records("trace"),
        [
            "risky: level=INFO first=1 value=<panic> last=",
            "risky: level=INFO first=1 value=shown last=2"
        ]
    );
    assert_eq!(stat("", "dropped events"), 0);
}

#[test]
fn the_endpoints_thread_records_nothing() {
    let _turn = fresh();
    let emit = || tracing::info_span!("serving").in_scope(|| info!(name: "sent", "bytes"));
    emit();
    set("set_event", "sent");
    set("current_tracer", "function_graph");
    ftrace_sdk::__private::spawn_thread("muted", emit).unwrap().join().unwrap();
    assert_eq!((records("trace").len(), stat("", "dropped events")), (0, 0));
}

#[derive(Clone, Default)]
struct Printed(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Printed {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn other_layers_get_what_they_got_without_it() {
    fn printed(layer: impl Fn() -> Option<Layer>) -> String {
        let printed = Printed::default();
        let writer = || {
            let printed = printed.clone();
            move || printed.clone()
        };
        let own = || tracing_subscriber::fmt::layer().without_time().with_writer(writer());
        let emit = || {
            let _spans = (
                tracing::info_span!("seen", id = 1).entered(),
                tracing::debug_span!("unseen").entered(),
            );
            debug!(name: "quiet", "detail");
            info!("news");
        };
        let registry = tracing_subscriber::registry;
        let with = tracing::subscriber::with_default;
        let whole = tracing_subscriber::fmt().without_time().with_max_level(Level::INFO);
        let subscribers: [Box<dyn tracing::Subscriber + Send + Sync>; 3] = [
            Box::new(registry().with(own().with_filter(LevelFilter::INFO)).with(layer())),
            Box::new(registry().with(own()).with(LevelFilter::INFO).with(layer())),
            Box::new(whole.with_writer(writer()).finish().with(layer())),
        ];
        subscribers.into_iter().for_each(|subscriber| with(subscriber, emit));
        String::from_utf8(printed.0.lock().unwrap().clone()).unwrap()
    }
    passes_in_child(&[], || {
        let without = printed(|| None);
        assert_eq!(without.matches("seen{id=1}: bridges::events: news\n").count(), 3, "{without}");
        assert_eq!(printed(|| Some(Layer::new())), without);
        set("set_event", "quiet");
        set("current_tracer", "function_graph");
        assert_eq!(printed(|| Some(Layer::new())), without);
        // Only a filter of the other layer's own lets more through to this one.
        assert_eq!(get("trace").matches("message=detail").count(), 1);
    });
}
