//! The profiler's and the stack tracer's settings. Both belong to the whole process.

use std::sync::Arc;

use super::{FunctionSet, Instance};
use crate::hook::measure::profile::Profile;
use crate::hook::plan::Plan;

#[derive(Default)]
pub struct Profiler {
    pub is_on: bool,
    /// Kept after it is turned off.
    pub counts: Option<Arc<Profile>>,
}

impl Profiler {
    pub(super) fn plan(&self, top: &Instance, plan: &mut Plan) {
        if self.is_on {
            plan.profile = self.counts.clone();
            for (listed, site) in plan.sites_mut() {
                site.profiled_as = Some(listed.function).filter(|&function| top.selects(function));
            }
        }
    }
}

#[derive(Default)]
pub struct StackTracer {
    pub is_on: bool,
    pub filter: FunctionSet,
}

impl StackTracer {
    pub(super) fn plan(&self, plan: &mut Plan) {
        for (listed, site) in plan.sites_mut().take_while(|_| self.is_on) {
            site.measures_stack = self.filter.admits(listed.function);
        }
    }
}
