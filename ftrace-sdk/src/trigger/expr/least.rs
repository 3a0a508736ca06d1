//! The smallest value of a field for which an expression can hold. Hooks skip the expression below
//! it.

use super::operand::Operand;
use super::test::{Check, Test};
use super::{Expr, HOLDS};
use crate::value::Value;

impl Expr {
    /// A lower bound: whenever the expression holds, one of `fields` is at least this. Those fields
    /// are unsigned. The fields in `known` are taken to have their values in `values`.
    pub fn least(&self, fields: &[usize], known: &[usize], values: &[Value<'_>]) -> u64 {
        let is_among = |test: &Test, among: &[usize]| matches!(test.operand, Operand::Field(index) if among.contains(&index));
        // Steps jump only forwards, so each one's bound follows from those after it.
        let mut bounds = vec![0; self.steps.len()];
        for (at, step) in self.steps.iter().enumerate().rev() {
            let by_outcome = [false, true].map(|passes| {
                let next = step.next[usize::from(passes)];
                let onwards = bounds.get(usize::from(next)).copied().unwrap_or(if next == HOLDS {
                    0
                } else {
                    u64::MAX
                });
                match step.test.check {
                    _ if is_among(&step.test, known) && step.test.passes(values) != passes => {
                        u64::MAX
                    }
                    Check::Whole(relation, constant)
                        if is_among(&step.test, fields) && relation.admits_less() != passes =>
                    {
                        onwards.max(constant.clamp(0, u64::MAX.into()) as u64)
                    }
                    _ => onwards,
                }
            });
            bounds[at] = by_outcome[0].min(by_outcome[1]);
        }
        bounds.first().copied().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{Field, Kind};

    #[test]
    fn the_bound_is_the_least_over_every_way_to_hold() {
        let fields = [("time", Kind::Time), ("failed", Kind::Bool), ("id", Kind::Any)]
            .map(|(name, kind)| Field { name, kind });
        let least = |text| {
            Expr::compile(text, &fields).unwrap().least(
                &[0],
                &[1],
                &[Value::Unsigned(0), Value::Bool(false)],
            )
        };
        for (text, bound) in [
            ("time > 20", 20),
            ("time == 20", 20),
            ("time != 20", 0),
            ("time < 20", 0),
            ("!(time <= 20)", 20),
            ("time > 20 && id == 1 && time > 30", 30),
            ("time > 20 || time > 10", 10),
            ("time > 20 || id == 1", 0),
            ("time > 20 || failed", 20),
            ("failed", u64::MAX),
            ("!failed", 0),
        ] {
            assert_eq!(least(text), bound, "{text}");
        }
    }
}
