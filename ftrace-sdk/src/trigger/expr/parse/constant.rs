//! Which operators and constants go with which kind of field.

use crate::error::{Error, Quoted, Result};
use crate::trigger::expr::glob::Glob;
use crate::trigger::expr::number;
use crate::trigger::expr::test::{Check, Relation};
use crate::value::Kind;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Compare(Relation),
    Bits,
    Glob,
}

#[derive(Clone, Copy)]
pub enum Constant<'a> {
    Quoted(&'a str),
    Bare(&'a str),
}

pub fn operators_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Str | Kind::Bytes => "text takes ==, != and ~",
        Kind::Bool => "a bool takes == and !=, or stands alone",
        Kind::Float => "a float takes ==, !=, <, <=, > and >=",
        Kind::Any => "the operators are ==, !=, <, <=, >, >=, & and ~",
        _ => "a number takes ==, !=, <, <=, >, >= and &",
    }
}

impl Operator {
    fn is_equality(self) -> bool {
        matches!(self, Self::Compare(Relation::EQUAL | Relation::UNEQUAL))
    }

    /// Refuses an operator that no value of the field could satisfy.
    pub fn check_kind(self, name: &str, kind: Kind) -> Result<()> {
        let suits = match kind {
            Kind::Any => true,
            Kind::Str | Kind::Bytes => self.is_equality() || self == Self::Glob,
            Kind::Bool => self.is_equality(),
            Kind::Float => matches!(self, Self::Compare(_)),
            Kind::Unsigned(_) | Kind::Signed(_) | Kind::Time => self != Self::Glob,
        };
        let refusal = || Error::invalid(format!("this operator does not suit {}", Quoted(name)));
        if suits { Ok(()) } else { Err(refusal().hint(operators_of(kind))) }
    }

    pub fn check(self, name: &str, kind: Kind, constant: Constant<'_>) -> Result<Check> {
        let refuse = |why: &str| Err(Error::invalid(format!("{} {why}", Quoted(name))));
        let equal = self == Self::Compare(Relation::EQUAL);
        match (constant, kind) {
            (Constant::Quoted(text), Kind::Str | Kind::Bytes | Kind::Any) => match self {
                Self::Glob => {
                    let (wanted, pattern) =
                        text.strip_prefix('!').map_or((true, text), |p| (false, p));
                    Ok(Check::Pattern { wanted, glob: Glob::new(pattern) })
                }
                _ if self.is_equality() => Ok(Check::Text { equal, text: text.as_bytes().into() }),
                _ => refuse("is compared with text, and text takes ==, != and ~"),
            },
            (Constant::Quoted(_), _) => refuse("is not text; write its value without quotes"),
            (Constant::Bare(word), Kind::Bytes) => match hex_bytes(word) {
                Some(text) if self.is_equality() => Ok(Check::Text { equal, text }),
                _ => refuse("holds bytes; write them in quotes, or after == or != as in 0x00ff"),
            },
            (Constant::Bare(_), Kind::Str) => refuse("is text; put the value in quotes"),
            (Constant::Bare(word), _) => match self {
                Self::Glob => refuse("is matched against a pattern; put the pattern in quotes"),
                Self::Bits => Ok(Check::Bits(whole(word)? as u64)),
                Self::Compare(relation) => comparison(relation, kind, word),
            },
        }
    }
}

fn comparison(relation: Relation, kind: Kind, word: &str) -> Result<Check> {
    let truth = ["false", "true"].iter().position(|name| name.eq_ignore_ascii_case(word));
    let unit = word.trim_start_matches(|c: char| c.is_ascii_digit() || "._".contains(c));
    let has_unit = unit.len() < word.len() && number::is_time_unit(unit.trim_start());
    let constant = match (kind, truth) {
        (Kind::Bool | Kind::Any, Some(truth)) => truth as i128,
        (Kind::Bool, None) => whole(word)
            .ok()
            .filter(|n| matches!(n, 0 | 1))
            .ok_or_else(|| Error::invalid(format!("{} is neither true nor false", Quoted(word))))?,
        (Kind::Time, _) if has_unit => number::nanos(word, 1)?.into(),
        (Kind::Time, _) if word.parse::<f64>().is_ok() => whole(word)
            .map_err(|error| error.hint("without a unit such as ms, a time is in nanoseconds"))?,
        (Kind::Time, _) => whole(word).or_else(|_| number::nanos(word, 1).map(i128::from))?,
        _ if has_unit => {
            return Err(Error::invalid(format!("{} has a unit", Quoted(word)))
                .hint("only time fields take one"));
        }
        (Kind::Float | Kind::Any, _) => match (whole(word), word.parse(), word.parse()) {
            (Ok(whole), ..) => whole,
            (_, Ok(double), Ok(single)) if !f64::is_nan(double) => {
                return Ok(Check::Real(relation, double, single));
            }
            _ => {
                let hint = if kind == Kind::Any { "text goes in quotes" } else { "" };
                return Err(number::refuse(word, "a number", hint));
            }
        },
        _ => whole(word)?,
    };
    Ok(Check::Whole(relation, constant))
}

fn whole(word: &str) -> Result<i128> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
    match number::unsigned(digits) {
        Ok(magnitude) => Ok(sign * i128::from(magnitude)),
        Err(error) if digits.bytes().all(|byte| byte.is_ascii_digit()) && !digits.is_empty() => {
            Err(Error::invalid(error.to_string()))
        }
        Err(_) => Err(number::refuse(word, "a whole number of 64 bits", "")),
    }
}

fn hex_bytes(word: &str) -> Option<Box<[u8]>> {
    let digits = word.strip_prefix("0x").or(word.strip_prefix("0X"))?;
    let (pairs, []) = digits.as_bytes().as_chunks::<2>() else { return None };
    let value = |digit: u8| char::from(digit).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((value(high)? << 4 | value(low)?) as u8)).collect()
}
