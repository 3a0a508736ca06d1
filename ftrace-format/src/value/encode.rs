//! Values into words, on the stack.

use std::fmt::{self, Debug, Write};

use super::words::{Words, bytes_of, bytes_of_mut, split};
use super::{Value, tag};

/// Bytes kept of an argument's or a result's text.
pub const ARGUMENT_TEXT: usize = 256;
/// The values of one record have 2 KiB between them.
const CAPACITY: usize = 512;
/// Words that the longest number takes. So many are held back for each value still to come.
const LONGEST_NUMBER: usize = 3;
const CUT_MARK: &str = "…";
/// Writes that are accepted and discarded once text is cut. Failing at once would make a `Debug`
/// that unwraps its writes panic; never failing would let an endless one hang the program.
const MAX_DISCARDED_WRITES: u32 = 1 << 16;

/// Collects the values of one record. Text is cut so that every value has a place.
#[doc(hidden)]
pub struct Encoder {
    words: Words<CAPACITY>,
    to_come: usize,
    text_limit: usize,
}

impl Encoder {
    /// The most words that the values of one record take.
    pub const MAX_WORDS: usize = CAPACITY;

    /// For `count` values, with at most `text_limit` bytes of text in each.
    #[inline(always)]
    pub fn new(count: usize, text_limit: usize) -> Self {
        Self { words: Words::new(), to_come: count, text_limit }
    }

    /// Adds the next value.
    #[inline(always)]
    pub fn value(&mut self, value: Value<'_>) {
        self.to_come = self.to_come.saturating_sub(1);
        match value {
            Value::Unsigned(n) if n < 1 << 28 => self.head(tag::SMALL_UNSIGNED, n as u32),
            Value::Signed(n) if (-(1 << 27)..1 << 27).contains(&n) => {
                self.head(tag::SMALL_SIGNED, n as u32)
            }
            Value::Unsigned(n) => self.wide(tag::UNSIGNED, n),
            Value::Signed(n) => self.wide(tag::SIGNED, n as u64),
            Value::F32(n) => self.words.extend(&[tag::F32, n.to_bits()]),
            Value::F64(n) => self.wide(tag::F64, n.to_bits()),
            Value::Bool(b) => self.head(tag::BOOL, b.into()),
            Value::Char(c) => self.head(tag::CHAR, c.into()),
            Value::Str(text) if text.len() <= self.byte_limit() => {
                self.bytes(tag::STR, text.as_bytes())
            }
            Value::Str(text) => self.text(tag::STR, |sink| sink.write_str(text)),
            Value::Formatted(text) => self.text(tag::FORMATTED, |sink| sink.write_str(text)),
            Value::Bytes(bytes) => self.bytes(tag::BYTES, bytes),
            Value::CutBytes(bytes) => self.bytes(tag::CUT_BYTES, bytes),
        }
    }

    /// Adds the next value as the text that its `Debug` writes.
    pub fn debug(&mut self, value: &dyn Debug) {
        self.to_come = self.to_come.saturating_sub(1);
        self.text(tag::FORMATTED, |sink| write!(sink, "{value:?}"));
    }

    /// Adds the next value as the string that its `Display` writes.
    pub fn display(&mut self, value: &dyn fmt::Display) {
        self.to_come = self.to_come.saturating_sub(1);
        self.text(tag::STR, |sink| write!(sink, "{value}"));
    }

    /// Stands in for the values that a panic in the program's own code kept from being added.
    pub fn fill_after_panic(&mut self) {
        let mut values = super::Values::new(self.encoded());
        values.by_ref().for_each(drop);
        let torn = values.words().len();
        self.words.truncate(self.words.as_slice().len() - torn);
        for _ in 0..self.to_come + usize::from(torn > 0) {
            self.value(Value::Formatted("<panic>"));
        }
    }

    /// The values so far.
    #[inline]
    pub fn encoded(&self) -> &[u32] {
        self.words.as_slice()
    }

    /// Takes values that were encoded earlier.
    #[inline]
    pub fn restore(&mut self, words: impl Iterator<Item = u32>) {
        words.for_each(|word| self.words.push(word));
    }

    #[inline(always)]
    fn head(&mut self, tag: u32, payload: u32) {
        self.words.push(payload << tag::BITS | tag);
    }

    #[inline]
    fn wide(&mut self, tag: u32, number: u64) {
        self.words.push(tag);
        self.words.extend(&split(number));
    }

    #[inline]
    fn byte_limit(&self) -> usize {
        let words = self.words.room().saturating_sub(1 + self.to_come * LONGEST_NUMBER);
        self.text_limit.min(words * 4)
    }

    #[inline]
    fn bytes(&mut self, tag: u32, bytes: &[u8]) {
        let kept = &bytes[..bytes.len().min(self.byte_limit())];
        self.head(if kept.len() < bytes.len() { tag::CUT_BYTES } else { tag }, kept.len() as u32);
        self.words.push_bytes(kept);
    }

