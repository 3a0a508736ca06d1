//! What a page holds, and the cursor that says how much of it is finished.
//!
//! A page is a run of items, each starting with a header word whose low five bits give its type:
//!
//! | Type | Upper 27 bits | Then |
//! |---|---|---|
//! | 0 to 29 | the time's low bits | that many words of payload |
//! | [`LONG`] | the time's low bits | a length, and that many words of payload |
//! | [`MARK`] | which [`Mark`] | a 64-bit value |
//!
//! Every page starts with one mark of each kind, so a page can be decoded alone or joined to
//! others.

pub(crate) const PAGE_BYTES: usize = if cfg!(loom) { 64 } else { 4096 };
pub(crate) const PAGE_WORDS: usize = PAGE_BYTES / 4;
/// The usable words of a page. The last stays empty, so that a cursor never points into the next
/// page.
pub(crate) const ROOM: usize = PAGE_WORDS - 1;
/// As many pages as the cursor's 32-bit offset reaches.
pub(crate) const MAX_PAGES: usize = 1 << 20;
pub(crate) const MARK_WORDS: usize = 3;
pub(crate) const OPENING_WORDS: usize = 3 * MARK_WORDS;

/// The largest payload of one record, in bytes.
pub const MAX_RECORD: usize = (ROOM - OPENING_WORDS - 2) * 4;

pub(crate) const TYPE_BITS: u32 = 5;
pub(crate) const LONG: u32 = 30;
pub(crate) const MARK: u32 = 31;

/// How many ticks before the last time mark a record can be and still decode to its own time.
pub(crate) const BEHIND: u64 = 1 << 24;
/// How many ticks after the last time mark a record can be without needing a new one.
pub(crate) const AHEAD: u64 = (1 << (32 - TYPE_BITS)) - BEHIND;

/// An item between records, with a 64-bit value that applies to the records after it.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// The number of the next record. Only ever first in a page.
    Number,
    /// How many records have been dropped so far, in this ring and in those that it replaced.
    Dropped,
    /// A full 64-bit time. It supplies the high bits for the 27-bit times of the records after it.
    Time,
}

impl Mark {
    pub(crate) const fn header(self) -> u32 {
        (self as u32) << TYPE_BITS | MARK
    }

    pub(crate) fn encode(self, value: u64) -> [u32; MARK_WORDS] {
        [self.header(), value as u32, (value >> 32) as u32]
    }
}

#[inline]
pub(crate) fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

#[inline]
pub(crate) fn header(time: u64, kind: u32) -> u32 {
    (time as u32) << TYPE_BITS | kind
}

/// The words that go before a payload in one append: marks, then the record's header.
#[derive(Default)]
pub(crate) struct Prefix {
    words: [u32; OPENING_WORDS + 2],
    len: usize,
}

impl Prefix {
    pub(crate) fn mark(&mut self, mark: Mark, value: u64) {
        self.push(&mark.encode(value));
    }

    pub(crate) fn record(&mut self, time: u64, payload: &[u32]) {
        match payload.len() as u32 {
            short @ ..LONG => self.push(&[header(time, short)]),
            long => self.push(&[header(time, LONG), long]),
        }
    }

    pub(crate) fn words(&self) -> &[u32] {
        &self.words[..self.len]
    }

    fn push(&mut self, words: &[u32]) {
        self.words[self.len..][..words.len()].copy_from_slice(words);
        self.len += words.len();
    }
}

/// A ring's write position. High 32 bits: a wrapping count of records. Low 32: the byte offset of
/// the first free word in the ring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Cursor(pub(crate) u64);

impl Cursor {
    /// A cursor that is on no page, as in a ring that is closed or not yet written. No record fits
    /// after it, so the next append opens a page.
    pub(crate) fn parked(count: u32) -> Self {
        Self(join(u32::MAX, count))
    }

    pub(crate) fn is_parked(self) -> bool {
        self.0 as u32 == u32::MAX
    }

    pub(crate) fn count(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The index in the ring of the first free word.
    #[inline]
    pub(crate) fn word(self) -> usize {
        self.0 as u32 as usize / 4
    }

    #[inline]
    pub(crate) fn page(self) -> usize {
        self.word() / PAGE_WORDS
    }

    pub(crate) fn used(self) -> usize {
        self.word() % PAGE_WORDS
    }

    #[inline]
    pub(crate) fn fits(self, words: usize) -> bool {
        self.0 as usize % PAGE_BYTES + words * 4 < PAGE_BYTES
    }

    /// The same count at the start of `page`.
    pub(crate) fn turned_to(self, page: usize) -> Self {
        Self(join((page * PAGE_BYTES) as u32, self.count()))
    }

    /// What one record of `words` words adds to a cursor.
    #[inline]
    pub(crate) const fn step(words: usize) -> u64 {
        (1 << 32) + words as u64 * 4
    }

    #[inline]
    pub(crate) fn after(self, words: usize) -> Self {
        Self(self.0.wrapping_add(Self::step(words)))
    }
}
