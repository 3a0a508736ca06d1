//! Files that choose functions, and put triggers on them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::control::functions::NamePattern;
use crate::control::limit::Effort;
use crate::control::{FunctionSet, Instance, memory};
use crate::error::{Error, Quoted, Result};
use crate::fs::input::{Input, is_separator};
use crate::fs::pattern::{Choice, Chooser, unmatched_note};
use crate::fs::row::{FileContext, Row};
use crate::state::event;
use crate::state::site::{self, SiteId};
use crate::trigger::action::{self, Action, Command, Removal};

pub const ALL_ENABLED: &str = "#### all functions enabled ####";
const NONE_DISABLED: &str = "#### no functions disabled ####";
/// The governor spares a function that was written by name. In a listing, the other members come
/// after this line, so that writing the listing back does not name them.
const BY_GLOB: &str = "#### matched by a glob, so they may be muted ####";

pub fn rows() -> Vec<Row> {
    let list = |path,
                help,
                empty,
                set: fn(&Instance) -> &FunctionSet,
                set_mut: fn(&mut Instance) -> &mut FunctionSet| {
        Row::new(path, help).listing(move |at| listing(set(at.instance()), empty)).sets(
            move |at, input| {
                edited(set(at.instance()), input).map(|set| *set_mut(at.instance_mut()) = set)
            },
        )
    };
    vec![
        Row::top("available_filter_functions", "Every function that can be traced.")
            .listing(|_| site::functions().map(|function| function.name)),
        Row::top("enabled_functions", "The functions that are on, each with how many things want it.").listing(enabled),
        Row::new("set_ftrace_filter", "Trace only these: `NAME`, `GLOB`, `:mod:MODULE`, `!NAME`. Also triggers: `NAME:ACTION[:COUNT] [if CONDITION]`.")
            .listing(filter_listing)
            .sets(set_filter),
        list("set_ftrace_notrace", "Never trace these.", NONE_DISABLED, |instance| &instance.notrace, |instance| &mut instance.notrace),
        list("set_graph_function", "Graph only these and what they call.", ALL_ENABLED, |instance| &instance.graph_function, |instance| &mut instance.graph_function),
        list("set_graph_notrace", "Leave these and what they call out of graphs.", NONE_DISABLED, |instance| &instance.graph_notrace, |instance| &mut instance.graph_notrace),
    ]
}

/// The members of `set`, after any patterns that wait for spans. It can be written back.
pub fn listing(
    set: &FunctionSet,
    empty: &'static str,
) -> impl Iterator<Item = Cow<'static, str>> + use<> {
    head(set, empty).into_iter().chain(members(set.clone()))
}

/// The [`listing`] of `set_ftrace_filter`, and its triggers.
fn filter_listing(at: &FileContext<'_>) -> impl Iterator<Item = Cow<'static, str>> + use<> {
    let (instance, mut triggers) = (at.instance(), String::new());
    let (named, by_glob) = match at.index == 0 && at.control.governor.budget() > 0 {
        true => instance.filter.split_by_name(),
        false => (instance.filter.clone(), FunctionSet::default()),
    };
    let mut by_glob = members(by_glob).peekable();
    let mark = by_glob.peek().map(|_| Cow::Borrowed(BY_GLOB));
    instance.triggers.list(&mut triggers);
    instance.triggers.list_standing(&mut triggers, unmatched_note);
    let triggers: Vec<_> = triggers.lines().map(|line| Cow::Owned(line.to_owned())).collect();
    let head = head(&instance.filter, ALL_ENABLED).into_iter();
    head.chain(members(named)).chain(mark).chain(by_glob).chain(triggers)
}

fn members(set: FunctionSet) -> impl Iterator<Item = Cow<'static, str>> {
    set.into_members().map(|function| Cow::Borrowed(function.name))
}

/// The lines of a listing that come before the members.
fn head(set: &FunctionSet, empty: &'static str) -> Vec<Cow<'static, str>> {
    let patterns = set.patterns().map(|(pattern, adds, has_matched)| match adds {
        true if has_matched => pattern.to_string(),
        true => format!("{}{pattern}", unmatched_note(pattern)),
        false => format!("!{pattern}"),
    });
    match set.is_empty() {
        true => vec![Cow::Borrowed(empty)],
        false => patterns.map(Cow::Owned).collect(),
    }
}

fn enabled(at: &FileContext<'_>) -> impl Iterator<Item = String> + use<> {
    let (plan, mut users) = (at.control.compile(), BTreeMap::new());
    for (listed, site) in site::all().zip(plan.sites.iter()).filter(|(_, site)| site.users() > 0) {
        let (_, count) = users.entry(listed.function).or_insert((listed.name, 0));
        *count = site.users().max(*count);
    }
    users.into_values().map(|(name, count)| format!("{name} ({count})"))
}

/// One word of a write: `[!]PATTERN[:mod:MODULE][:ACTION...] [if CONDITION]`.
struct Item<'a> {
    line: &'a str,
    word: &'a str,
    removes: bool,
    /// It comes after the line [`BY_GLOB`].
    is_by_glob: bool,
    pattern: NamePattern,
    functions: Vec<SiteId>,
    /// The parts from the action on.
    command: Vec<&'a str>,
    condition: Option<&'a str>,
}