    fn text(&mut self, tag: u32, write: impl FnOnce(&mut Sink<'_>) -> fmt::Result) {
        let (limit, head) = (self.byte_limit(), self.words.as_slice().len());
        // Until the text is whole its head is no valid tag, which is how a panic is found out.
        self.words.push(u32::MAX);
        let start = (head + 1) * 4;
        let mut sink =
            Sink { words: &mut self.words, start, len: 0, limit, cut: false, discarded: 0 };
        // An error means that the sink stopped a `Debug`, or that one gave up. What it wrote stands.
        let _ = write(&mut sink);
        let len = sink.finish();
        self.words.truncate(head + 1 + len.div_ceil(4));
        if let Some(word) = self.words.as_mut_slice().get_mut(head) {
            *word = (len as u32) << tag::BITS | tag;
        }
    }
}

/// Text that is being written straight into a record.
struct Sink<'a> {
    words: &'a mut Words<CAPACITY>,
    start: usize,
    len: usize,
    limit: usize,
    cut: bool,
    /// Writes since the cut.
    discarded: u32,
}

impl Sink<'_> {
    fn put(&mut self, bytes: &[u8]) {
        let (from, to) = (self.start + self.len, self.start + self.len + bytes.len());
        for _ in self.words.as_slice().len()..to.div_ceil(4) {
            self.words.push(0);
        }
        if let Some(place) = bytes_of_mut(self.words.as_mut_slice()).get_mut(from..to) {
            place.copy_from_slice(bytes);
            self.len += bytes.len();
        }
    }

    /// Marks a cut, at a character's boundary, and gives the length.
    fn finish(mut self) -> usize {
        if self.cut {
            let text = bytes_of(self.words.as_slice()).get(self.start..).unwrap_or_default();
            let kept = &text[..self.limit.saturating_sub(CUT_MARK.len()).min(text.len())];
            self.len = kept.utf8_chunks().next().map_or(0, |chunk| chunk.valid().len());
            self.put(CUT_MARK.as_bytes());
        }
        self.len
    }
}

impl Write for Sink<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.cut {
            self.discarded = self.discarded.saturating_add(1);
            return if self.discarded <= MAX_DISCARDED_WRITES { Ok(()) } else { Err(fmt::Error) };
        }
        let room = self.limit - self.len;
        self.put(&text.as_bytes()[..text.len().min(room)]);
        self.cut = text.len() > room;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::Values;
    use super::*;

    fn decoded(encoder: &Encoder) -> Vec<Value<'_>> {
        Values::new(encoder.encoded()).collect()
    }

    #[test]
    fn every_kind_of_value_comes_back() {
        use Value::*;
        let values = [
            Unsigned((1 << 28) - 1),
            Unsigned(1 << 28),
            Unsigned(u64::MAX),
            Signed(-(1 << 27)),
            Signed(1 << 27),
            Signed(i64::MIN),
            F32(0.1),
            F64(-2.5),
            Bool(true),
            Char(char::MAX),
            Str(""),
            Str("héllo"),
            Formatted("Some(1)"),
            Bytes(&[0, 255, 3]),
        ];
        let mut encoder = Encoder::new(values.len(), usize::MAX);
        values.iter().for_each(|&value| encoder.value(value));
        assert_eq!(decoded(&encoder), values);
    }

    #[test]
    fn long_text_is_cut_at_a_character_and_marked() {
        let mut encoder = Encoder::new(3, 8);
        encoder.value(Value::Str("éééé"));
        encoder.value(Value::Str("ééééé"));
        encoder.debug(&[10, 20, 30]);
        assert_eq!(
            decoded(&encoder),
            [Value::Str("éééé"), Value::Str("éé…"), Value::Formatted("[10, …")]
        );
    }

    #[test]
    fn a_cut_fails_no_write_until_the_text_seems_endless() {
        struct Endless(std::cell::Cell<u32>);
        impl Debug for Endless {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                loop {
                    f.write_str("x")?;
                    self.0.set(self.0.get() + 1);
                }
            }
        }
        let (mut encoder, endless) = (Encoder::new(1, 8), Endless(0.into()));
        encoder.debug(&endless);
        assert_eq!(decoded(&encoder), [Value::Formatted("xxxxx…")]);
        assert_eq!(endless.0.get(), 9 + MAX_DISCARDED_WRITES);
    }

    #[test]
    fn long_text_leaves_room_for_the_values_after_it() {
        let long = "x".repeat(9000);
        let mut encoder = Encoder::new(4, usize::MAX);
        for value in [
            Value::Str(&long),
            Value::Str(&long),
            Value::Bytes(&[1; 99]),
            Value::Unsigned(u64::MAX),
        ] {
            encoder.value(value);
        }
        assert_eq!(
            decoded(&encoder)[1..],
            [Value::Str("xxxxx…"), Value::CutBytes(&[1; 8]), Value::Unsigned(u64::MAX)]
        );
    }
}
