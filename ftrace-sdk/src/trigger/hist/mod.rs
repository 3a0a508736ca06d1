//! Histograms: events counted and summed by key, in fixed memory and without a lock.

mod report;
mod spec;
mod table;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use self::report::{Row, Sum, addresses};
pub use self::spec::{Column, Controls, Modifier, Spec};
use self::table::{Shape, Table};
use crate::error::{Errno, Error, Result};
use crate::sys::stack::{self, Return};
use crate::value::{Encoder, Kind, Value};

/// All histograms together take at most this many bytes.
pub const MAX_MEMORY: usize = 128 << 20;
/// Bytes kept of a key that is text, bytes or a stack.
const KEY_BYTES: usize = 384;
/// A sum is kept in three parts: of positive and of negative whole numbers, and of floats. Each is
/// one atomic word, so that a reader never sees half an addition.
const SUM_PARTS: usize = 3;

/// A histogram. Its clones share their counts.
#[derive(Clone)]
pub struct Histogram {
    pub spec: Arc<Spec>,
    /// A paused one is left out of the plan.
    pub paused: bool,
    table: Arc<Table>,
}

impl Spec {
    fn shape(&self) -> Shape {
        let words = |key: &Column| match key.kind {
            Kind::Str | Kind::Bytes | Kind::Any => 1 + KEY_BYTES / 4,
            _ => 3,
        };
        Shape {
            size: self.size,
            key_words: self.keys.iter().map(words).sum(),
            counters: 1 + SUM_PARTS * self.values.len(),
        }
    }

    /// The memory that a histogram of this kind takes.
    pub fn bytes(&self) -> usize {
        self.shape().bytes()
    }
}

impl Histogram {
    /// An empty one.
    pub fn new(spec: Arc<Spec>, paused: bool) -> Result<Self> {
        if spec.keys.iter().any(|key| key.operand.is_none()) {
            stack::prepare();
        }
        let table = Table::new(spec.shape()).ok_or_else(|| {
            let message = format!("there is no memory for a histogram of {} bytes", spec.bytes());
            Error::new(Errno::ENOMEM, message).hint("give it a smaller size=")
        })?;
        Ok(Self { spec, paused, table: Arc::new(table) })
    }

    /// Counts one event, if its values meet the condition.
    pub fn count(&self, values: &[Value<'_>]) {
        let Spec { keys, values: sums, condition, .. } = &*self.spec;
        if condition.as_ref().is_some_and(|condition| !condition.holds(values)) {
            return;
        }
        let mut key = Encoder::new(keys.len(), KEY_BYTES);
        for column in keys {
            let added = match column.operand {
                Some(operand) => operand.read(values, |&value| key.value(column.grouped(value))),
                None => add_stack(&mut key),
            };
            if added.is_none() {
                key.value(Value::Formatted("?"));
            }
        }
        let Some([hits, parts @ ..]) = self.table.counters_of(key.encoded()) else { return };
        for (column, parts) in sums.iter().zip(parts.as_chunks().0) {
            if let Some(operand) = column.operand {
                operand.read(values, |&value| add(parts, value));
            }
        }
        hits.fetch_add(1, Relaxed);
    }

    /// Events whose key was new when the table was full.
    pub fn dropped(&self) -> u64 {
        self.table.dropped()
    }
}

/// The line in the `trigger` file.
impl fmt::Display for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{}]", self.spec, if self.paused { "paused" } else { "active" })
    }
}

impl Column {
    /// The key that `value` counts under: for `.buckets` the bucket's number, and for `.log2` the
    /// exponent, or its complement if the value is negative.
    fn grouped<'a>(&self, value: Value<'a>) -> Value<'a> {
        let (width, round): (_, fn(f64) -> f64) = match self.modifier {
            Some(Modifier::Buckets(width)) => (Some(width), f64::floor),
            Some(Modifier::Log2) => (None, |real| real.abs().ceil().copysign(real)),
            _ => return value,
        };
        let number: i128 = match value {
            Value::Unsigned(number) => number.into(),
            Value::Signed(number) => number.into(),
            Value::F32(real) if real.abs() < i64::MAX as f32 => round(real.into()) as i128,
            Value::F64(real) if real.abs() < i64::MAX as f64 => round(real) as i128,
            _ => return value,
        };
        let group = width.map_or_else(
            || {
                let exponent = i128::from(number.unsigned_abs().next_power_of_two().ilog2());
                if number < 0 { !exponent } else { exponent }
            },
            |width| number.div_euclid(width.into()),
        );
        u64::try_from(group).map_or(Value::Signed(group as i64), Value::Unsigned)
    }
}

#[inline(never)]
fn add_stack(key: &mut Encoder) -> Option<()> {
    let mut frames = [Return::default(); KEY_BYTES / 8];
    let len = crate::sys::keeping_errno(|| stack::capture(true, &mut frames));
    let addresses = frames.map(|frame| (frame.address as u64).to_ne_bytes());
    key.value(Value::Bytes(addresses.get(..len)?.as_flattened()));
    Some(())
}

fn add([positive, negative, reals]: &[AtomicU64; SUM_PARTS], value: Value<'_>) {
    let add_real = |real: f64| {
        let added = |sum| Some((f64::from_bits(sum) + real).to_bits());
        reals.fetch_update(Relaxed, Relaxed, added).unwrap_or_default()
    };
    match value {
        Value::Unsigned(number) => positive.fetch_add(number, Relaxed),
        Value::Signed(number @ 0..) => positive.fetch_add(number.unsigned_abs(), Relaxed),
        Value::Signed(number) => negative.fetch_add(number.unsigned_abs(), Relaxed),
        Value::Bool(truth) => positive.fetch_add(truth.into(), Relaxed),
        Value::F32(real) => add_real(real.into()),
        Value::F64(real) => add_real(real),
        // The result of a call that has none, or a field that was not given.
        Value::Formatted("") => return,
        // An argument's type is known only at run time. For one that is not a number, show NaN:
        // zero would look like a real sum.
        _ => add_real(f64::NAN),
    };
}
