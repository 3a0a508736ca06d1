//! A trace's records: the pages of each ring, in memory or in a file, and their merge by time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;
use std::sync::Arc;

use ftrace_ring::pages::{Pages, Position};
use ftrace_ring::{Record, Records};

use crate::capture::{CaptureFile, ChunkPlace};
use crate::error::Result;

/// The records of a trace.
#[derive(Default)]
pub struct Rings {
    /// By CPU. A CPU can have more than one.
    pub(crate) rings: Vec<Ring>,
    /// Holds the parts that are [`Part::Stored`].
    pub(crate) file: Option<CaptureFile>,
    pub(crate) record_count: u64,
}

/// Records of one CPU, in order of time.
pub(crate) struct Ring {
    pub cpu: usize,
    pub parts: Vec<Part>,
}

pub(crate) enum Part {
    Loaded(Arc<Pages>),
    Stored(ChunkPlace),
}

impl From<Records> for Rings {
    fn from(records: Records) -> Self {
        Self::of_pages(records.len() as u64, records.into_pages())
    }
}

impl Rings {
    /// A ring for each of `pages`, which are in order of CPU and hold so many records.
    pub fn of_pages(record_count: u64, pages: impl Iterator<Item = Pages>) -> Self {
        let ring =
            |pages: Pages| Ring { cpu: pages.cpu(), parts: vec![Part::Loaded(pages.into())] };
        Self { rings: pages.map(ring).collect(), file: None, record_count }
    }

    pub fn record_count(&self) -> u64 {
        self.record_count
    }

    /// Part `index` of a ring, or `None` after its last.
    pub(crate) fn load(&self, ring: usize, index: usize) -> Result<Option<Arc<Pages>>> {
        Ok(match (self.rings[ring].parts.get(index), &self.file) {
            (Some(Part::Loaded(pages)), _) => Some(pages.clone()),
            (Some(Part::Stored(place)), Some(file)) => Some(file.pages(*place)?.into()),
            _ => None,
        })
    }

    /// Shows `each` every record, oldest first.
    #[inline]
    pub fn for_each(&self, mut each: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        let mut cursor = Cursor::new(self)?;
        while let Some(record) = cursor.record() {
            each(record)?;
            cursor.advance(self)?;
        }
        Ok(())
    }
}

/// A place in one ring.
#[derive(Clone)]
struct RingCursor {
    /// The ring's index, and that of the part that `pages` is.
    ring: usize,
    part: usize,
    pages: Arc<Pages>,
    position: Position,
    /// How many of the ring's records come before this place.
    passed: u64,
}

impl RingCursor {
    /// At the first record of the ring's parts from `part` on, if they have any.
    fn first(rings: &Rings, ring: usize, mut part: usize, passed: u64) -> Result<Option<Self>> {
        while let Some(pages) = rings.load(ring, part)? {
            let position = pages.start();
            if position.time().is_some() {
                return Ok(Some(Self { ring, part, pages, position, passed }));
            }
            part += 1;
        }
        Ok(None)
    }

    /// Moves to the next record, and gives its time.
    #[inline(always)]
    fn advance(&mut self, rings: &Rings) -> Result<Option<u64>> {
        self.passed += 1;
        self.position.advance(&self.pages);
        if self.position.time().is_none() {
            self.enter_next_part(rings)?;
        }
        Ok(self.position.time())
    }

    #[cold]
    fn enter_next_part(&mut self, rings: &Rings) -> Result<()> {
        if let Some(next) = Self::first(rings, self.ring, self.part + 1, self.passed)? {
            *self = next;
        }
        Ok(())
    }
}

/// Names one record of a trace: its ring, and how many of that ring's come before it.
pub type RecordId = (usize, u64);

/// A place in the records of some [`Rings`], oldest first. It holds one part of each ring at a
/// time, and borrows nothing: give every call the same rings.
#[derive(Clone)]
pub struct Cursor {
    rings: Vec<RingCursor>,
    /// For each ring that has records left: the time of its next, and its index in `rings`.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    /// The part after the current ring's, if [`Self::with_next_in_ring`] has had to load it.
    peeked: Option<RingCursor>,
}

impl Cursor {
    /// At the oldest record.
    pub fn new(rings: &Rings) -> Result<Self> {
        Self::among(rings, 0..rings.rings.len())
    }

    /// At the oldest record of one CPU, passing over those of all others.
    pub fn of_cpu(rings: &Rings, cpu: usize) -> Result<Self> {
        let first_from = |cpu: usize| rings.rings.partition_point(|ring| ring.cpu < cpu);
        Self::among(rings, first_from(cpu)..first_from(cpu + 1))
    }

    fn among(all: &Rings, wanted: Range<usize>) -> Result<Self> {
        let firsts = wanted.filter_map(|ring| RingCursor::first(all, ring, 0, 0).transpose());
        let rings = firsts.collect::<Result<Vec<_>>>()?;
        let times = rings.iter().filter_map(|ring| ring.position.time());
        Ok(Self { queue: times.zip(0..).map(Reverse).collect(), rings, peeked: None })
    }

    #[inline]
    fn current(&self) -> Option<&RingCursor> {
        self.rings.get(self.queue.peek()?.0.1)
    }

    /// The record here, or `None` at the end.
    #[inline]
    pub fn record(&self) -> Option<Record<'_>> {
        let ring = self.current()?;
        ring.position.record(&ring.pages)
    }

    /// Which record is here.
    #[inline]
    pub fn id(&self) -> RecordId {
        self.current().map_or((usize::MAX, 0), |ring| (ring.ring, ring.passed))
    }

    /// The record here, and the one after it in the same ring.
    #[inline]
    pub fn with_next_in_ring(
        &mut self,
        rings: &Rings,
    ) -> Result<Option<(Record<'_>, Option<Record<'_>>)>> {
        let Some(ring) = self.queue.peek().and_then(|first| self.rings.get(first.0.1)) else {
            return Ok(None);
        };
        let mut after = ring.position;
        after.advance(&ring.pages);
        let mut next = after.record(&ring.pages);
        if next.is_none() {
            self.peeked = RingCursor::first(rings, ring.ring, ring.part + 1, 0)?;
            next = self.peeked.as_ref().and_then(|peeked| peeked.position.record(&peeked.pages));
        }
        Ok(ring.position.record(&ring.pages).map(|record| (record, next)))
    }

    /// Moves to the next record.
    #[inline(always)]
    pub fn advance(&mut self, rings: &Rings) -> Result<()> {
        self.advance_in_ring(rings, 1)
    }

    /// Passes over the record here and the next `count - 1` of the same ring.
    #[inline(always)]
    pub fn advance_in_ring(&mut self, rings: &Rings, count: usize) -> Result<()> {
        let Some(mut first) = self.queue.peek_mut() else { return Ok(()) };
        let (ring, mut time) = (&mut self.rings[first.0.1], None);
        for _ in 0..count {
            time = ring.advance(rings)?;
        }
        match time {
            Some(time) => first.0.0 = time,
            None => _ = PeekMut::pop(first),
        }
        Ok(())
    }
}
