//! The site or the tracepoint of each callsite: listed once, and then found without a lock.
//!
//! Entries are never removed, since sites last as long as the program. So a reader has nothing to pin.
//!
//! Listing needs the settings lock. A callsite that cannot get it in time counts its uses. It is
//! listed at its next use or the next file operation, and those uses are then reported as dropped.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use once_cell::race::OnceRef;
use tracing_core::Metadata;

use super::fields::MAX_FIELDS;
use super::{interest, names};
use crate::control::{Control, control, control_within};
use crate::fs;
use crate::hook::call::probe::MAX_ARGS;
use crate::state::buffer;
use crate::state::event::{self, Tracepoint};
use crate::state::site::{Info, Name, Path, Site};
use crate::value::{Field, Kind};

/// While anything is on, the uses of a new callsite wait for the settings until this long after the
/// first.
const TIMEOUT: Duration = Duration::from_millis(500);
const BUCKET_BITS: u32 = 11;

static BUCKETS: [Link; 1 << BUCKET_BITS] = [const { Link::new() }; 1 << BUCKET_BITS];
/// Whether an entry may be unlisted, or have uses to report.
static HAS_BACKLOG: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Set while this thread allocates an entry, in case the allocator emits events.
    static IS_ALLOCATING: Cell<bool> = const { Cell::new(false) };
}

/// Set in one step, so that a fork cannot leave it locked.
type Link = OnceRef<'static, KnownCallsite>;
type Callsite = &'static Metadata<'static>;

pub struct KnownCallsite {
    callsite: Callsite,
    target: Target,
    /// Set under the settings lock once it is listed. For an event, it holds the listed event.
    listed: OnceLock<Option<&'static event::Listed>>,
    first_seen: Instant,
    /// Uses before it was listed.
    missed: AtomicU64,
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
fn find(callsite: Callsite) -> Option<&'static KnownCallsite> {
    // Another callsite may have taken the empty link since.
    link(callsite).get().filter(|entry| std::ptr::eq(entry.callsite, callsite))
}

pub fn all() -> impl Iterator<Item = &'static KnownCallsite> {
    let chain = |link: &'static Link| std::iter::successors(link.get(), |entry| entry.next.get());
    BUCKETS.iter().flat_map(chain)
}

/// Lists `callsite` if it is new. True if it is on, or is unlisted and so might be.
pub fn register(callsite: Callsite) -> bool {
    // `enabled!` has a callsite too, which never records anything.
    if !(callsite.is_span() || callsite.is_event()) || callsite.name().starts_with("enabled ") {
        return false;
    }
    listed(callsite, 0).map_or_else(interest::is_active, KnownCallsite::is_on)
}

/// `is_new` says that the span is being created, which counts as a loss if it cannot be listed.
#[inline]
pub fn site(span: Callsite, is_new: bool) -> Option<&'static Site> {
    match &listed(span, is_new.into())?.target {
        Target::Span(site) => Some(site),
        Target::Event(_) => None,
    }
}

/// For one occurrence of `event`, which is a loss if it cannot be listed.
#[inline]
pub fn point(event: Callsite) -> Option<&'static Tracepoint> {
    match &listed(event, 1)?.target {
        Target::Event(point) => Some(point),
        Target::Span(_) => None,
    }
}

#[inline]
fn listed(callsite: Callsite, uses: u64) -> Option<&'static KnownCallsite> {
    let known = find(callsite).filter(|entry| entry.listed.get().is_some());
    known.or_else(|| list(callsite, uses))
}

#[cold]
fn list(callsite: Callsite, uses: u64) -> Option<&'static KnownCallsite> {
    let uses = if interest::is_active() { uses } else { 0 };
    let Some(entry) = find(callsite).or_else(|| insert(callsite)) else {
        (0..uses).for_each(|_| buffer::top().ring.count_dropped());
        return None;
    };
    // Other threads wait too, or they would lose their uses while the first lists the callsite.
    let patience = if interest::is_active() { TIMEOUT } else { Duration::ZERO };
    let timeout = patience.saturating_sub(entry.first_seen.elapsed());
    let Some(mut control) = control_within(timeout) else {
        entry.missed.fetch_add(uses, SeqCst);
        HAS_BACKLOG.store(true, SeqCst);
        return None;
    };
    let new_event = entry.list(&mut control);
    drop(control);
    new_event.inspect(|event| fs::retry_startup_for(event));
    Some(entry)
}

fn insert(callsite: Callsite) -> Option<&'static KnownCallsite> {
    if IS_ALLOCATING.replace(true) {
        return None;
    }
    let target = if callsite.is_span() { span(callsite) } else { event(callsite) };
    let (listed, missed, next) = Default::default();
    let entry =
        KnownCallsite { callsite, target, listed, first_seen: Instant::now(), missed, next };
    let entry = &*Box::leak(Box::new(entry));
    IS_ALLOCATING.set(false);
    while find(callsite).is_none() {
        let _ = link(callsite).set(entry);
    }
    find(callsite)
}

/// Lists the callsites that found the settings locked, and reports their lost uses.
pub fn clear_backlog() {
    if HAS_BACKLOG.swap(false, SeqCst) {
        let mut control = control();
        let new_events: Vec<_> = all().filter_map(|entry| entry.list(&mut control)).collect();
        drop(control);
        new_events.into_iter().for_each(fs::retry_startup_for);
    }
}

impl KnownCallsite {
    /// Whether anything wants it. A site that is on only to be named as a parent is not wanted.
    pub fn is_on(&self) -> bool {
        match &self.target {
            Target::Span(site) => site.state().is_some_and(|state| !state.is(Path::Parent)),
            Target::Event(point) => point.is_on(),
        }
    }

    /// Lists it if need be, and reports its missed uses. Returns the event, if it has just listed
    /// one.
    fn list(&'static self, control: &mut Control) -> Option<&'static event::Listed> {
        let mut new_event = None;
        if self.listed.get().is_none() {
            match &self.target {
                Target::Span(site) => control.add_site(site),
                Target::Event(point) => new_event = control.add_event(point),
            }
            // Set last, so that no thread sees it as listed but off when it should be on from the
            // start.
            let _ = self.listed.set(new_event);
            if self.is_on() || interest::is_active() {
                interest::invalidate();
            }
        }
        match (self.missed.swap(0, SeqCst), &self.target, self.listed.get()) {
            (0, ..) => {}
            (missed, Target::Span(site), _) => control.count_dropped_calls(site, missed),
            (missed, _, Some(Some(event))) => control.count_dropped_events(event, missed),
            _ => {}
        }
        new_event
    }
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
        is_root: false,
        by: None,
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
