//! The latency tracers' files.

use std::sync::atomic::Ordering::Relaxed;

use super::selecting::micros;
use crate::control::Instance;
use crate::error::{Error, Result};
use crate::fs::input::Input;
use crate::fs::row::{FileContext, Row};
use crate::hook::measure::latency::LatencyKind;
use crate::state::clock;
use crate::sys::{Policy, scheduler};
use crate::trigger::expr::number;

pub fn rows() -> Vec<Row> {
    let max = Row::new(
        "tracing_max_latency",
        "The latency tracer's worst case, in microseconds. Write 0 to seek a new one.",
    )
    .line(|at| match at.instance().latency.worst.max.load(Relaxed) {
        0 => 0,
        // Rounds off what the conversion to ticks and back has lost.
        ticks => clock::nanos_in(ticks.saturating_add(1)).saturating_add(1) / 1000,
    })
    .acts(|at, input| {
        time(input)
            .map(|nanos| at.instance().latency.worst.max.store(clock::ticks_in(nanos), Relaxed))
    });
    let hwlat = [
        Row::top("hwlat_detector/width", "For how many microseconds of each window `hwlat` spins.")
            .line(|at| micros(at.control.detector.0.width.load(Relaxed)))
            .acts(|at, input| set_detector(at, Some(time(input)?), None)),
        Row::top("hwlat_detector/window", "The microseconds from one of its spins to the next.")
            .line(|at| micros(at.control.detector.0.window.load(Relaxed)))
            .acts(|at, input| set_detector(at, None, Some(time(input)?))),
    ];
    std::iter::once(max).chain(hwlat.into_iter().filter(|_| scheduler::IS_SUPPORTED)).collect()
}

/// What `trace` says in place of a worst case, while the latency tracer has measured nothing.
pub fn nothing_found(instance: &Instance) -> Option<String> {
    if instance.latency.worst.max.load(Relaxed) != 0 {
        return None;
    }
    let tracer = instance.tracer;
    let mut text = format!("# tracer: {}\n#\n# Nothing has been found yet.\n", tracer.name);
    text.extend(tracer.latency_kinds.iter().map(|kind| match kind {
        LatencyKind::Section => {
            "# A lock is timed only if its guard is wrapped: ftrace_sdk::Critical::new(guard).\n"
        }
        LatencyKind::Poll => "# A poll is timed only if it is of a traced async function.\n",
        LatencyKind::Wakeup => "# A wakeup is timed only if it is of a traced async function.\n",
    }));
    if tracer.policy != Policy::Normal {
        text += "# Threads without a real-time or deadline policy are left out: try `wakeup`.\n";
    }
    if instance.threshold_nanos != 0 {
        text += "# Cases shorter than tracing_thresh are left out.\n";
    }
    if !instance.buffer().ring.is_on() {
        text += "# Recording is stopped: write 1 to tracing_on.\n";
    }
    Some(text)
}

fn time(input: &Input<'_>) -> Result<u64> {
    number::nanos(input.value("microseconds, or a time such as 20ms")?, 1000)
}

fn set_detector(at: &FileContext<'_>, width: Option<u64>, window: Option<u64>) -> Result<()> {
    let settings = &at.control.detector.0;
    let (width, window) = (
        width.unwrap_or(settings.width.load(Relaxed)),
        window.unwrap_or(settings.window.load(Relaxed)),
    );
    if width == 0 || width >= window {
        let (width, window) = (micros(width), micros(window));
        return Err(Error::invalid(format!(
            "the width ({width} us) must be above 0 and below the window ({window} us)"
        )));
    }
    settings.width.store(width, Relaxed);
    settings.window.store(window, Relaxed);
    Ok(())
}
