//! The dynamic events that exist. All instances share them.

use std::sync::Arc;

use crate::control::Control;
use crate::error::{Errno, Error, Result};
use crate::hook::event::dynamic::{EventProbe, Fetch};
use crate::hook::plan::Plan;
use crate::state::event::Listed;
use crate::state::site;

/// A site, and the source in it of each of an event's fields.
type Target = (&'static site::Listed, Arc<[Fetch]>);

/// Finds the sources of an event's fields in a site. `None` if the event does not apply to the
/// site.
type SiteMatcher = Arc<dyn Fn(&site::Listed) -> Option<Arc<[Fetch]>> + Send + Sync>;

#[derive(Clone)]
pub struct DynamicEvent {
    pub event: &'static Listed,
    /// Its definition, as the files list it.
    pub line: String,
    /// The file besides `dynamic_events` that lists it, if any.
    pub family: Option<&'static str>,
    pub at_return: bool,
    pub sites: Arc<[Target]>,
    /// Applies the definition to sites that are listed later.
    #[cfg_attr(not(feature = "tracing"), expect(dead_code))]
    pub matcher: SiteMatcher,
}

#[derive(Default)]
pub struct DynamicEvents(Vec<DynamicEvent>);

impl DynamicEvents {
    pub fn iter(&self) -> impl Iterator<Item = &DynamicEvent> {
        self.0.iter()
    }

    pub fn replace(&mut self, events: Vec<DynamicEvent>) {
        self.iter().for_each(|old| old.event.set_offered(false));
        self.0 = events;
        self.iter().for_each(|new| new.event.set_offered(true));
    }

    /// Adds a newly listed site to each event whose definition matches it. True if any does.
    #[cfg(feature = "tracing")]
    pub(in crate::control) fn add_site(&mut self, listed: &'static site::Listed) -> bool {
        let mut has_matched = false;
        for dynamic in &mut self.0 {
            if let Some(fetches) = (dynamic.matcher)(listed) {
                dynamic.sites = dynamic.sites.iter().cloned().chain([(listed, fetches)]).collect();
                has_matched = true;
            }
        }
        has_matched
    }

    /// Puts a probe on the sites of each event that something watches.
    pub(super) fn plan(&self, plan: &mut Plan) {
        for dynamic in self.iter() {
            let id = dynamic.event.id;
            let Some(Some(watchers)) = plan.events.get(id as usize) else { continue };
            for (listed, fetches) in &*dynamic.sites {
                let (fetches, watchers) = (fetches.clone(), watchers.clone());
                let probe = EventProbe { id, function: listed.name, fetches, watchers };
                if let Some(site) = plan.sites.get_mut(listed.id.0 as usize) {
                    site.probes.get_or_insert_default().add_event(probe, dynamic.at_return);
                }
            }
        }
    }
}

impl Control {
    /// Fails if any instance uses the dynamic event, which therefore must not be removed.
    pub fn check_unused(&self, event: &'static Listed) -> Result<()> {
        for instance in &self.instances {
            let place = if instance.slot == 0 {
                String::new()
            } else {
                format!("instances/{}/", instance.name)
            };
            let directory = format!("{place}events/{}/{}", event.system, event.name);
            let hint = if event.switch(instance.slot).is_on() {
                format!("write 0 to {directory}/enable first")
            } else if instance.events.triggers.contains_key(&event.id) {
                format!("remove what is in {directory}/trigger first")
            } else if instance.soft_events()(event) {
                "remove the triggers that enable or disable it first".to_owned()
            } else {
                continue;
            };
            let message = format!("this would remove the event {event}, which is in use");
            return Err(Error::new(Errno::EBUSY, message).hint(&hint));
        }
        Ok(())
    }
}
