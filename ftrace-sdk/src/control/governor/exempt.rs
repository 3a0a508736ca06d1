//! Which sites the settings do not let the governor mute.

use super::policy::Part;
use crate::control::Control;
use crate::hook::plan::{self, TOP};
use crate::hook::tracer::Calls;
use crate::state::site::{self, SiteId};

impl Control {
    /// Whether the top instance's records show what its calls cost. If not, the reason.
    pub fn governs(&self) -> Result<(), &'static str> {
        let top = self.instances.first().filter(|_| self.ftrace_enabled);
        match top.ok_or("ftrace_enabled is 0")? {
            top if top.tracer.calls == Calls::Nothing || top.tracer.keeps_worst() => {
                Err("the tracer is neither function nor function_graph")
            }
            top if top.tracer.calls == Calls::Graph && top.threshold_nanos != 0 => {
                Err("under tracing_thresh the buffer does not show how often functions are called")
            }
            _ => Ok(()),
        }
    }

    /// For a site, and whether it has been seen as an outermost call: `None` if it may be muted, and
    /// else what its cost counts as. It goes by the plan that is published.
    pub(super) fn exemptions(&self) -> impl Fn(SiteId, bool) -> Option<Part> {
        let (plan, governs) = (plan::current(), self.governs().is_ok());
        move |id, is_outermost| {
            let known = plan.as_ref().zip(site::get(id)).filter(|_| governs);
            let Some(((plan, listed), top)) = known.zip(self.instances.first()) else {
                return Some(Part::Spared);
            };
            if id == SiteId::SPAWNED
                || top.requests.is_root(listed)
                || is_outermost && plan.outermost_are_roots & TOP != 0
            {
                return Some(Part::Roots);
            }
            let may_mute = plan.site(id).is_some_and(|row| row.is_only_recorded_by_top())
                && !top.filter.has_by_name(listed.function);
            (!may_mute).then_some(Part::Spared)
        }
    }
}
