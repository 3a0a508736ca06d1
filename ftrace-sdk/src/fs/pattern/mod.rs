//! Choosing functions: by name, by glob, by module or by number.

mod tails;

use self::tails::{Index, has_tail, last_segments, tails};
use super::input::{JOINED_LINES, decimal};
use crate::closest::closest;
use crate::error::{Errno, Error, Quoted, Result};
use crate::expr::glob::{self, Glob};
use crate::limit::Effort;
use crate::site::{self, SiteId};

/// Each costs a pass over all functions.
const MAX_SCANS: usize = 256;
const MAX_PATTERN: usize = 4096;
/// Plain names are looked for one by one until there are enough to pay for an index.
const NAMES_BEFORE_INDEX: usize = 8;
const STEPS_PER_NAME: usize = 8;

/// Serves the patterns of one write.
#[derive(Default)]
pub struct Chooser {
    /// All of the write's work, with what is done to the functions that were chosen.
    pub effort: Effort,
    /// Whether the input may have lost its newlines.
    may_be_joined: bool,
    scans: usize,
    names: usize,
    index: Option<Index>,
    /// Functions, in the order of their numbers.
    numbered: Option<Vec<SiteId>>,
}

/// Whether `glob` matches some run of the segments of `module`.
fn is_in_module(module: &str, glob: &Glob, steps: &mut usize) -> bool {
    let parents = module.match_indices("::").map(|(at, _)| &module[..at]);
    parents.chain([module]).flat_map(tails).any(|run| glob.matches_counting(run, steps))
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
            None if glob::is_literal(pattern) => self.by_name(pattern)?,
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

    fn by_name(&mut self, name: &str) -> Result<Vec<SiteId>> {
        self.names += 1;
        if self.names <= NAMES_BEFORE_INDEX {
            let named = site::functions().filter(|function| has_tail(function.name, name));
            return Ok(named.map(|function| function.id).collect());
        }
        let (found, seen) = self.index.get_or_insert_with(Index::new).find(name);
        self.effort.spend((seen + 1) * STEPS_PER_NAME).map(|()| found)
    }

    fn by_scan(&mut self, pattern: &str, module: Option<&str>) -> Result<Vec<SiteId>> {
        self.charge()?;
        let name = Glob::new(if pattern.is_empty() && module.is_some() { "*" } else { pattern });
        // A pattern that begins with a star matches a tail only if it matches the whole.
        let tried = if pattern.starts_with('*') { 1 } else { usize::MAX };
        let module = module.map(|module| {
            (Glob::new(module.strip_prefix('!').unwrap_or(module)), !module.starts_with('!'))
        });
        let needed = name.longest_literal();
        // Sites are listed by name, so those of one module mostly come together.
        let (mut chosen, mut last_module) = (Vec::new(), None);
        for listed in site::all().filter(|listed| listed.name.contains(&needed)) {
            let (own, mut steps) = (listed.site.info.module, listed.name.len() / 4);
            let is_within = match (&module, last_module) {
                (None, _) => true,
                (_, Some((last, is_within))) if last == own => is_within,
                (Some((glob, wanted)), _) => is_in_module(own, glob, &mut steps) == *wanted,
            };
            last_module = Some((own, is_within));
            let mut tails = tails(listed.name).take(tried);
            if is_within && tails.any(|tail| name.matches_counting(tail, &mut steps)) {
                chosen.push(listed.function);
            }
            self.effort.spend(steps)?;
        }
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