/// Calls `each` with the items of `input`, from left to right.
fn for_each_item<'a>(
    input: &Input<'a>,
    mut each: impl FnMut(Item<'a>, &mut Effort) -> Result<()>,
) -> Result<()> {
    let mut chooser = Chooser::new(input.is_one_bare_line());
    let mut is_by_glob = false;
    for line in input.lines_and_comments()? {
        if line.starts_with('#') {
            is_by_glob |= line == BY_GLOB;
            continue;
        }
        let mut rest = line.trim_start_matches(is_separator);
        while !rest.is_empty() {
            let (word, after) = rest.split_at(rest.find(is_separator).unwrap_or(rest.len()));
            let parts = action::parts(word.strip_prefix('!').unwrap_or(word));
            let (module, command) = match parts[1..] {
                [keyword, module, ref command @ ..] if keyword.eq_ignore_ascii_case("mod") => {
                    (Some(module), command)
                }
                ref command => (None, command),
            };
            let condition = action::split_condition(after).filter(|_| !command.is_empty());
            // A function can be named `if`, as `r#if`.
            if condition.is_none()
                && action::split_condition(after).is_some()
                && !chooser.choose("if", None).is_ok_and(|choice| !choice.functions.is_empty())
            {
                let error = Error::invalid("a condition belongs to a trigger");
                let hint = "in set_ftrace_filter, write FUNCTION:ACTION if CONDITION";
                return Err(error.hint(hint).at_part(line, after.trim_start()));
            }
            let item = |Choice { pattern, functions }| Item {
                line,
                word,
                removes: word.starts_with('!'),
                is_by_glob,
                pattern,
                functions,
                command: command.to_vec(),
                condition,
            };
            chooser
                .choose(parts[0], module)
                .map(item)
                .and_then(|item| each(item, &mut chooser.effort))
                .map_err(|error| error.at_part(line, word))?;
            rest = if condition.is_some() { "" } else { after.trim_start_matches(is_separator) };
        }
    }
    Ok(())
}

/// `set` as changed by a write to a file that takes no triggers.
pub fn edited(set: &FunctionSet, input: &Input<'_>) -> Result<FunctionSet> {
    let mut set = if input.append { set.clone() } else { FunctionSet::default() };
    for_each_item(input, |item, _| {
        if !item.command.is_empty() {
            return Err(Error::invalid(format!(
                "{} is not a name or a pattern; triggers go in set_ftrace_filter",
                Quoted(item.word)
            )));
        }
        set.edit(&item.pattern, &item.functions, !item.removes)
    })?;
    Ok(set)
}

fn set_filter(at: &mut FileContext<'_>, input: &Input<'_>) -> Result<()> {
    let instance = at.instance();
    let mut filter = if input.append { instance.filter.clone() } else { FunctionSet::default() };
    let (mut triggers, events) = (instance.triggers.clone(), event::all().count());
    let (mut has_names, mut has_triggers, mut takes_snapshots) =
        (input.text()?.contains(ALL_ENABLED), false, false);
    for_each_item(input, |item, effort| {
        if item.command.is_empty() {
            has_names = true;
            return match item.is_by_glob && !item.removes {
                true => filter.edit_members(&item.pattern, &item.functions, true),
                false => filter.edit(&item.pattern, &item.functions, !item.removes),
            };
        }
        has_triggers = true;
        // An action may look for an event by its name.
        effort.spend(events)?;
        let command = Command::parse(item.line, &item.command, instance)?;
        if item.removes {
            let removal = Removal::new(&command, item.condition);
            return triggers.remove((&item.pattern, &item.functions), &removal);
        }
        takes_snapshots |= command.action.is(&Action::Snapshot);
        triggers.add_for_pattern(
            (&item.pattern, &item.functions),
            command,
            item.condition,
            !input.append,
            effort,
        )
    })?;
    if takes_snapshots {
        memory::alloc_snapshot(instance.buffer())?;
    }
    if has_names || !has_triggers {
        at.instance_mut().filter = filter;
    }
    at.instance_mut().triggers = triggers;
    Ok(())
}
