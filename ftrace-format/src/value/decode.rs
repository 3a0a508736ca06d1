//! Words back into values. Damaged input ends the list early.

use super::words::{bytes_of, join};
use super::{Value, tag};

/// The values of one record, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Values<'a>(&'a [u32]);

impl<'a> Values<'a> {
    #[doc(hidden)]
    #[inline]
    pub fn new(words: &'a [u32]) -> Self {
        Self(words)
    }

    /// The encoded values that are left.
    #[doc(hidden)]
    #[inline]
    pub fn words(&self) -> &'a [u32] {
        self.0
    }
}

impl<'a> Iterator for Values<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        let (&head, rest) = self.0.split_first()?;
        let payload = head >> tag::BITS;
        let wide = || Some(join(*rest.first()?, *rest.get(1)?));
        let bytes = || bytes_of(rest).get(..payload as usize);
        let text = || str::from_utf8(bytes()?).ok();
        let text_words = (payload as usize).div_ceil(4);
        let (value, words) = match head % (1 << tag::BITS) {
            tag::SMALL_UNSIGNED => (Value::Unsigned(payload.into()), 0),
            tag::SMALL_SIGNED => (Value::Signed((head as i32 >> tag::BITS).into()), 0),
            tag::UNSIGNED => (Value::Unsigned(wide()?), 2),
            tag::SIGNED => (Value::Signed(wide()? as i64), 2),
            tag::F32 => (Value::F32(f32::from_bits(*rest.first()?)), 1),
            tag::F64 => (Value::F64(f64::from_bits(wide()?)), 2),
            tag::BOOL => (Value::Bool(payload != 0), 0),
            tag::CHAR => (Value::Char(char::from_u32(payload)?), 0),
            tag::STR => (Value::Str(text()?), text_words),
            tag::FORMATTED => (Value::Formatted(text()?), text_words),
            tag::BYTES => (Value::Bytes(bytes()?), text_words),
            tag::CUT_BYTES => (Value::CutBytes(bytes()?), text_words),
            _ => return None,
        };
        self.0 = rest.get(words..)?;
        Some(value)
    }
}
