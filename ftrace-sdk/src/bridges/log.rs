//! The crate `log`: an event for each level.

use std::sync::Once;

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::control::{bridge, control};
use crate::fs;
use crate::hook::event::bridged;
use crate::state::event::Tracepoint;
use crate::state::thread;
use crate::value::{Encoder, Field, Kind, Value};

const FIELDS: &[Field] = &[
    Field { name: "level", kind: Kind::Str },
    Field { name: "target", kind: Kind::Str },
    Field { name: "message", kind: Kind::Str },
];

const fn point(name: &'static str) -> Tracepoint {
    Tracepoint::new("log", name, FIELDS, None)
}

static POINTS: [Tracepoint; 5] =
    [point("error"), point("warn"), point("info"), point("debug"), point("trace")];

static LISTED: Once = Once::new();

/// Whether the program has made a [`Logger`].
#[cfg(feature = "tracing")]
pub(super) fn is_made() -> bool {
    LISTED.is_completed()
}

fn point_of(level: Level) -> &'static Tracepoint {
    &POINTS[level as usize - Level::Error as usize]
}

/// A logger that records the events `log:error` to `log:trace`, around the program's own.
///
/// ```
/// # struct Own;
/// # impl log::Log for Own {
/// #     fn enabled(&self, _: &log::Metadata) -> bool { true }
/// #     fn log(&self, _: &log::Record) {}
/// #     fn flush(&self) {}
/// # }
/// use ftrace_sdk::{bridges::Logger, fs};
/// use log::LevelFilter;
///
/// log::set_logger(Box::leak(Box::new(Logger::new(Own, LevelFilter::Info)))).unwrap();
/// log::set_max_level(LevelFilter::Debug); // the most that can be recorded
///
/// fs::write("set_event", "log:debug")?;
/// log::debug!("cache miss"); // recorded, but not passed to `Own`
/// assert!(fs::read_to_string("trace")?.contains("message=cache miss"));
/// # Ok::<(), fs::Error>(())
/// ```
#[derive(Debug)]
pub struct Logger<L> {
    inner: L,
    level: LevelFilter,
}

impl<L: Log> Logger<L> {
    /// Wraps `inner`, which gets what it would if `level` were [`log::max_level`].
    ///
    /// This starts the tracer, as [`init`](crate::init) does.
    pub fn new(inner: L, level: LevelFilter) -> Self {
        let _suppressed = thread::suppress_mcount();
        // Listed first, so that `FTRACE` can name them.
        LISTED.call_once(|| POINTS.iter().for_each(|point| _ = control().add_event(point)));
        fs::init();
        fs::retry_startup();
        bridge::after_change();
        Self { inner, level }
    }
}

impl<L: Log> Log for Logger<L> {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        point_of(metadata.level()).is_on()
            || metadata.level() <= self.level && self.inner.enabled(metadata)
    }

    fn log(&self, record: &Record<'_>) {
        // The program's logger goes first, because some values can be formatted only once.
        if record.level() <= self.level {
            self.inner.log(record);
        }
        if point_of(record.level()).is_on() {
            record_log(record);
        }
    }

    fn flush(&self) {
        self.inner.flush();
    }
}

#[inline(never)]
fn record_log(record: &Record<'_>) {
    let _suppressed = thread::suppress_mcount();
    let mut encoder = Encoder::new(3, usize::MAX);
    let is_captured = bridged::capture(&mut encoder, |encoder| {
        encoder.value(Value::Str(record.level().as_str()));
        encoder.value(Value::Str(record.target()));
        encoder.debug(record.args());
    });
    if is_captured {
        bridged::record(point_of(record.level()), &encoder);
    }
}
