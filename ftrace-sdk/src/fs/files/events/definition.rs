//! A dynamic event's definition: `f[:[GROUP/]NAME] FUNCTION[%return] [[NAME=]ARG ...]`.

use std::sync::Arc;

use crate::error::{Error, Quoted, Result};
use crate::event;
use crate::fs::input::is_separator;
use crate::fs::pattern::Chooser;
use crate::hook::dynamic::{Fetch, MAX_FIELDS};
use crate::hook::probe::{self, FIRST_ARG};
use crate::site::{self, Info, Listed};
use crate::value::Kind;

const MAX_NAME: usize = 64;
/// The effort of finding a site's values.
const STEPS_PER_SITE: usize = 256;
const RETURN: &str = "%return";
const FUNCTION: &str = "$function";
const NO_ADDRESSES: &str = "a probe reads no register, address or file, as a wrong one could crash \
    the program or give away its memory";

pub struct Definition {
    /// `f`, `p` or `r`.
    pub letter: char,
    pub group: String,
    pub name: String,
    pub at_return: bool,
    pub fields: Vec<Field>,
    pub sites: Vec<(&'static Listed, Arc<[Fetch]>)>,
    pattern: String,
}

pub struct Field {
    pub name: String,
    pub kind: Kind,
    /// An argument's name, or a word with a `$`.
    source: String,
}

impl Definition {
    /// `group` gives the default group for a letter that the file takes.
    pub fn parse(
        line: &str,
        group: impl Fn(char) -> Result<&'static str>,
        chooser: &mut Chooser,
    ) -> Result<Self> {
        let mut words = line.split(is_separator).filter(|word| !word.is_empty());
        let head = words.next().unwrap_or(line);
        let (letter, path) = head.split_once(':').unwrap_or((head, ""));
        let letter = letter.parse::<char>().map_or('?', |letter| letter.to_ascii_lowercase());
        let default_group = group(letter)?;
        let Some(target) = words.next() else {
            let error = Error::invalid("a function's name is missing").at(line, line.len());
            return Err(error.hint("write as in f:done write_out%return $duration"));
        };
        let (pattern, says_return) =
            match target.split_at_checked(target.len().saturating_sub(RETURN.len())) {
                Some((pattern, suffix)) if suffix.eq_ignore_ascii_case(RETURN) => (pattern, true),
                _ => (target, false),
            };
        let sites = sites(pattern, chooser).map_err(|error| error.at_part(line, target))?;
        chooser.effort.spend(sites.len() * STEPS_PER_SITE)?;
        let is_return = says_return || letter == 'r';

        let mut fields = Vec::new();
        for word in words {
            add_fields(word, &sites, &mut fields).map_err(|error| error.at_part(line, word))?;
        }
        if fields.is_empty() {
            for word in default_words(&sites, is_return) {
                // An argument may have taken the name.
                let _ = add_fields(word, &sites, &mut fields);
            }
        }
        let fetches = |listed: &'static Listed| {
            let each = fields.iter().map(|field| Some(fetch(&field.source, &listed.site.info)?.0));
            Some((listed, each.collect::<Option<Arc<[Fetch]>>>()?))
        };
        let sites: Vec<_> = sites.into_iter().filter_map(fetches).collect();
        let Some((first, fetches)) = sites.first() else {
            return Err(Error::invalid("no one function has all of these values"));
        };
        let at_return =
            is_return || fetches.iter().any(|fetch| matches!(fetch, Fetch::Value(..FIRST_ARG)));

        let (group, name) = path.split_once('/').unwrap_or((default_group, path));
        let name = match name {
            "" => default_name(first.name, at_return),
            name => name.to_owned(),
        };
        if !is_name(group) || !is_name(&name) || !event::are_fit_names(group, &name) {
            let error = Error::invalid(format!(
                "{} cannot name an event",
                Quoted(&format!("{group}/{name}"))
            ));
            return Err(error
                .hint(&name_rule("the name of a file in events/"))
                .at_part(line, path));
        }
        let letter = if letter == 'p' && at_return { 'r' } else { letter };
        Ok(Self {
            letter,
            group: group.to_owned(),
            name,
            at_return,
            fields,
            sites,
            pattern: pattern.to_owned(),
        })
    }

    /// With every default written out.
    pub fn line(&self) -> String {
        let Self { letter, group, name, pattern, .. } = self;
        let suffix = if self.at_return && *letter == 'f' { RETURN } else { "" };
        let fields = self.fields.iter().map(|field| format!(" {}={}", field.name, field.source));
        format!("{letter}:{group}/{name} {pattern}{suffix}{}", fields.collect::<String>())
    }
}

