//! Choosing functions: by name, by glob, by module or by number.

use std::collections::HashMap;

use super::input::{JOINED_LINES, decimal};
use crate::closest::closest;
use crate::error::{Errno, Error, Quoted, Result};
use crate::expr::glob::{self, Glob};
use crate::site::{self, Listed, SiteId};

/// Each costs a pass over all functions. Plain names cost next to nothing, and have no limit.
const MAX_SCANS: usize = 256;
const MAX_PATTERN: usize = 4096;
/// Plain names are looked for one by one until there are enough to pay for an index.
const NAMES_BEFORE_INDEX: usize = 8;

/// Serves the patterns of one write.
#[derive(Default)]
pub struct Chooser {
    /// Whether the input may have lost its newlines.
    may_be_joined: bool,
    scans: usize,
    names: usize,
    /// Functions, by each tail of their names.
    index: Option<HashMap<&'static str, Vec<&'static Listed>>>,
    /// Functions, in the order of their numbers.
    numbered: Option<Vec<SiteId>>,
}

/// `name`, and each part of it that begins after a `::`.
fn tails(name: &str) -> impl Iterator<Item = &str> {
    let starts = name.as_bytes().windows(2).enumerate().filter(|(_, pair)| pair == b"::");
    std::iter::once(name).chain(starts.map(|(at, _)| &name[at + 2..]))
}

fn has_tail(name: &str, tail: &str) -> bool {
    name.strip_suffix(tail).is_some_and(|head| head.is_empty() || head.ends_with("::"))
}

/// The last `count` segments of `name`, or all that it has.
fn last_segments(name: &str, count: usize) -> &str {
    name.rmatch_indices("::").nth(count - 1).map_or(name, |(at, _)| &name[at + 2..])
}

/// Whether `glob` matches some run of the segments of `module`.
fn is_in_module(module: &str, glob: &Glob) -> bool {
    let parents = module.match_indices("::").map(|(at, _)| &module[..at]);
    parents.chain([module]).flat_map(tails).any(|run| glob.matches(run))
}

impl Chooser {
    pub fn new(may_be_joined: bool) -> Self {
        Self { may_be_joined, ..Self::default() }
    }

    /// The functions that `pattern` matches, within `module` if there is one. Never none.
    pub fn choose(&mut self, pattern: &str, module: Option<&str>) -> Result<Vec<SiteId>> {
        if pattern.len().max(module.map_or(0, str::len)) > MAX_PATTERN {
            return Err(Error::invalid(format!(
                "{} is longer than a pattern's {MAX_PATTERN} bytes",
                Quoted(pattern)
            ))
            .hint(JOINED_LINES));
        }
        if module.is_none()
            && !pattern.is_empty()
            && pattern.bytes().all(|byte| byte.is_ascii_digit())
        {
            return self.by_number(pattern).map(|function| vec![function]);
        }
        let chosen = match module {
            None if glob::is_literal(pattern) => self.by_name(pattern),
            _ => self.by_scan(pattern, module)?,
        };
        if chosen.is_empty() { Err(self.no_match(pattern, module)) } else { Ok(chosen) }
    }

    fn by_number(&mut self, word: &str) -> Result<SiteId> {
        let functions = self
            .numbered
            .get_or_insert_with(|| site::functions().map(|function| function.id).collect());
        let index =
            decimal(word).ok().and_then(|number| usize::try_from(number).ok()?.checked_sub(1));
        index.and_then(|index| functions.get(index).copied()).ok_or_else(|| {
            Error::invalid(format!(
                "no function has the number {}; available_filter_functions has lines 1 to {}",
                Quoted(word),
                functions.len()
            ))
        })
    }

    fn by_name(&mut self, name: &str) -> Vec<SiteId> {
        let is_named = |function: &&Listed| has_tail(function.name, name);
        self.names += 1;
        if self.names <= NAMES_BEFORE_INDEX {
            return site::functions().filter(is_named).map(|function| function.id).collect();
        }
        let index = self.index.get_or_insert_with(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::new();
            site::functions().for_each(|function| {
                tails(function.name).for_each(|tail| index.entry(tail).or_default().push(function))
            });
            index
        });
        index.get(name).into_iter().flatten().map(|function| function.id).collect()
    }

    fn by_scan(&mut self, pattern: &str, module: Option<&str>) -> Result<Vec<SiteId>> {
        self.charge()?;
        let name = Glob::new(if pattern.is_empty() && module.is_some() { "*" } else { pattern });
        // A pattern that begins with a star matches a tail only if it matches the whole.
        let tried = if pattern.starts_with('*') { 1 } else { usize::MAX };
        let module = module.map(|module| {
            (Glob::new(module.strip_prefix('!').unwrap_or(module)), !module.starts_with('!'))
        });
        let matches = |listed: &&Listed| {
            tails(listed.name).take(tried).any(|tail| name.matches(tail))
                && module.as_ref().is_none_or(|(glob, wanted)| {
                    is_in_module(listed.site.info.module, glob) == *wanted
                })
        };
        let mut chosen: Vec<_> =
            site::all().filter(matches).map(|listed| listed.function).collect();
        chosen.sort_unstable();
        chosen.dedup();
        Ok(chosen)
    }

    /// Counts a pass over all functions against the write's limit.
    fn charge(&mut self) -> Result<()> {
        self.scans += 1;
        if self.scans > MAX_SCANS {
            return Err(Error::new(
                Errno::E2BIG,
                format!("a write can have {MAX_SCANS} globs; append the rest in further writes"),
            ));
        }
        Ok(())
    }

    fn no_match(&self, pattern: &str, module: Option<&str>) -> Error {
        let error = Error::invalid(match module {
            Some(module) => {
                format!("no function matches {} in the module {}", Quoted(pattern), Quoted(module))
            }
            None => format!("no function matches {}", Quoted(pattern)),
        });
        let names = site::functions().map(|function| function.name);
        let begins_with_name = |name| {
            tails(name)
                .any(|tail: &str| pattern.len() > tail.len() + 2 && pattern.starts_with(tail))
        };
        if let Some(missing) = crate::mcount::status().missing.filter(|_| cfg!(feature = "mcount"))
        {
            error.hint(&format!("only #[traced] functions are listed: {missing}"))
        } else if site::count() == 0 {
            error.hint("this program has no traced functions: add #[traced] to some")
        } else if module.is_some() || !glob::is_literal(pattern) {
            error.hint("see available_filter_functions")
        } else if self.may_be_joined && names.clone().any(begins_with_name) {
            error.hint(JOINED_LINES)
        } else {
            let segments = tails(pattern).count();
            let near = closest(pattern, names.clone().map(|name| last_segments(name, segments)));
            match near.and_then(|near| names.clone().find(|name| has_tail(name, near))) {
                Some(name) => error.hint(&format!("closest: {name}")),
                None => error.hint("see available_filter_functions"),
            }
        }
    }
}
