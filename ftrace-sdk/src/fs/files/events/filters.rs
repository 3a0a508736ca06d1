//! Events' filters.

use std::sync::Arc;

use super::{events_at, of_event, of_system};
use crate::error::{Errno, Result};
use crate::fs::input::Input;
use crate::fs::row::{FileContext, Row};
use crate::trigger::expr::Expr;

const NONE: &str = "none";

pub fn rows() -> Vec<Row> {
    vec![
        of_system("filter", "Sets the filter of each of the system's events that has the fields.").line(read).sets(write),
        of_event("filter", "Record the event only if this holds, as in `rows > 10 && table ~ \"user*\"`. 0 removes it.")
            .line(read)
            .sets(write),
    ]
}

fn read(at: &FileContext<'_>) -> String {
    let filter = |event: &crate::state::event::Listed| at.instance().events.filters.get(&event.id);
    let mut texts: Vec<_> =
        events_at(at).into_iter().filter_map(filter).map(|filter| filter.text()).collect();
    texts.dedup();
    match texts[..] {
        [] => NONE,
        [text] => text,
        _ => "# the events have different filters",
    }
    .to_owned()
}

fn write(at: &mut FileContext<'_>, input: &Input<'_>) -> Result<()> {
    let whole = input.text()?;
    let lines =
        whole.split_inclusive(['\n', '\r']).filter(|line| !line.trim_start().starts_with('#'));
    let text: String = lines.collect();
    let (text, events) = (text.trim(), events_at(at));
    let system = at.bound.first().filter(|_| at.bound.len() == 1).cloned();
    let settings = &mut at.instance_mut().events;
    let (filters, system_filters) = (&mut settings.filters, &mut settings.system_filters);
    if text.is_empty() && (input.append || !whole.is_empty()) {
        return Ok(());
    }
    if text.is_empty() || text == "0" || text.eq_ignore_ascii_case(NONE) {
        events.iter().for_each(|event| drop(filters.remove(&event.id)));
        system_filters.retain(|name, _| Some(name) != system.as_ref());
        return Ok(());
    }
    let (mut fitting, mut compile_errors) = (Vec::new(), Vec::new());
    for event in events {
        match Expr::compile(text, event.point.fields) {
            Ok(filter) => fitting.push((event.id, Arc::new(filter))),
            Err(error) if error.errno() == Errno::ENOMEM => return Err(error),
            Err(error) => compile_errors.push(error),
        }
    }
    // Report the error of the event for which parsing got furthest, as the likely target.
    let furthest =
        compile_errors.into_iter().max_by_key(|error| error.position().map(|at| at.offset));
    if let Some(error) = furthest.filter(|_| fitting.is_empty()) {
        return Err(error);
    }
    filters.extend(fitting);
    system_filters.extend(system.map(|system| (system, text.to_owned())));
    Ok(())
}
