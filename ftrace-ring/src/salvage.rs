//! The reader for a program that is crashing: no lock, no allocator and little stack.

use std::ptr;
use std::sync::atomic::Ordering::Acquire;

use crate::copy::read_lane;
use crate::decode::Decoder;
use crate::lane::Lane;
use crate::merge::{Lookahead, Queue};
use crate::os::Scratch;
use crate::page::PAGE_WORDS;
use crate::{Buffer, Record, Side};

#[derive(Clone, Copy, Default)]
struct Source<'a> {
    cpu: usize,
    lane: Option<&'a Lane>,
    pages: usize,
    words: &'a [u32],
    ahead: Lookahead,
}

impl Buffer {
    /// Shows `each` the unread live records of one CPU or of all, oldest first, consuming nothing.
    /// Safe in a signal handler, whatever other threads hold.
    ///
    /// `each` also gets the next record of the same ring, and returns true to pass over that one.
    /// The rings are first copied to mapped memory; if that is short, only their newest pages.
    pub fn salvage(
        &self,
        cpu: Option<usize>,
        each: &mut dyn FnMut(Record<'_>, Option<Record<'_>>) -> bool,
    ) {
        self.try_salvage(cpu, each);
    }

    fn try_salvage(
        &self,
        cpu: Option<usize>,
        each: &mut dyn FnMut(Record<'_>, Option<Record<'_>>) -> bool,
    ) -> Option<()> {
        let set = Side::Live.set(self.live.load(Acquire));
        let count = 2 * self.table().len();

        // Declared first, for the sources borrow it.
        let mut memory;
        let mut keys = Scratch::new(count, (0, 0))?;
        let mut sources = Scratch::new(count, Source::default())?;
        let sources = sources.as_mut();
        for (source, (cpu, lane)) in sources.iter_mut().zip(self.lanes(set, cpu)) {
            if let Some(view) = lane.view().filter(|view| view.pending() > 0) {
                source.cpu = cpu;
                source.lane = Some(lane);
                source.pages = view.head.pages.min(2 * view.page_count() + 2);
            }
        }
        memory = map_pages(sources)?;

        let (mut free, mut len) = (memory.as_mut(), 0);
        for (index, source) in sources.iter_mut().enumerate() {
            let out = free.split_off_mut(..source.pages * PAGE_WORDS)?;
            if let Some(time) = source.copy_to(out) {
                keys.as_mut()[len] = (time, index);
                len += 1;
            }
        }
        let mut queue = Queue::new(keys, len);
        loop {
            let Source { cpu, words, ahead, .. } = &mut sources[queue.first()?];
            let record = Record::at(ahead.advance(words)?, *cpu, words)?;
            if each(record, ahead.next.and_then(|next| Record::at(next, *cpu, words))) {
                ahead.advance(words);
            }
            queue.update_first(ahead.next);
        }
    }
}

impl<'a> Source<'a> {
    /// Returns the time of the first record, if there is one.
    fn copy_to(&mut self, out: &'a mut [u32]) -> Option<u64> {
        let lane = self.lane?;
        let life = || lane.ring().map(|ring| (ptr::from_ref(ring), ring.life()));
        let before = life();
        let (view, len) = read_lane(|| lane.view(), out)?;
        // Without the lock, a resize may have discarded the pages under the copy.
        if life() != before {
            return None;
        }
        self.words = &out[..len];
        self.ahead = Lookahead::new(Decoder::new(view.progress), self.words);
        Some(self.ahead.next?.time)
    }
}

/// Room for every source's pages, which are halved until there is.
fn map_pages(sources: &mut [Source]) -> Option<Scratch<u32>> {
    loop {
        let pages: usize = sources.iter().map(|source| source.pages).sum();
        if let Some(memory) = Scratch::new(pages.saturating_mul(PAGE_WORDS), 0) {
            return Some(memory);
        }
        if sources.iter().all(|source| source.pages <= 1) {
            return None;
        }
        for source in &mut *sources {
            source.pages = source.pages.div_ceil(2);
        }
    }
}
