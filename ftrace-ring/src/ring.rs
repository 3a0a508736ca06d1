//! One ring's shared state, and its lives: opened, written, closed, and opened again.
//!
//! A writer may sleep through any number of lives, so a ring is never freed, and its sequences
//! and record numbers only grow.

use crate::decode::Progress;
use crate::page::{AHEAD, Cursor, PAGE_WORDS, join};
use crate::sync::{
    AcqRel, Acquire, AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Relaxed, Release, SeqCst, fence,
};

/// What is known of a page from outside it. All zeros is a page that was never used.
#[derive(Default)]
pub(crate) struct Slot {
    /// The highest sequence that the page was claimed for. Raised before the page is overwritten.
    pub(crate) claim: AtomicU64,
    /// The sequence and length with which the cursor last left the page.
    end: AtomicU64,
    /// Held by whoever copies into the page outside a restartable sequence.
    pub(crate) pin: AtomicBool,
}

impl Slot {
    pub(crate) fn raise_end(&self, sequence: u64, used: usize) {
        let end = sequence * PAGE_WORDS as u64 + used as u64;
        self.end.fetch_max(end, Release);
    }

    /// The page's length, if the cursor last left it as `sequence`.
    pub(crate) fn end(&self, sequence: u64) -> Option<usize> {
        let end = self.end.load(Acquire);
        (end / PAGE_WORDS as u64 == sequence).then_some(end as usize % PAGE_WORDS)
    }
}

/// Where a ring's writers stood at one instant.
#[derive(Clone, Copy, Default)]
pub(crate) struct Head {
    /// The sequence of the cursor's page; while it is parked, the one before the first.
    pub(crate) sequence: u64,
    /// The finished words in that page; `None` while the cursor is parked.
    pub(crate) used: Option<usize>,
    /// The number of the next record.
    pub(crate) number: u64,
    /// How many pages the ring uses in this life.
    pub(crate) pages: usize,
}

impl Head {
    pub(crate) fn page_of(&self, sequence: u64) -> usize {
        (sequence % self.pages as u64) as usize
    }
}

/// The consuming reader's [`Progress`], and the floor that it was counted from.
#[derive(Default)]
struct Bookmark {
    floor: AtomicU64,
    next: AtomicU64,
    overrun: AtomicU64,
    dropped: AtomicU64,
    time: AtomicU64,
}

/// The fields of a plain append come first, in one cache line.
#[derive(Default)]
#[repr(C, align(128))]
pub(crate) struct Ring {
    pub(crate) cursor: AtomicU64,
    /// The value of the last time mark in the ring. While that is uncertain, it is a placeholder
    /// far from any writer's time.
    pub(crate) marked: AtomicU64,
    /// How far past `marked` a record needs no mark: zero while a drop waits to be marked.
    pub(crate) window: AtomicU64,
    /// The address of `words`, for assembly: a slice has no fixed layout.
    pub(crate) start: usize,
    pub(crate) words: &'static [AtomicU32],
    pub(crate) slots: &'static [Slot],
    /// The cursor at which no page was to be had. Smaller records must not slip in there.
    pub(crate) sealed: AtomicU64,
    /// Counts the placeholders stored in `marked`, to make each one unique.
    pub(crate) tickets: AtomicU64,
    /// Whether a page was ever claimed; if not, the ring's memory is untouched.
    pub(crate) touched: AtomicBool,
    pages: AtomicUsize,
    first_sequence: AtomicU64,
    first_number: AtomicU64,
    /// Records numbered below this are cleared.
    pub(crate) floor: AtomicU64,
    /// No page before this sequence holds an unread record.
    pub(crate) tail: AtomicU64,
    bookmark: Bookmark,
}

impl Ring {
    /// A closed ring, and the head to open it after.
    pub(crate) fn new(words: &'static [AtomicU32], slots: &'static [Slot]) -> (Self, Head) {
        // The count wraps within minutes of hard use. Starting just short of that means that
        // every test meets it.
        let count = u32::MAX - 100;
        let ring = Self {
            cursor: AtomicU64::new(Cursor::parked(count).0),
            pages: AtomicUsize::new(slots.len()),
            start: words.as_ptr().expose_provenance(),
            words,
            slots,
            ..Self::default()
        };
        let last = Head { number: count.into(), ..Head::default() };
        (ring, last)
    }

