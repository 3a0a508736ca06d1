//! The files that define dynamic events.

use std::sync::Arc;

use super::definition::Definition;
use crate::control::DynamicEvent;
use crate::error::{Errno, Error, Quoted, Result};
use crate::fs::input::Input;
use crate::fs::pattern::Chooser;
use crate::fs::row::{FileContext, Row, lines};
use crate::state::event::{self, dynamic};

const MAX_EVENTS: usize = 1024;
/// Over all events, each counted once for every site that it is on.
const MAX_PROBES: usize = 65536;

const KPROBES: &str = "kprobes";
const UPROBES: &str = "uprobes";

pub fn rows() -> Vec<Row> {
    let row = |path, help, family: Option<&'static str>| {
        Row::top(path, help)
            .text(move |at| {
                let events = at.control.dynamic_events.iter();
                lines(events.filter(|event| lists(family, event)).map(|event| &event.line))
            })
            .sets(move |at, input| write(at, input, family))
    };
    vec![
        row(
            "dynamic_events",
            "Events made of functions: `f:[GROUP/]NAME FUNCTION[%return] [ARG...]`. `-:NAME` removes one.",
            None,
        ),
        row(
            "kprobe_events",
            "The same, spelt `p:NAME FUNCTION` for the entry and `r:NAME FUNCTION` for the return.",
            Some(KPROBES),
        ),
        row(
            "uprobe_events",
            "As `kprobe_events`, with `uprobes` as the default group.",
            Some(UPROBES),
        ),
    ]
}

fn lists(family: Option<&str>, event: &DynamicEvent) -> bool {
    family.is_none() || family == event.family
}

/// An event as it will be if the write succeeds.
enum PlannedEvent {
    Kept(DynamicEvent),
    New(Definition),
}

impl PlannedEvent {
    fn names(&self) -> (&str, &str) {
        match self {
            Self::Kept(kept) => (kept.event.system, kept.event.name),
            Self::New(new) => (&new.group, &new.name),
        }
    }

    fn probes(&self) -> usize {
        match self {
            Self::Kept(kept) => kept.sites.len(),
            Self::New(new) => new.sites.len(),
        }
    }

    fn make(self, family: Option<&'static str>) -> Result<DynamicEvent> {
        let new = match self {
            Self::Kept(kept) => return Ok(kept),
            Self::New(new) => new,
        };
        let fields: Vec<_> = new.fields.iter().map(|field| (&*field.name, field.kind)).collect();
        Ok(DynamicEvent {
            event: dynamic::tracepoint(&new.group, &new.name, &fields)?,
            line: new.line(),
            family: (new.letter != 'f').then_some(family.unwrap_or(KPROBES)),
            at_return: new.at_return,
            matcher: Arc::new(new.matcher()),
            sites: new.sites.into(),
        })
    }
}

fn write(at: &mut FileContext<'_>, input: &Input<'_>, family: Option<&'static str>) -> Result<()> {
    if input.lines()?.nth(2 * MAX_EVENTS).is_some() {
        return Err(Error::new(Errno::E2BIG, format!("a write can have {} lines", 2 * MAX_EVENTS)));
    }
    let existing: Vec<_> = at.control.dynamic_events.iter().cloned().collect();
    // A write that removes one event keeps the others, even if it truncates.
    let keeps_all = input.append || input.lines()?.any(|line| line.starts_with('-'));
    let kept = existing.iter().filter(|event| keeps_all || !lists(family, event));
    let mut planned: Vec<_> = kept.cloned().map(PlannedEvent::Kept).collect();
    let mut chooser = Chooser::new(input.is_one_bare_line());
    for line in input.lines()? {
        match line.strip_prefix("-:") {
            Some(path) => remove(path.trim(), &mut planned),
            None => Definition::parse(line, |letter| default_group(family, letter), &mut chooser)
                .and_then(|new| add(new, &existing, &mut planned)),
        }
        .map_err(|error| error.at(line, 0))?;
    }

    let stays = |old: &&DynamicEvent| {
        planned
            .iter()
            .any(|each| matches!(each, PlannedEvent::Kept(kept) if kept.event.id == old.event.id))
    };
    let removed: Vec<_> = existing.iter().filter(|old| !stays(old)).map(|old| old.event).collect();
    removed.iter().try_for_each(|event| at.control.check_unused(event)).map_err(|error| {
        if keeps_all { error } else { error.hint("to keep the events that exist, append") }
    })?;
    let events = planned.into_iter().map(|each| each.make(family)).collect::<Result<_>>()?;
    for instance in &mut at.control.instances {
        removed.iter().for_each(|event| drop(instance.events.filters.remove(&event.id)));
    }
    at.control.dynamic_events.replace(events);
    Ok(())
}

fn default_group(family: Option<&'static str>, letter: char) -> Result<&'static str> {
    match (letter, family) {
        ('f', None) => Ok("fprobes"),
        ('p' | 'r', _) => Ok(family.unwrap_or(KPROBES)),
        (_, None) => Err(Error::invalid("a line begins with f:NAME, p:NAME, r:NAME or -:NAME")),
        _ => Err(Error::invalid("a line begins with p:NAME, r:NAME or -:NAME")),
    }
}

fn add(new: Definition, existing: &[DynamicEvent], planned: &mut Vec<PlannedEvent>) -> Result<()> {
    let is_dynamic = |id| existing.iter().any(|old| old.event.id == id);
    if planned.iter().any(|each| each.names() == (&new.group, &new.name))
        || event::find(&new.group, &new.name).is_some_and(|event| !is_dynamic(event.id))
    {
        let message = format!("the event {}:{} exists already", new.group, new.name);
        return Err(Error::new(Errno::EEXIST, message).hint("choose another name"));
    }
    let probes = planned.iter().map(PlannedEvent::probes).sum::<usize>() + new.sites.len();
    if planned.len() == MAX_EVENTS || probes > MAX_PROBES {
        let limits = format!(
            "there can be {MAX_EVENTS} dynamic events, on {MAX_PROBES} functions between them"
        );
        return Err(Error::new(Errno::ENOSPC, limits).hint("narrow the pattern, or remove some"));
    }
    // An unchanged definition keeps its event, so a listing can be written back while its events
    // are in use.
    let line = new.line();
    let same = existing.iter().find(|old| old.line == line);
    planned.push(same.cloned().map_or(PlannedEvent::New(new), PlannedEvent::Kept));
    Ok(())
}

/// `path` is `NAME`, `GROUP/NAME`, or `GROUP/` for a whole group.
fn remove(path: &str, planned: &mut Vec<PlannedEvent>) -> Result<()> {
    let is_meant = |each: &mut PlannedEvent| match (path.split_once('/'), each.names()) {
        (None, (_, name)) => name == path,
        (Some((wanted, "")), (group, _)) => group == wanted,
        (Some(wanted), names) => names == wanted,
    };
    if planned.extract_if(.., is_meant).count() == 0 {
        let error =
            Error::new(Errno::ENOENT, format!("there is no dynamic event {}", Quoted(path)));
        return Err(error.suggest(path, planned.iter().map(|each| each.names().1)));
    }
    Ok(())
}
