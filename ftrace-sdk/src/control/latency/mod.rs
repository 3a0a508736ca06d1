//! An instance's latency tracer: its worst case, and the background work that it needs.

mod hwlat;
mod keeper;

use std::sync::Arc;

pub use hwlat::Detector;

use super::{Control, Instance};
use crate::error::{Errno, Error, Result};
use crate::hook::measure::latency::worst::Worst;
use crate::hook::measure::latency::{LatencyKind, LatencyTarget, events};
use crate::hook::plan::Plan;
use crate::hook::tracer::Tracer;
use crate::state::clock;
use crate::state::worker::Job;

#[derive(Default)]
pub struct Latency {
    pub worst: Arc<Worst>,
    /// The latest worst case whose records have been copied out of the ring.
    kept: Option<keeper::Kept>,
    /// Ticks when the tracer was chosen.
    since: u64,
    keeper: Option<Job>,
    spinner: Option<hwlat::Spinner>,
}

impl Control {
    /// Builds the state that the instance at `index` needs to run `tracer`, with no worst case yet.
    pub fn latency_for(&self, index: usize, tracer: &Tracer) -> Result<Latency> {
        let (instance, mut latency) = (&self.instances[index], Latency::default());
        if tracer.spins && self.instances.iter().any(|instance| instance.tracer.spins) {
            return Err(Error::new(
                Errno::EBUSY,
                "another instance is running hwlat, and one spinning thread is enough",
            ));
        }
        if tracer.spins || tracer.keeps_worst() {
            events::add_to_list();
            latency.since = clock::ticks();
        }
        if tracer.spins {
            latency.spinner = Some(self.detector.start(instance.buffer(), latency.worst.clone())?);
        } else if tracer.keeps_worst() {
            let id = instance.id;
            latency.keeper = Some(Job::start(move || keeper::keep(id))?);
        }
        Ok(latency)
    }

    /// Gives the thread of `hwlat` its instance's settings, and then lets it begin.
    pub(super) fn publish_hwlat(&self) {
        for instance in self.instances.iter().filter(|instance| instance.tracer.spins) {
            self.detector.follow(instance.threshold_nanos, &instance.cpumask);
            instance.latency.spinner.iter().for_each(hwlat::Spinner::begin);
        }
    }

    /// In the child of a fork, starts the thread of `hwlat` again if that is a current tracer.
    pub(super) fn restart_hwlat(&mut self) -> Result<()> {
        for instance in self.instances.iter_mut().filter(|instance| instance.tracer.spins) {
            let spinner = self.detector.start(instance.buffer(), instance.latency.worst.clone())?;
            instance.latency.spinner = Some(spinner);
        }
        self.publish_hwlat();
        Ok(())
    }
}

impl Instance {
    /// Forgets the worst case's records, but keeps `tracing_max_latency`.
    pub fn forget_worst_case(&mut self) {
        self.latency.kept = None;
        self.latency.worst.case.lock_sleeping().and_then(|mut case| case.take());
    }

    pub(super) fn plan_latency(&self, plan: &mut Plan) {
        let Some(keeper) = self.latency.keeper.as_ref().filter(|_| self.tracer.keeps_worst())
        else {
            return;
        };
        let bit = 1 << self.slot;
        plan.instances[self.slot].latency_target = Some(LatencyTarget {
            since: self.latency.since,
            worst: self.latency.worst.clone(),
            keeper: keeper.waker(),
        });
        self.tracer
            .latency_kinds
            .iter()
            .for_each(|&kind| plan.latency_instances[kind as usize] |= bit);
        if self.tracer.latency_kinds != [LatencyKind::Section] {
            for (listed, site) in plan.sites_mut() {
                site.polls |=
                    if listed.site.info.is_async && !self.notrace.contains(listed.function) {
                        bit
                    } else {
                        0
                    };
                site.tracks_self_time |= self.tracer.latency_kinds.contains(&LatencyKind::Poll)
                    && self.selects(listed.function);
            }
        }
    }
}
