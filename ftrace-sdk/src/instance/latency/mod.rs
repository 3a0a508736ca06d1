//! An instance's latency tracer: its worst case, and the thread that works for it.

mod hwlat;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use ftrace_ring::{Records, Side};

pub use hwlat::Detector;

use super::{Control, Instance, control};
use crate::error::{Errno, Error, Result};
use crate::event::builtin;
use crate::hook::latency::Seeker;
use crate::hook::plan::Plan;
use crate::tracer::worst::{Case, Worst};
use crate::tracer::{Stretch, Tracer};
use crate::{clock, record, sys, thread};

#[derive(Default)]
pub struct Latency {
    pub worst: Arc<Worst>,
    /// The latest worst case whose records have been copied out of the ring.
    kept: Option<(Case, Records)>,
    since: u64,
    worker: Option<Worker>,
}

/// A thread of the tracer's own, which is told to stop when this is dropped.
struct Worker {
    thread: std::thread::Thread,
    stop: Arc<AtomicBool>,
}

impl Worker {
    /// Runs `round` over and over.
    fn start(name: &str, mut round: impl FnMut(&AtomicBool) + Send + 'static) -> Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let told = stop.clone();
        let started = sys::spawn_thread(name, move || {
            let _busy = thread::busy();
            thread::current().inspect(|thread| thread.mute());
            while !told.load(Relaxed) {
                round(&told);
            }
        });
        let handle = started.map_err(|error| {
            Error::new(Errno::ENOMEM, format!("cannot start the tracer's thread: {error}"))
        })?;
        Ok(Self { thread: handle.thread().clone(), stop })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.thread.unpark();
    }
}

/// Waits for a hook to find a new worst case, and keeps its records before the ring laps.
fn keep_for(instance: u64) {
    std::thread::park();
    let began = Instant::now();
    if let Some(instance) = control().instances.iter_mut().find(|each| each.id == instance) {
        instance.latency.kept = instance.newer_worst_case().or(instance.latency.kept.take());
    }
    // However fast cases come, copying takes a twentieth of a CPU at most.
    std::thread::sleep(began.elapsed().min(std::time::Duration::from_millis(50)) * 20);
}

impl Control {
    /// What the instance at `index` needs to run `tracer`, with nothing found yet.
    pub fn latency_for(&self, index: usize, tracer: &Tracer) -> Result<Latency> {
        let (instance, mut latency) = (&self.instances[index], Latency::default());
        if tracer.spins && self.instances.iter().any(|instance| instance.tracer.spins) {
            return Err(Error::new(
                Errno::EBUSY,
                "another instance is running hwlat, and one spinning thread is enough",
            ));
        }
        if tracer.spins || tracer.keeps_worst() {
            builtin::list_own();
            // Measures the clock now, so that no hook has to.
            clock::nanos_in(0);
            latency.since = clock::ticks();
            if tracer.spins {
                self.detector.follow(instance.threshold_nanos, &instance.cpumask);
            }
            let id = instance.id;
            latency.worker = Some(match tracer.spins {
                true => Worker::start(
                    "ftrace-hwlat",
                    self.detector.rounds(instance.buffer(), latency.worst.clone()),
                )?,
                false => Worker::start("ftrace-latency", move |_| keep_for(id))?,
            });
        }
        Ok(latency)
    }
}

impl Instance {
    fn newer_worst_case(&self) -> Option<(Case, Records)> {
        let case = (*self.latency.worst.case.lock_soon()?)?;
        if self.latency.kept.as_ref().is_some_and(|(kept, _)| *kept == case) {
            return None;
        }
        // A wait is explained by what every thread did meanwhile, and the others by their own.
        let is_involved = |raw: ftrace_ring::Record<'_>| {
            case.stretch == Stretch::Wakeup
                || record::decode(raw.words).is_some_and(|record| case.tids.contains(&record.tid))
        };
        let records = self
            .buffer()
            .ring
            .copy(Side::Live, None)
            .and_then(|all| all.select(case.stamps[0]..=case.stamps[1], is_involved));
        Some((case, records.unwrap_or_default()))
    }

    /// The worst case so far, and its records on one CPU or on all.
    pub fn worst_case(&self, cpu: Option<usize>) -> Result<(Option<Case>, Records)> {
        let newer = self.newer_worst_case();
        let Some((case, records)) = newer.as_ref().or(self.latency.kept.as_ref()) else {
            return Ok(Default::default());
        };
        Ok((
            Some(*case),
            records.select(0..=u64::MAX, |record| cpu.is_none_or(|cpu| cpu == record.cpu))?,
        ))
    }

    /// Forgets the worst case's trace, but not its length.
    pub fn forget_worst_case(&mut self) {
        self.latency.kept = None;
        self.latency.worst.case.lock_soon().and_then(|mut case| case.take());
    }

    pub(super) fn plan_latency(&self, plan: &mut Plan) {
        let Some(worker) = self.latency.worker.as_ref().filter(|_| self.tracer.keeps_worst())
        else {
            return;
        };
        let bit = 1 << self.slot;
        plan.channels[self.slot].seeker = Some(Seeker {
            since: self.latency.since,
            worst: self.latency.worst.clone(),
            keeper: worker.thread.clone(),
        });
        self.tracer.stretches.iter().for_each(|&stretch| plan.seekers[stretch as usize] |= bit);
        if self.tracer.stretches != [Stretch::Section] {
            for (listed, site) in plan.sites_mut() {
                site.polls |=
                    if listed.site.info.is_async && !self.notrace.contains(listed.function) {
                        bit
                    } else {
                        0
                    };
                site.is_suspect |=
                    self.tracer.stretches.contains(&Stretch::Poll) && self.selects(listed.function);
            }
        }
    }
}
