//! Converts the fields that `tracing` visits, in any order and possibly not all, to values by
//! index.

use std::cell::Cell;
use std::fmt::Debug;

use tracing_core::field::{Field, Visit};

use crate::hook::event::bridged;
use crate::value::{Encoder, Value};

/// An event's fields beyond this many are left out.
pub const MAX_FIELDS: usize = 32;

/// Calls `then` with the values of the first `count` fields, of those that `record` visits.
pub fn with_values(
    count: usize,
    text_limit: usize,
    record: impl FnOnce(&mut dyn Visit),
    then: impl FnOnce(&[Option<Value<'_>>]),
) {
    let count = count.min(MAX_FIELDS);
    let order = Order::default();
    bridged::with_values(
        count,
        text_limit,
        |encoder| record(&mut Visitor { encoder, order: &order, count }),
        |visited| {
            let mut values = [None; MAX_FIELDS];
            order.iter().zip(visited).for_each(|(index, value)| values[index] = Some(value));
            then(&values[..count]);
        },
    );
}

/// The indexes of the fields that have been visited.
#[derive(Default)]
struct Order {
    indexes: [Cell<u8>; MAX_FIELDS],
    len: Cell<usize>,
}

impl Order {
    fn iter(&self) -> impl Iterator<Item = usize> {
        self.indexes.iter().take(self.len.get()).map(|index| index.get().into())
    }
}

struct Visitor<'a> {
    encoder: &'a mut Encoder,
    order: &'a Order,
    count: usize,
}

impl Visitor<'_> {
    fn add(&mut self, field: &Field, encode: impl FnOnce(&mut Encoder)) {
        let len = self.order.len.get();
        if len < self.count && field.index() < self.count {
            self.order.indexes[len].set(field.index() as u8);
            self.order.len.set(len + 1);
            encode(self.encoder);
        }
    }

    fn add_value(&mut self, field: &Field, value: Value<'_>) {
        self.add(field, |encoder| encoder.value(value));
    }
}

impl Visit for Visitor<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, |encoder| encoder.debug(value));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add_value(field, Value::Unsigned(value));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add_value(field, Value::Signed(value));
    }

    fn record_u128(&mut self, field: &Field, value: u128) {
        match u64::try_from(value) {
            Ok(value) => self.record_u64(field, value),
            Err(_) => self.record_debug(field, &value),
        }
    }

    fn record_i128(&mut self, field: &Field, value: i128) {
        match i64::try_from(value) {
            Ok(value) => self.record_i64(field, value),
            Err(_) => self.record_debug(field, &value),
        }
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add_value(field, Value::F64(value));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add_value(field, Value::Bool(value));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add_value(field, Value::Str(value));
    }

    fn record_bytes(&mut self, field: &Field, value: &[u8]) {
        self.add_value(field, Value::Bytes(value));
    }
}
