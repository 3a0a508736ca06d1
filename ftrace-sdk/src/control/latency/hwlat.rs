//! The tracer `hwlat`: a pinned thread reads the clock without pause, and notes the gaps.
//!
//! It runs at the lowest priority, to take no CPU time from the program. A gap in which the
//! scheduler ran something else is not a stall of the machine, and is left out.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant, SystemTime};

use crate::error::Result;
use crate::hook::measure::latency::events::LatencyEvent;
use crate::hook::measure::latency::worst::Worst;
use crate::record::encode::{self, Tag};
use crate::state::buffer::Buffer;
use crate::state::{clock, worker};
use crate::sys;
use crate::value::{Encoder, Value};

/// The shortest gap that counts, in nanoseconds, while `tracing_thresh` is zero.
const DEFAULT_THRESHOLD: u64 = 10_000;
/// No thread is preempted and runs again within so many nanoseconds.
const SHORTEST_PREEMPTION: u64 = 1_000;

/// The settings, in nanoseconds. They are atomics because a low-priority thread must not hold the
/// settings lock.
pub struct Settings {
    /// How long it spins in each window.
    pub width: AtomicU64,
    pub window: AtomicU64,
    pub threshold: AtomicU64,
    /// By CPU, whether the thread may run there.
    pub cpus: Vec<AtomicBool>,
}

pub struct Detector(pub Arc<Settings>);

impl Default for Detector {
    fn default() -> Self {
        let [width, window, threshold] = [500_000_000, 1_000_000_000, 0].map(AtomicU64::new);
        let cpus = (0..ftrace_ring::cpus()).map(|_| AtomicBool::new(true)).collect();
        Self(Arc::new(Settings { width, window, threshold, cpus }))
    }
}

/// The detector's thread, which is told to stop when this is dropped.
pub struct Spinner {
    thread: std::thread::Thread,
    begun: Arc<Once>,
    stop: Arc<AtomicBool>,
}

impl Spinner {
    /// Lets the thread measure. Later calls do nothing.
    pub fn begin(&self) {
        self.begun.call_once(|| {});
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.begin();
        self.thread.unpark();
    }
}

/// What one window's spinning found. Gaps are in ticks.
#[derive(Default)]
struct Sample {
    /// The longest between two readings in a row, and the longest around the rest of the loop.
    gaps: [u64; 2],
    count: u64,
    first_at: Option<SystemTime>,
}

impl Detector {
    /// Copies the settings of the instance that runs the tracer.
    pub(super) fn follow(&self, threshold_nanos: u64, cpumask: &[bool]) {
        self.0.threshold.store(threshold_nanos, Relaxed);
        self.0.cpus.iter().zip(cpumask).for_each(|(cpu, &on)| cpu.store(on, Relaxed));
    }

    /// Starts a thread for it, since the background worker must not be pinned or kept spinning.
    ///
    /// The thread waits for [`Spinner::begin`]. It is created earlier, so that a failure to create
    /// it can still fail the change of tracer.
    pub(super) fn start(&self, buffer: &'static Buffer, worst: Arc<Worst>) -> Result<Spinner> {
        let (mut round, stop) = (self.rounds(buffer, worst), Arc::new(AtomicBool::new(false)));
        let begun = Arc::new(Once::new());
        let (is_stopped, has_begun) = (stop.clone(), begun.clone());
        let thread = worker::spawn("ftrace-hwlat", move || {
            has_begun.wait();
            while !is_stopped.load(Relaxed) {
                round(&is_stopped);
            }
        })?;
        Ok(Spinner { thread, begun, stop })
    }

    /// Returns a closure that runs one window each time it is called, on the next CPU in turn.
    fn rounds(
        &self,
        buffer: &'static Buffer,
        worst: Arc<Worst>,
    ) -> impl FnMut(&AtomicBool) + Send + use<> {
        let (settings, allowed) = (self.0.clone(), sys::scheduler::allowed_cpus());
        let (mut turn, mut samples) = (0, 0);
        move |stop| {
            sys::scheduler::yield_to_all();
            let began = Instant::now();
            let cpus: Vec<usize> = allowed
                .iter()
                .copied()
                .filter(|&cpu| settings.cpus.get(cpu).is_some_and(|on| on.load(Relaxed)))
                .collect();
            turn += 1;
            if buffer.ring.is_on()
                && cpus.get(turn % cpus.len().max(1)).is_some_and(|&cpu| sys::scheduler::pin(cpu))
            {
                let sample = spin(&settings, stop);
                if sample.count > 0 && !stop.load(Relaxed) {
                    samples += 1;
                    worst.max.fetch_max(sample.gaps[0].max(sample.gaps[1]), Relaxed);
                    record(buffer, samples, &sample);
                }
            }
            let rest =
                Duration::from_nanos(settings.window.load(Relaxed)).saturating_sub(began.elapsed());
            std::thread::park_timeout(rest.max(Duration::from_millis(1)));
        }
    }
}

fn spin(settings: &Settings, stop: &AtomicBool) -> Sample {
    let threshold = clock::ticks_in(
        Some(settings.threshold.load(Relaxed))
            .filter(|&nanos| nanos != 0)
            .unwrap_or(DEFAULT_THRESHOLD),
    );
    let noted_from = threshold.min(clock::ticks_in(SHORTEST_PREEMPTION));
    let (mut sample, mut preemptions) = (Sample::default(), sys::scheduler::preemptions());
    let mut last = clock::ticks();
    let end = last.saturating_add(clock::ticks_in(settings.width.load(Relaxed)));
    while last < end && !stop.load(Relaxed) {
        let (first, second) = (clock::ticks(), clock::ticks());
        let gaps = [second.saturating_sub(first), first.saturating_sub(last)];
        last = second;
        // A preemption below the threshold is noted too, or it would be blamed for the next gap.
        let longest = gaps[0].max(gaps[1]);
        if longest > noted_from {
            let before = std::mem::replace(&mut preemptions, sys::scheduler::preemptions());
            if preemptions == before && longest > threshold {
                sample.gaps = [0, 1].map(|which| sample.gaps[which].max(gaps[which]));
                sample.count += 1;
                sample.first_at.get_or_insert_with(SystemTime::now);
            }
            last = clock::ticks();
        }
    }
    sample
}

fn record(buffer: &'static Buffer, number: u64, sample: &Sample) {
    let Some(id) = LatencyEvent::Hwlat.id() else { return };
    let since_epoch = sample
        .first_at
        .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok())
        .unwrap_or_default();
    let [inner, outer] = sample.gaps.map(clock::nanos_in);
    let mut values = Encoder::new(5, 0);
    for value in [number, inner, outer, since_epoch.as_nanos() as u64, sample.count] {
        values.value(Value::Unsigned(value));
    }
    buffer.writer().write_with(encode::event(Tag::new(sys::thread_id()), id), values.encoded());
}
