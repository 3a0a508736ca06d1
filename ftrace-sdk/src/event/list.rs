//! The list of all events. An id stays good for the life of the process, as records bear it.

use super::Tracepoint;
use crate::registry::Registry;

/// The events that `#[derive(Event)]` made, gathered by the linker.
#[allow(unsafe_code)]
#[linkme::distributed_slice]
pub static EVENTS: [Tracepoint];

static LIST: Registry<Listed> = Registry::new();

/// An event that has its id.
pub struct Listed {
    pub id: u32,
    pub point: &'static Tracepoint,
}

pub fn get(id: u32) -> Option<&'static Listed> {
    LIST.get(id as usize)
}

pub fn all() -> impl Iterator<Item = &'static Listed> + Clone {
    LIST.iter()
}

/// `None` when the list is full.
pub fn add(point: &'static Tracepoint) -> Option<&'static Listed> {
    LIST.push(|id| Listed { id, point })
}

/// Lists the events that were linked into the program. Runs once.
pub fn add_linked() {
    let mut points: Vec<_> = EVENTS.iter().collect();
    points.sort_by_key(|point| (point.system, point.name));
    for point in points {
        add(point);
    }
}
