//! The site or the tracepoint of each callsite: listed once, and then found without a lock.

use std::sync::OnceLock;
use std::time::Duration;

use tracing_core::Metadata;

use super::fields::MAX_FIELDS;
use super::names;
use crate::event::Tracepoint;
use crate::hook::probe::MAX_ARGS;
use crate::instance::control_within;
use crate::site::{Info, Name, Site};
use crate::value::{Field, Kind};

/// How long a callsite's first use waits for the settings. If in vain, later ones try again.
const PATIENCE: Duration = Duration::from_millis(500);
const BUCKET_BITS: u32 = 11;

/// Links are set only under the lock of the settings.
static BUCKETS: [Link; 1 << BUCKET_BITS] = [const { Link::new() }; 1 << BUCKET_BITS];

type Link = OnceLock<&'static Entry>;
type Callsite = &'static Metadata<'static>;

struct Entry {
    callsite: Callsite,
    target: Target,
    next: Link,
}

enum Target {
    Span(Site),
    Event(Tracepoint),
}

/// The link to the entry of `callsite`, which is empty if there is none yet.
#[inline]
fn link(callsite: Callsite) -> &'static Link {
    let hash = (std::ptr::from_ref(callsite).addr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut link = &BUCKETS[(hash >> (u64::BITS - BUCKET_BITS)) as usize];
    while let Some(other) = link.get().filter(|entry| !std::ptr::eq(entry.callsite, callsite)) {
        link = &other.next;
    }
    link
}

#[inline]
fn find(callsite: Callsite, patience: Duration) -> Option<&'static Target> {
    // Another callsite may have taken the empty link since.
    let known = link(callsite).get().filter(|entry| std::ptr::eq(entry.callsite, callsite));
    known.copied().or_else(|| list(callsite, patience)).map(|entry| &entry.target)
}

pub fn register(callsite: Callsite) {
    // `enabled!` has a callsite too, which only ever asks.
    if (callsite.is_span() || callsite.is_event()) && !callsite.name().starts_with("enabled ") {
        find(callsite, PATIENCE);
    }
}

#[inline]
pub fn site(span: Callsite) -> Option<&'static Site> {
    match find(span, Duration::ZERO)? {
        Target::Span(site) => Some(site),
        Target::Event(_) => None,
    }
}

#[inline]
pub fn point(event: Callsite) -> Option<&'static Tracepoint> {
    match find(event, Duration::ZERO)? {
        Target::Event(point) => Some(point),
        Target::Span(_) => None,
    }
}

#[cold]
fn list(callsite: Callsite, patience: Duration) -> Option<&'static Entry> {
    let mut control = control_within(patience)?;
    let link = link(callsite);
    if link.get().is_none() {
        let target = if callsite.is_span() { span(callsite) } else { event(callsite) };
        let entry = &*Box::leak(Box::new(Entry { callsite, target, next: Link::new() }));
        match &entry.target {
            Target::Span(site) => control.add_site(site),
            Target::Event(point) => _ = control.add_event(point),
        }
        // Last, so that no thread finds it off where it is to be on from the start.
        let _ = link.set(entry);
    }
    link.get().copied()
}

fn span(callsite: Callsite) -> Target {
    Target::Span(Site::new(Info {
        name: Name::Given(names::function(callsite).leak()),
        module: callsite.module_path().unwrap_or(callsite.target()),
        file: callsite.file().unwrap_or_default(),
        line: callsite.line().unwrap_or(0),
        address: 0,
        args: names::fields(callsite, MAX_ARGS, &[]).leak(),
        has_retval: false,
        is_async: true,
    }))
}

fn event(callsite: Callsite) -> Target {
    const LEVEL: Field = Field { name: "level", kind: Kind::Str };
    let own = names::fields(callsite, MAX_FIELDS, &[LEVEL.name]);
    let own = own.into_iter().map(|name| Field { name, kind: Kind::Any });
    let fields = Vec::leak(std::iter::once(LEVEL).chain(own).collect());
    let (system, name) = (names::system(callsite).leak(), names::event(callsite).leak());
    Target::Event(Tracepoint::new(system, name, fields, None))
}
