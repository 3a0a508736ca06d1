use std::sync::Mutex;

use ftrace_sdk::bridges::Logger;
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::support::{passes_in_child, records, set};

static GOT: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Own;

impl Log for Own {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        GOT.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {
        GOT.lock().unwrap().push("flush".to_owned());
    }
}

fn install() {
    log::set_logger(Box::leak(Box::new(Logger::new(Own, LevelFilter::Info)))).unwrap();
    log::set_max_level(LevelFilter::Trace);
}

#[test]
fn the_ring_gets_what_is_enabled_and_the_programs_logger_what_it_always_did() {
    passes_in_child(&[], || {
        install();
        log::info!("while off");
        assert!(log::log_enabled!(Level::Info) && !log::log_enabled!(Level::Debug));
        set("events/log/filter", r#"target ~ "d*""#);
        set("set_event", "log:debug log:error");
        assert!(log::log_enabled!(Level::Debug) && !log::log_enabled!(Level::Trace));
        log::debug!(target: "db", "{} rows", 3);
        log::debug!(target: "web", "filtered");
        log::info!(target: "db", "not enabled");
        log::error!(target: "db", "both");
        log::logger().flush();
        assert_eq!(
            records("trace"),
            [
                "debug: level=DEBUG target=db message=3 rows",
                "error: level=ERROR target=db message=both"
            ]
        );
        assert_eq!(*GOT.lock().unwrap(), ["while off", "not enabled", "both", "flush"]);
    });
}

#[test]
fn the_variable_can_enable_a_level() {
    passes_in_child(&[("FTRACE", "trace_event=log:trace")], || {
        install();
        log::trace!(target: "app", "early");
        assert_eq!(records("trace"), ["trace: level=TRACE target=app message=early"]);
    });
}
