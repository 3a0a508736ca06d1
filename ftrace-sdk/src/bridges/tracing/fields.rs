//! Encodes the fields that `tracing` visits, in any order and possibly not all, as a record's values.

use std::fmt::Debug;

use tracing_core::Level;
use tracing_core::field::{Field, Visit};

use crate::hook::call::probe::ABSENT;
use crate::hook::event::bridged;
use crate::state::event::Tracepoint;
use crate::state::site::Site;
use crate::value::{ARGUMENT_TEXT, Encoder, Value, Values};

/// An event's fields beyond this many are left out.
pub const MAX_FIELDS: usize = bridged::MAX_VALUES - 1;

/// The values that a record has.
#[derive(Clone, Copy)]
pub struct Layout {
    /// An event's first value. Its fields follow.
    level: Option<&'static str>,
    /// How many there are, with the level.
    count: usize,
    text_limit: usize,
}

impl Layout {
    #[inline]
    pub fn of_span(site: &Site) -> Self {
        Self { level: None, count: site.info.args.len(), text_limit: ARGUMENT_TEXT }
    }

    #[inline]
    pub fn of_event(point: &Tracepoint, level: &Level) -> Self {
        Self { level: Some(level.as_str()), count: point.fields.len(), text_limit: usize::MAX }
    }
}

/// Calls `then` with the values of the fields that `record` visits.
#[inline(always)]
pub fn visit(layout: Layout, record: impl FnOnce(&mut dyn Visit), then: impl FnOnce(Visited<'_>)) {
    let mut encoder = Encoder::new(layout.count, layout.text_limit);
    let mut order = Order { places: [0; bridged::MAX_VALUES], len: 0, is_shuffled: false };
    let mut has_finished = false;
    let is_captured = bridged::capture(
        &mut encoder,
        #[inline(always)]
        |encoder| {
            if let Some(level) = layout.level {
                order.push(0);
                encoder.value(Value::Str(level));
            }
            let first = order.len;
            record(&mut Visitor { encoder, order: &mut order, first, count: layout.count });
            has_finished = true;
        },
    );
    if is_captured {
        // After a panic, the encoder has values for fields that were never visited.
        order.is_shuffled |= !has_finished;
        then(Visited { encoder: &mut encoder, order: &order, layout });
    }
}

/// Encoded values, in the order in which they were visited.
pub struct Visited<'a> {
    encoder: &'a mut Encoder,
    order: &'a Order,
    layout: Layout,
}

impl<'a> Visited<'a> {
    /// All of the record's values, in order. One that was not visited comes from the encoded values
    /// `old`, or else is absent.
    #[inline(always)]
    pub fn over(mut self, old: &[u32]) -> &'a Encoder {
        if self.order.is_shuffled || !old.is_empty() {
            self.rearrange(old);
        } else {
            (self.order.len..self.layout.count).for_each(|_| self.encoder.value(ABSENT));
        }
        self.encoder
    }

    #[inline(never)]
    fn rearrange(&mut self, old: &[u32]) {
        let Layout { count, text_limit, .. } = self.layout;
        let visited = std::mem::replace(self.encoder, Encoder::new(count, text_limit));
        let mut values = [ABSENT; bridged::MAX_VALUES];
        values.iter_mut().zip(Values::new(old)).for_each(|(place, value)| *place = value);
        let places = self.order.places.iter().take(self.order.len);
        for (&place, value) in places.zip(Values::new(visited.encoded())) {
            values[usize::from(place)] = value;
        }
        values.iter().take(count).for_each(|&value| self.encoder.value(value));
    }
}

/// For each value that has been visited, its place in the record.
struct Order {
    places: [u8; bridged::MAX_VALUES],
    len: usize,
    /// False while the places are 0, 1, 2 and so on.
    is_shuffled: bool,
}

impl Order {
    #[inline(always)]
    fn push(&mut self, place: usize) {
        self.is_shuffled |= place != self.len;
        self.places[self.len] = place as u8;
        self.len += 1;
    }
}

struct Visitor<'a> {
    encoder: &'a mut Encoder,
    order: &'a mut Order,
    /// The place of the first field.
    first: usize,
    count: usize,
}

impl Visitor<'_> {
    #[inline(always)]
    fn add(&mut self, field: &Field, encode: impl FnOnce(&mut Encoder)) {
        let place = self.first + field.index();
        if self.order.len < self.count && place < self.count {
            self.order.push(place);
            encode(self.encoder);
        }
    }

    #[inline(always)]
    fn add_value(&mut self, field: &Field, value: Value<'_>) {
        self.add(
            field,
            #[inline(always)]
            |encoder| encoder.value(value),
        );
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
