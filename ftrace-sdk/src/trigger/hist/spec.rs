//! What a histogram counts, and the command that says so.

use std::fmt;

use crate::error::{Error, Quoted, Result};
use crate::trigger::action;
use crate::trigger::expr::operand::Operand;
use crate::trigger::expr::{Expr, number};
use crate::value::{Field, Kind};

const DEFAULT_SIZE: usize = 2048;
const MAX_SIZE: usize = 1 << 17;
const MAX_KEYS: usize = 3;
const MAX_VALUES: usize = 8;
const MAX_SORTS: usize = 2;
const HITCOUNT: &str = "hitcount";

#[derive(Debug)]
pub struct Spec {
    pub keys: Vec<Column>,
    /// The sums beside `hitcount`.
    pub values: Vec<Column>,
    pub sorts: Vec<Sort>,
    pub size: usize,
    pub condition: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// `None` for the stack.
    pub operand: Option<Operand>,
    pub kind: Kind,
    pub modifier: Option<Modifier>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Modifier {
    Hex,
    Log2,
    Buckets(u64),
    Execname,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sort {
    pub by: By,
    pub descending: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum By {
    Hitcount,
    Key(usize),
    Value(usize),
}

/// What to do with a histogram that exists.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Controls {
    pub paused: Option<bool>,
    pub clear: bool,
}

impl Spec {
    /// Parses `hist:...[ if CONDITION]`. It also accepts the lines that the `trigger` file lists.
    pub fn parse(command: &str, fields: &[Field]) -> Result<(Self, Controls)> {
        let states = ["[active]", "[paused]"];
        let text = states.iter().find_map(|state| command.strip_suffix(state)).unwrap_or(command);
        let (text, condition) = split_condition(text);
        let mut controls = Controls::default();
        let (mut keys, mut values, mut sorts, mut size) = (None, None, None, None);
        for part in text.split(':').skip(1).map(str::trim) {
            let refuse = |error: Error| Err(error.at_part(command, part));
            let (word, argument) =
                part.split_once('=').map_or((part, None), |(word, rest)| (word, Some(rest)));
            let earlier = match (word.trim().to_ascii_lowercase().as_str(), argument) {
                ("keys" | "key", Some(list)) => keys.replace(list).is_some(),
                ("vals" | "val" | "values", Some(list)) => values.replace(list).is_some(),
                ("sort", Some(list)) => sorts.replace(list).is_some(),
                ("size", Some(count)) => size.replace(count).is_some(),
                ("pause", None) => controls.paused.replace(true).is_some(),
                ("cont" | "continue", None) => controls.paused.replace(false).is_some(),
                ("clear", None) => std::mem::replace(&mut controls.clear, true),
                _ => {
                    let error = Error::invalid(format!("hist has no part {}", Quoted(part)));
                    return refuse(
                        error.hint("it takes keys=, vals=, sort=, size=, pause, cont and clear"),
                    );
                }
            };
            if earlier {
                return refuse(Error::invalid(format!(
                    "{} overrides an earlier part",
                    Quoted(part)
                )));
            }
        }
        let Some(keys) = keys else {
            let error = Error::invalid("a histogram needs keys").hint("write hist:keys=FIELD");
            return Err(error.at(command, text.trim_end().len()));
        };

        let keys = list(command, keys, MAX_KEYS, |word| Column::key(word, fields).map(Some))?;
        let values = list(command, values.unwrap_or(HITCOUNT), MAX_VALUES, |word| {
            (!word.eq_ignore_ascii_case(HITCOUNT)).then(|| Column::value(word, fields)).transpose()
        })?;
        let sorts = list(command, sorts.unwrap_or(HITCOUNT), MAX_SORTS, |word| {
            Sort::parse(word, &keys, &values).map(Some)
        })?;
        let size = size.map_or(Ok(DEFAULT_SIZE), |count| {
            parse_size(count).map_err(|error| error.at_part(command, count))
        })?;
        let condition = condition.map(|text| Expr::compile(text, fields)).transpose()?;
        Ok((Self { keys, values, sorts, size, condition }, controls))
    }

    /// Whether the two have the same columns, in the same order.
    pub fn looks_like(&self, other: &Self) -> bool {
        (&self.keys, &self.values, &self.sorts) == (&other.keys, &other.values, &other.sorts)
    }

    pub fn condition_text(&self) -> Option<&str> {
        self.condition.as_ref().map(Expr::text)
    }
}

fn split_condition(text: &str) -> (&str, Option<&str>) {
    let condition = |(at, _)| Some((&text[..at], Some(action::split_condition(&text[at..])?)));
    text.match_indices(char::is_whitespace).find_map(condition).unwrap_or((text, None))
}

fn list<T>(
    command: &str,
    words: &str,
    most: usize,
    parse: impl Fn(&str) -> Result<Option<T>>,
) -> Result<Vec<T>> {
    let mut items = Vec::new();
    for word in words.split(',').map(str::trim) {
        items.extend(parse(word).map_err(|error| error.at_part(command, word))?);
        if items.len() > most {
            let error = Error::invalid(format!("this list takes at most {most} fields"));
            return Err(error.at_part(command, word));
        }
    }
    Ok(items)
}

fn parse_size(count: &str) -> Result<usize> {
    match usize::try_from(number::unsigned(count)?) {
        Ok(size @ 1..=MAX_SIZE) => Ok(size.next_power_of_two()),
        _ => Err(Error::invalid(format!("a histogram's size is from 1 to {MAX_SIZE}"))),
    }
}

impl Column {
    fn key(word: &str, fields: &[Field]) -> Result<Self> {
        // The bridges' fields may have dots in their names.
        let (name, modifier) = match word.rsplit_once('.') {
            Some((name, modifier)) if fields.iter().all(|field| field.name != word) => {
                (name, Some(modifier))
            }
            _ => (word, None),
        };
        let (operand, kind) = match Operand::find(name, fields) {
            Err(_) if matches!(name, "stacktrace" | "common_stacktrace") => (None, Kind::Bytes),
            found => found.map(|(operand, kind)| (Some(operand), kind))?,
        };
        let name = match operand {
            Some(Operand::Field(index)) => fields[index].name,
            _ => name,
        };
        let mut column = Self { name: name.to_owned(), operand, kind, modifier: None };
        column.modifier = modifier.map(|text| column.parse_modifier(text)).transpose()?;
        Ok(column)
    }

    fn value(word: &str, fields: &[Field]) -> Result<Self> {
        let column = Self::key(word, fields)?;
        if matches!(column.kind, Kind::Str | Kind::Bytes) {
            let message = format!("{} is not a number, so it cannot be summed", Quoted(word));
            return Err(Error::invalid(message).hint("make it a key"));
        }
        if !matches!(column.modifier, None | Some(Modifier::Hex)) {
            return Err(Error::invalid("a value takes no modifier but .hex").hint("make it a key"));
        }
        Ok(column)
    }

    fn parse_modifier(&self, text: &str) -> Result<Modifier> {
        let whole =
            matches!(self.kind, Kind::Unsigned(_) | Kind::Signed(_) | Kind::Time | Kind::Any);
        let numeric = whole || self.kind == Kind::Float;
        let lower = text.to_ascii_lowercase();
        let (modifier, suits, needs) = match (lower.as_str(), lower.strip_prefix("buckets=")) {
            ("hex", _) => (Modifier::Hex, whole, "a whole number"),
            ("log2", _) => (Modifier::Log2, numeric, "a number"),
            ("execname", _) => {
                (Modifier::Execname, self.operand == Some(Operand::Pid), "common_pid")
            }
            (_, Some(width)) => {
                let width = match self.kind {
                    Kind::Time => number::nanos(width, 1)?,
                    _ => number::unsigned(width)?,
                };
                (Modifier::Buckets(width), numeric && width > 0, "a number, and a width above 0")
            }
            _ => {
                return Err(Error::invalid(format!("there is no modifier {}", Quoted(text)))
                    .hint("the modifiers are .hex, .log2, .buckets=WIDTH and .execname"));
            }
        };
        let refusal = || Error::invalid(format!("the modifier {} needs {needs}", Quoted(text)));
        suits.then_some(modifier).ok_or_else(refusal)
    }
}

impl Sort {
    fn parse(word: &str, keys: &[Column], values: &[Column]) -> Result<Self> {
        let (name, descending) = match word.rsplit_once('.') {
            Some((name, way)) if way.eq_ignore_ascii_case("descending") => (name, true),
            Some((name, way)) if way.eq_ignore_ascii_case("ascending") => (name, false),
            _ => (word, false),
        };
        let same = |own: &str| own.trim_start_matches('$') == name.trim_start_matches('$');
        let find = |named: &dyn Fn(&Column) -> bool| {
            let value = values.iter().position(named).map(By::Value);
            value.or_else(|| keys.iter().position(named).map(By::Key))
        };
        let by = (name.eq_ignore_ascii_case(HITCOUNT).then_some(By::Hitcount))
            .or_else(|| find(&|column| same(&column.to_string())))
            .or_else(|| find(&|column| same(&column.name)));
        by.map(|by| Self { by, descending }).ok_or_else(|| {
            Error::invalid(format!("cannot sort by {}", Quoted(name)))
                .hint("name hitcount, a key or a value")
        })
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        match self.modifier {
            None => Ok(()),
            Some(Modifier::Hex) => f.write_str(".hex"),
            Some(Modifier::Log2) => f.write_str(".log2"),
            Some(Modifier::Buckets(width)) => write!(f, ".buckets={width}"),
            Some(Modifier::Execname) => f.write_str(".execname"),
        }
    }
}

/// The command, with every default written out.
impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.keys.iter().map(Column::to_string).collect();
        write!(f, "hist:keys={}:vals={HITCOUNT}", keys.join(","))?;
        self.values.iter().try_for_each(|value| write!(f, ",{value}"))?;
        for (sort, lead) in self.sorts.iter().zip([":sort=", ","]) {
            match sort.by {
                By::Hitcount => write!(f, "{lead}{HITCOUNT}")?,
                By::Key(index) => write!(f, "{lead}{}", self.keys[index])?,
                By::Value(index) => write!(f, "{lead}{}", self.values[index])?,
            }
            f.write_str(if sort.descending { ".descending" } else { "" })?;
        }
        write!(f, ":size={}", self.size)?;
        self.condition_text().map_or(Ok(()), |condition| write!(f, " if {condition}"))
    }
}
