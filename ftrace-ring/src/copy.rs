//! The non-consuming reader: it copies the unread records and leaves them in the ring.

use std::cell::Cell;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use crate::buffer::GENERATION;
use crate::decode::Decoder;
use crate::lane::Lane;
use crate::page::{PAGE_BYTES, PAGE_WORDS};
use crate::read::View;
use crate::records::Run;
use crate::{Buffer, Error, Records, Side, os, pool};

/// How often a copy starts over because writers overtook it or a snapshot swapped the rings. After
/// that it keeps what it has, and counts the rest as overrun.
const RETRIES: usize = 4;

/// A copy of at least this many bytes first checks that the system has that much memory available.
const LARGE: u64 = 16 << 20;

impl Buffer {
    /// The unread records of one CPU or of all. Writers go on, and nothing is consumed.
    ///
    /// The readers' lock is not held while pages are copied, so nothing waits for a large copy.
    pub fn copy(&self, side: Side, cpu: Option<usize>) -> Result<Records, Error> {
        self.select(cpu)?;
        let mut retries = 0..RETRIES;
        loop {
            let live = self.live.load(Acquire);
            // Decoding waits until all are copied, so that the rings end at nearly the same time.
            let mut copies = Vec::new();
            for (cpu, lane) in self.lanes(side.set(live), cpu) {
                // Loaded before the pages, so that it counts no drop after the copy's end.
                let dropped = lane.dropped.load(Acquire);
                copies.extend(copy_lane(lane)?.map(|copy| (cpu, dropped, copy)));
            }
            let swapped = self.live.load(Acquire) / GENERATION != live / GENERATION;
            if swapped && retries.next().is_some() {
                continue;
            }
            let mut records = Records::default();
            for (cpu, dropped, (view, words)) in copies {
                let start = Decoder::new(view.progress);
                let (mut decoder, mut missing) = (start, view.pending());
                while let Some(entry) = decoder.next(&words) {
                    records.count(entry);
                    missing -= 1;
                }
                if dropped > decoder.progress.dropped {
                    records.trailing_drops.push((cpu, dropped - decoder.progress.dropped));
                }
                records.add(Run { cpu, words, start }, view.progress.overrun + missing);
            }
            return Ok(records);
        }
    }
}

fn copy_lane(lane: &Lane) -> Result<Option<(View<'static>, Vec<u32>)>, Error> {
    let life = Cell::new(0);
    // Under the lock, no resize or consumer is halfway through changing the ring.
    let view = || {
        let _readers = pool::lock();
        lane.view().inspect(|view| life.set(view.ring.life()))
    };
    let Some(first) = view() else {
        return Ok(None);
    };
    // Allocates and touches the memory first, so that page faults do not slow the copy while
    // writers overwrite pages. The extra pages are for records written meanwhile.
    let pages = match first.page_count() {
        0 => return Ok(Some((first, Vec::new()))),
        pages => first.head.pages.min(pages + pages / 4 + 2),
    };
    let mut words = Vec::new();
    grow(&mut words, pages)?;
    let view = loop {
        let Some((view, len)) = read_lane(view, &mut words) else {
            return Ok(None);
        };
        // A resize takes a ring out of its lane before it wipes or reuses it. The fence keeps the
        // pages from being read after this check.
        fence(Acquire);
        if !lane.holds(view.ring) || view.ring.life() != life.get() {
            continue;
        }
        if view.page_count() * PAGE_WORDS <= words.len() {
            words.truncate(len);
            break view;
        }
        grow(&mut words, view.head.pages)?;
    };
    Ok(Some((view, words)))
}

fn grow(words: &mut Vec<u32>, pages: usize) -> Result<(), Error> {
    // With overcommit the allocation would succeed, and the program be killed when it touches the
    // memory.
    let bytes = (pages * PAGE_BYTES) as u64;
    if bytes >= LARGE && os::available_memory().is_some_and(|available| bytes > available) {
        return Err(Error::OutOfMemory);
    }
    words.try_reserve_exact(pages * PAGE_WORDS - words.len())?;
    // Not zeros, which the allocator could supply without touching the memory.
    words.resize(pages * PAGE_WORDS, u32::MAX);
    Ok(())
}

/// Copies the newest unread pages of what `view` shows to `out`, and returns how many words they are.
pub(crate) fn read_lane(
    view: impl Fn() -> Option<View<'static>>,
    out: &mut [u32],
) -> Option<(View<'static>, usize)> {
    let mut retries = 0..RETRIES;
    loop {
        let view = view()?;
        let (len, missed) = view.read_pages(out);
        // Pages that a consumer has taken meanwhile are no loss, and must not be counted as one.
        let was_consumed = view.ring.tail.load(Acquire) > view.oldest;
        let tolerated = if was_consumed { 0 } else { view.page_count() / 16 };
        if missed <= tolerated || retries.next().is_none() {
            return Some((view, len));
        }
    }
}
