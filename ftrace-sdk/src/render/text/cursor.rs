//! Prints records that are all at hand, a chunk at a time.

use std::collections::{HashMap, HashSet};

use ftrace_ring::{Merge, Record, Records};

use super::{Printer, Style};
use crate::error::Result;
use crate::options::Flag;
use crate::record;
use crate::render::line::{Bytes, Line};
use crate::render::{CHUNK, Document, Source};
use crate::tracer::worst::Case;

/// A place in some [`Records`]. Give every call the same ones.
pub struct Cursor {
    merge: Merge,
    /// The records after which their thread next recorded on another CPU, once that is asked.
    departures: Option<HashSet<usize>>,
}

impl Cursor {
    pub fn new(records: &Records) -> Self {
        Self { merge: Merge::new(records), departures: None }
    }

    /// Appends about [`CHUNK`] bytes. False when no records are left.
    pub fn fill(&mut self, records: &Records, printer: &mut Printer, out: &mut Vec<u8>) -> bool {
        let full = out.len() + CHUNK;
        let marks_delays = printer.view.has(Flag::LatencyFormat) && !printer.is_graph();
        let mut ahead = marks_delays.then(|| self.merge.clone());
        if let Some(ahead) = &mut ahead {
            ahead.next(records);
        }
        while out.len() < full {
            let mut bytes = Bytes(out);
            let mut line = Line::new(&mut bytes);
            for _ in 0..16 {
                let Some(record) = self.merge.next(records) else { return false };
                let next = match &mut ahead {
                    Some(ahead) => ahead.next(records),
                    None if printer.is_graph() => self.next_of_thread(records, record, printer),
                    None => None,
                };
                if printer.write(record, next, &mut line) {
                    self.merge.skip_peeked(records);
                }
            }
        }
        true
    }

    /// The next record of the same ring, unless the thread recorded elsewhere before it.
    ///
    /// A call that went to another CPU and came back has its entry and its exit side by side,
    /// and yet need be no leaf.
    #[inline]
    fn next_of_thread<'a>(
        &mut self,
        records: &'a Records,
        record: Record<'a>,
        printer: &Printer,
    ) -> Option<Record<'a>> {
        /// No thread is moved twice in so few nanoseconds or cycles.
        const TOO_SHORT: u64 = 1000;
        let next = self.merge.peek_ring(records)?;
        let is_counted = printer.view.clock == crate::clock::Clock::Counter;
        if next.time.wrapping_sub(record.time) <= if is_counted { 1 } else { TOO_SHORT } {
            return Some(next);
        }
        let departures = self.departures.get_or_insert_with(|| departures(records));
        (!departures.contains(&identity(record))).then_some(next)
    }
}

fn identity(record: Record<'_>) -> usize {
    record.words.as_ptr().addr()
}

fn departures(records: &Records) -> HashSet<usize> {
    let mut departures = HashSet::new();
    // Each CPU's latest record. Any earlier one there is followed by another, so it cannot fold
    // with what its thread records on coming back.
    let mut latest: Vec<Option<(u32, usize)>> = vec![None; ftrace_ring::cpus()];
    let mut cpus = HashMap::new();
    let mut last = None;
    for record in records.iter() {
        let Some(tid) = record::decode(record.words).map(|decoded| decoded.tid) else { continue };
        let Some(place) = latest.get_mut(record.cpu) else { continue };
        *place = Some((tid, identity(record)));
        if last.replace((tid, record.cpu)) == Some((tid, record.cpu)) {
            continue;
        }
        if let Some(left) = cpus.insert(tid, record.cpu).filter(|&cpu| cpu != record.cpu)
            && let Some(&Some((owner, departure))) = latest.get(left)
            && owner == tid
            && departures.try_reserve(1).is_ok()
        {
            departures.insert(departure);
        }
    }
    departures
}

struct File {
    records: Records,
    cursor: Cursor,
    printer: Printer,
    worst: Option<Case>,
    has_begun: bool,
}

/// The content of `trace` or `snapshot`.
pub fn open(Source { view, records, worst, .. }: Source) -> Result<Box<dyn Document>> {
    let (cursor, printer) = (Cursor::new(&records), Printer::new(view, Style::File));
    Ok(Box::new(File { records, cursor, printer, worst, has_begun: false }))
}

impl Document for File {
    fn fill(&mut self, out: &mut Vec<u8>) -> bool {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.printer.header(
                self.records.len() as u64,
                self.records.written(),
                self.worst,
                &mut Bytes(out),
            );
        }
        self.cursor.fill(&self.records, &mut self.printer, out)
    }
}