    /// Starts a life of `pages` pages after the one that ended at `last`. It leaves room before
    /// its first record for `carried` pages, and for the numbers of `history` records.
    pub(crate) fn open(&self, last: Head, pages: usize, carried: usize, history: u64) -> Head {
        let head = Head {
            // Beyond whatever a writer from the last life may still claim.
            sequence: last.sequence + (self.slots.len() + pages) as u64,
            used: None,
            // The cursor's count goes on from where closing left it.
            number: last.number + 2 + (((history >> 32) + 2) << 32),
            pages,
        };
        self.pages.store(pages, Release);
        self.first_sequence.store(head.sequence + 1, Release);
        self.first_number.store(head.number, Release);
        self.window.store(AHEAD, Relaxed);
        self.tail.fetch_max(head.sequence + 1 - carried as u64, AcqRel);
        let progress = Progress { next: head.number, ..Progress::default() };
        self.set_bookmark(head.number, progress);
        self.cursor.store(Cursor::parked(head.number as u32).0, Release);
        head
    }

    /// Makes every portable append that is under way fail, and tells where the ring ended.
    /// Writers must already be unable to start one.
    pub(crate) fn close(&self) -> Head {
        let park = |cursor| Some(Cursor::parked(Cursor(cursor).count().wrapping_add(1)).0);
        let (Ok(last) | Err(last)) = self.cursor.fetch_update(SeqCst, SeqCst, park);
        self.head_at(Cursor(last))
    }

    /// Differs from one life to the next.
    pub(crate) fn life(&self) -> u64 {
        self.first_sequence.load(Acquire)
    }

    #[inline]
    pub(crate) fn cursor(&self) -> Cursor {
        Cursor(self.cursor.load(Acquire))
    }

    /// The head that `cursor` stands for. It is right if the cursor is still on that page after.
    pub(crate) fn head_at(&self, cursor: Cursor) -> Head {
        let pages = self.pages.load(Acquire);
        if cursor.is_parked() {
            return Head {
                sequence: self.first_sequence.load(Acquire).saturating_sub(1),
                used: None,
                number: self.first_number.load(Acquire),
                pages,
            };
        }
        let opening = &self.words[cursor.page() * PAGE_WORDS..];
        let first = join(opening[1].load(Relaxed), opening[2].load(Relaxed));
        // Had the page been overwritten under those loads, the loads below would show it.
        fence(Acquire);
        Head {
            sequence: self.slots[cursor.page()].claim.load(Acquire),
            used: Some(cursor.used()),
            number: first.wrapping_add(cursor.count().wrapping_sub(first as u32).into()),
            pages,
        }
    }

    /// The head now. Only a turn of the page makes it try again, so busy writers cannot starve it.
    pub(crate) fn head(&self) -> Head {
        loop {
            let before = self.cursor();
            if before.is_parked() {
                return self.head_at(before);
            }
            let claim = self.slots[before.page()].claim.load(Acquire);
            let cursor = self.cursor();
            let head = self.head_at(cursor);
            if !cursor.is_parked() && cursor.page() == before.page() && head.sequence == claim {
                return head;
            }
        }
    }

    /// Clears the records before `head`. A head from an earlier life clears nothing.
    pub(crate) fn clear_to(&self, head: Head) {
        self.floor.fetch_max(head.number, AcqRel);
        self.tail.fetch_max(head.sequence, AcqRel);
    }

    /// The floor, and the consuming reader's progress since.
    pub(crate) fn bookmark(&self) -> (u64, Progress) {
        let mark = &self.bookmark;
        let (floor, known) = (self.floor.load(Acquire), mark.floor.load(Relaxed));
        let mut progress = Progress {
            next: mark.next.load(Relaxed).max(floor),
            dropped: mark.dropped.load(Relaxed),
            ..Progress::default()
        };
        if floor <= known {
            progress.overrun = mark.overrun.load(Relaxed);
            progress.time = mark.time.load(Relaxed);
        }
        (floor.max(known), progress)
    }

    /// Only under the readers' lock.
    pub(crate) fn set_bookmark(&self, floor: u64, progress: Progress) {
        let mark = &self.bookmark;
        mark.floor.store(floor, Relaxed);
        mark.next.store(progress.next, Relaxed);
        mark.overrun.store(progress.overrun, Relaxed);
        mark.dropped.store(progress.dropped, Relaxed);
        mark.time.store(progress.time, Relaxed);
    }
}