fn sites(pattern: &str, chooser: &mut Chooser) -> Result<Vec<&'static Listed>> {
    match chooser.choose(pattern, None) {
        Ok(functions) => Ok(functions.into_iter().flat_map(site::sites_of).collect()),
        Err(_) if pattern.starts_with("0x") || pattern.contains(['+', '/']) => {
            Err(Error::invalid(NO_ADDRESSES)
                .hint("name a function from available_filter_functions"))
        }
        Err(error) => Err(error),
    }
}

/// What an event has when no fields are asked for: all that its functions have in common.
fn default_words(sites: &[&Listed], at_return: bool) -> impl Iterator<Item = &'static str> {
    let several = sites.iter().any(|listed| listed.function != sites[0].function);
    let has_retval = sites.iter().all(|listed| listed.site.info.has_retval);
    let words = [
        (FUNCTION, several),
        ("$arg*", true),
        ("$retval", at_return && has_retval),
        ("$duration", at_return),
    ];
    words.into_iter().filter(|&(_, wanted)| wanted).map(|(word, _)| word)
}

fn default_name(function: &str, at_return: bool) -> String {
    let last = function.rsplit("::").next().unwrap_or(function);
    format!("{}__{}", identifier(last), if at_return { "exit" } else { "entry" })
}

fn identifier(text: &str) -> String {
    text.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect()
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len()) && identifier(name) == name
}

fn name_rule(taken: &str) -> String {
    format!("use up to {MAX_NAME} letters, digits and _, and not {taken}")
}

fn add_fields(word: &str, sites: &[&'static Listed], fields: &mut Vec<Field>) -> Result<()> {
    let infos = || sites.iter().map(|listed| &listed.site.info);
    if word == "$arg*" {
        let first = infos().next().map_or(&[][..], |info| info.args);
        let mut shared = first.iter().filter(|arg| infos().all(|info| info.args.contains(arg)));
        return shared.try_for_each(|arg| add_fields(arg, sites, fields));
    }
    let (name, source) =
        word.split_once('=').map_or((None, word), |(name, source)| (Some(name), source));
    let Some((_, kind)) = infos().find_map(|info| fetch(source, info)) else {
        return Err(unknown(source, infos().next()));
    };
    let name = name.map_or_else(|| identifier(source.trim_start_matches('$')), Into::into);
    if !is_name(&name) || fields.iter().any(|field| field.name == name) {
        let error = Error::invalid(format!("{} cannot name this field", Quoted(&name)));
        return Err(error.hint(&name_rule("another field's name")));
    }
    if fields.len() == MAX_FIELDS {
        return Err(Error::invalid(format!("an event can have {MAX_FIELDS} fields")));
    }
    fields.push(Field { name, kind, source: source.to_owned() });
    Ok(())
}

/// Where a site has the value `source`, if it does.
fn fetch(source: &str, info: &Info) -> Option<(Fetch, Kind)> {
    let argument = |index: usize| {
        (index < info.args.len()).then_some((Fetch::Value(FIRST_ARG + index), Kind::Any))
    };
    if let Some(index) = info.args.iter().position(|&arg| arg == source) {
        return argument(index);
    }
    if let Some(number) = source.strip_prefix("$arg") {
        return argument(number.parse::<usize>().ok()?.checked_sub(1)?);
    }
    // A shell takes the `$` away unless it is quoted, but the word may as well be typed without.
    let word = source.strip_prefix('$').unwrap_or(source);
    if word == &FUNCTION[1..] {
        return Some((Fetch::Function, Kind::Str));
    }
    let (index, field) = probe::ending(info).enumerate().find(|(_, field)| field.name == word)?;
    Some((Fetch::Value(index), field.kind))
}

fn unknown(source: &str, info: Option<&Info>) -> Error {
    let args = info.map_or(&[][..], |info| info.args);
    let captured = match args {
        [] => "the function captures no arguments; name them in #[traced(args(..))]".to_owned(),
        _ => format!("the function captures {}", args.join(", ")),
    };
    if source.starts_with(['@', '%', '+', '-', '\\'])
        || source.starts_with("$stack")
        || source.contains("->")
    {
        return Error::invalid(NO_ADDRESSES).hint(&captured);
    }
    Error::invalid(format!("there is no value {}", Quoted(source))).hint(match source {
        "$retval" => "the function's result is captured only with #[traced(ret)]",
        _ if source.contains(':') => "values keep their own types, so leave out the :TYPE",
        _ if source.starts_with('$') && !source.starts_with("$arg") => {
            "a probe knows $retval, $duration, $busy, $panicked, $cancelled, $function, $argN and $arg*"
        }
        _ => &captured,
    })
}
