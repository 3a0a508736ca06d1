//! A histogram's counts, copied and sorted for a reader.

use std::cmp::Ordering;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::spec::{By, Sort};
use super::{Histogram, SUM_PARTS};
use crate::value::{Value, Values};

/// One key, and what was counted under it.
pub struct Row {
    key: Vec<u32>,
    pub hits: u64,
    pub sums: Vec<Sum>,
}

/// A sum is whole until a float is added to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sum {
    Whole(i128),
    Real(f64),
}

impl Histogram {
    /// About the most memory that [`Self::rows`] takes, with its room to grow and to sort.
    pub fn bytes_of_rows(&self) -> usize {
        let own = self.spec.shape().key_words * 4 + self.spec.values.len() * size_of::<Sum>();
        self.table.len() * (3 * size_of::<Row>() + own)
    }

    /// The rows, in the order that the command asked for, and otherwise by key.
    pub fn rows(&self) -> Vec<Row> {
        let keys = self.spec.keys.len();
        let row = |(key, counters): (&[AtomicU32], &[AtomicU64])| {
            let (hits, parts) = counters.split_first()?;
            let words: Vec<_> = key.iter().map(|word| word.load(Relaxed)).collect();
            let mut values = Values::new(&words);
            values.nth(keys - 1)?;
            Some(Row {
                key: words[..words.len() - values.words().len()].to_vec(),
                // A key is inserted a moment before its first hit is counted.
                hits: Some(hits.load(Relaxed)).filter(|&hits| hits > 0)?,
                sums: parts.as_chunks().0.iter().map(Sum::of).collect(),
            })
        };
        let mut rows: Vec<_> = self.table.entries().filter_map(row).collect();
        let by_key = (0..keys).map(|index| Sort { by: By::Key(index), descending: false });
        let sorts: Vec<_> = self.spec.sorts.iter().copied().chain(by_key).collect();
        rows.sort_by(|a, b| {
            let mut orders = sorts.iter().map(|sort| sort.order(a, b));
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
        rows
    }
}

impl Row {
    /// One value for each key, as [`super::Column::grouped`] made it.
    pub fn keys(&self) -> Values<'_> {
        Values::new(&self.key)
    }
}

/// The return addresses in a key that is a stack.
pub fn addresses(key: &[u8]) -> impl Iterator<Item = usize> {
    key.as_chunks().0.iter().map(|&address| u64::from_ne_bytes(address) as usize)
}

impl Sum {
    fn of(parts: &[AtomicU64; SUM_PARTS]) -> Self {
        let [positive, negative, reals] = parts.each_ref().map(|part| part.load(Relaxed));
        let whole = i128::from(positive) - i128::from(negative);
        if reals == 0 {
            Self::Whole(whole)
        } else {
            Self::Real(whole as f64 + f64::from_bits(reals))
        }
    }

    fn order(self, other: Self) -> Ordering {
        let parts = |sum| match sum {
            Self::Whole(whole) => (whole as f64, whole),
            Self::Real(real) => (real, real as i128),
        };
        let (a, b) = (parts(self), parts(other));
        a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
    }
}

impl Sort {
    fn order(self, a: &Row, b: &Row) -> Ordering {
        let order = match self.by {
            By::Hitcount => a.hits.cmp(&b.hits),
            By::Value(index) => a.sums[index].order(b.sums[index]),
            By::Key(index) => {
                let (a, b) = (sortable(a.keys().nth(index)), sortable(b.keys().nth(index)));
                a.0.cmp(&b.0).then(a.1.order(b.1))
            }
        };
        if self.descending { order.reverse() } else { order }
    }
}

/// Numbers come before text.
fn sortable(key: Option<Value<'_>>) -> (Option<&[u8]>, Sum) {
    match key.unwrap_or(Value::Bool(false)) {
        Value::Unsigned(number) => (None, Sum::Whole(number.into())),
        Value::Signed(number) => (None, Sum::Whole(number.into())),
        Value::Bool(truth) => (None, Sum::Whole(truth.into())),
        Value::Char(c) => (None, Sum::Whole(u32::from(c).into())),
        Value::F32(real) => (None, Sum::Real(real.into())),
        Value::F64(real) => (None, Sum::Real(real)),
        Value::Str(text) | Value::Formatted(text) => (Some(text.as_bytes()), Sum::Whole(0)),
        Value::Bytes(bytes) | Value::CutBytes(bytes) => (Some(bytes), Sum::Whole(0)),
    }
}
