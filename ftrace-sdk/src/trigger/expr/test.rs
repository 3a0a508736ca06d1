//! One comparison of a value with a constant.

use std::cmp::Ordering;

use super::glob::Glob;
use super::operand::Operand;
use crate::value::Value;

#[derive(Clone, Debug)]
pub struct Test {
    pub operand: Operand,
    pub check: Check,
}

#[derive(Clone, Debug)]
pub enum Check {
    Whole(Relation, i128),
    /// The constant in both precisions, so that an `f32` equals the digits that it prints as.
    Real(Relation, f64, f32),
    /// Any of these bits is set.
    Bits(u64),
    Text {
        equal: bool,
        text: Box<[u8]>,
    },
    Pattern {
        wanted: bool,
        glob: Glob,
    },
}

/// The outcomes of a comparison that pass, as a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relation(u8);

impl Relation {
    pub const LESS: Self = Self(0b0001);
    pub const EQUAL: Self = Self(0b0010);
    pub const GREATER: Self = Self(0b0100);
    pub const AT_MOST: Self = Self(0b0011);
    pub const AT_LEAST: Self = Self(0b0110);
    /// The fourth outcome is that of a NaN.
    pub const UNEQUAL: Self = Self(0b1101);

    pub fn admits_less(self) -> bool {
        self.admits(Some(Ordering::Less))
    }

    #[inline(always)]
    fn admits(self, outcome: Option<Ordering>) -> bool {
        self.0 >> outcome.map_or(3, |order| order as i8 + 1) & 1 != 0
    }
}

impl Test {
    #[inline(always)]
    pub fn passes(&self, values: &[Value<'_>]) -> bool {
        if let (Operand::Field(index), Check::Whole(relation, constant)) =
            (self.operand, &self.check)
            && let Some(number) = values.get(index).and_then(whole)
        {
            return relation.admits(Some(number.cmp(constant)));
        }
        self.passes_in_general(values)
    }

    #[inline(never)]
    fn passes_in_general(&self, values: &[Value<'_>]) -> bool {
        self.operand.read(values, |value| self.check.passes(value)) == Some(Some(true))
    }
}

impl Check {
    /// `None` for a value of another type.
    fn passes(&self, value: &Value<'_>) -> Option<bool> {
        let mut utf8 = [0; 4];
        Some(match (self, *value) {
            (&Self::Whole(relation, constant), Value::F32(number)) => {
                relation.admits(order(constant, number.into()).map(Ordering::reverse))
            }
            (&Self::Whole(relation, constant), Value::F64(number)) => {
                relation.admits(order(constant, number).map(Ordering::reverse))
            }
            (Self::Whole(relation, constant), _) => {
                relation.admits(Some(whole(value)?.cmp(constant)))
            }
            (Self::Real(relation, _, constant), Value::F32(number)) => {
                relation.admits(number.partial_cmp(constant))
            }
            (Self::Real(relation, constant, _), Value::F64(number)) => {
                relation.admits(number.partial_cmp(constant))
            }
            (&Self::Real(relation, constant, _), _) => {
                relation.admits(order(whole(value)?, constant))
            }
            (Self::Bits(bits), _) => whole(value)? as u64 & bits != 0,
            (Self::Text { equal, .. }, Value::CutBytes(_)) => !equal,
            (Self::Text { equal, text }, _) => (bytes(value, &mut utf8)? == &**text) == *equal,
            (Self::Pattern { wanted, glob }, Value::Str(text)) => glob.matches(text) == *wanted,
            (Self::Pattern { wanted, glob }, _) => {
                glob.matches_bytes(bytes(value, &mut utf8)?) == *wanted
            }
        })
    }
}

#[inline(always)]
fn whole(value: &Value<'_>) -> Option<i128> {
    match *value {
        Value::Unsigned(number) => Some(number.into()),
        Value::Signed(number) => Some(number.into()),
        Value::Bool(truth) => Some(truth.into()),
        _ => None,
    }
}

fn bytes<'a>(value: &Value<'a>, utf8: &'a mut [u8; 4]) -> Option<&'a [u8]> {
    match *value {
        Value::Str(text) | Value::Formatted(text) => Some(text.as_bytes()),
        Value::Bytes(bytes) | Value::CutBytes(bytes) => Some(bytes),
        Value::Char(c) => Some(c.encode_utf8(utf8).as_bytes()),
        _ => None,
    }
}

/// Exact, though a double cannot hold every integer: a tie after rounding is settled as integers.
fn order(whole: i128, real: f64) -> Option<Ordering> {
    Some((whole as f64).partial_cmp(&real)?.then_with(|| whole.cmp(&(real as i128))))
}
