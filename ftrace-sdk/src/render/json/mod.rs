//! Chrome's trace-event JSON, one event a line.

mod events;
mod object;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use ftrace_ring::{Merge, Record as Raw, Records};

use super::line::{Bytes, Line};
use super::slices::{Pairing, Slice};
use super::{CHUNK, Document, Source, View};
use crate::clock::{self, Clock};
use crate::error::Result;
use crate::record::{self, CallId, End};
use events::{AsyncCall, Events};

/// Readers keep microseconds in doubles, which hold every nanosecond of twice this many.
const ERA: u64 = 1_000_000_000_000_000;

pub fn open(Source { view, records, .. }: Source) -> Result<Box<dyn Document>> {
    let first = records.iter().next().map_or(0, |record| view.clock.shown(record.time));
    let origin = (first / ERA).saturating_sub(1) * ERA;
    let events = Events { pid: std::process::id(), clock: view.clock, origin };
    let (merge, pairing) = (Merge::new(&records), Pairing::new(view.clock));
    let calls = Calls { events, unfinished: BTreeMap::new() };
    let threads = BTreeSet::new();
    Ok(Box::new(Json { view, records, merge, pairing, calls, threads, has_begun: false }))
}

struct Json {
    view: View,
    records: Records,
    merge: Merge,
    pairing: Pairing,
    calls: Calls,
    /// Those that have been named.
    threads: BTreeSet<u32>,
    has_begun: bool,
}

impl Document for Json {
    fn fill(&mut self, out: &mut Vec<u8>) -> bool {
        let end = out.len() + CHUNK;
        let mut has_more = true;
        while has_more && out.len() < end {
            let mut bytes = Bytes(out);
            let mut line = Line::new(&mut bytes);
            has_more = (0..16).all(|_| self.step(&mut line));
        }
        has_more
    }
}

impl Json {
    /// Writes the next few events. False when those were the last.
    fn step(&mut self, line: &mut Line<'_>) -> bool {
        let Self { records, merge, pairing, calls, threads, .. } = self;
        if !std::mem::replace(&mut self.has_begun, true) {
            self.begin(line);
        } else if let Some(raw) = merge.next(records) {
            Self::record(raw, pairing, calls, threads, line);
        } else if !pairing.finish_thread(&mut |slice| calls.slice(&slice, line)) {
            let Some((id, call)) = calls.unfinished.pop_first() else {
                line.put("\n]}\n");
                return false;
            };
            calls.events.async_call(id, &call, pairing.now(), None, line);
        }
        true
    }

    fn begin(&self, line: &mut Line<'_>) {
        let Events { pid, clock, origin } = self.calls.events;
        let clock = Clock::available().find(|known| known.0 == clock).map_or("?", |known| known.1);
        let (tracer, entries, written) =
            (self.view.tracer.name, self.records.len(), self.records.written());
        line.format(format_args!(
            "{{\"displayTimeUnit\":\"ns\",\"otherData\":{{\"tracer\":\"{tracer}\",\"clock\":\"{clock}\",\
             \"entries\":{entries},\"written\":{written},\"origin_ns\":\"{origin}\"}},\"traceEvents\":[\n\
             {{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":{pid},\"tid\":{pid},\"args\":{{\"name\":"
        ));
        let program = std::env::current_exe().unwrap_or_default();
        let program = program.file_name().unwrap_or_default().to_string_lossy();
        object::string(line, |out| out.write_str(&program));
        line.put("}}");
    }

    fn record(
        raw: Raw<'_>,
        pairing: &mut Pairing,
        calls: &mut Calls,
        threads: &mut BTreeSet<u32>,
        line: &mut Line<'_>,
    ) {
        let Some(record) = record::decode(raw.words) else { return };
        let events = calls.events;
        if threads.insert(record.tid) {
            events.thread_name(record.tid, line);
        }
        pairing.push(raw, record, &mut |slice| calls.slice(&slice, line));
        if raw.lost > 0 {
            events.loss(record.tid, pairing.now(), raw.cpu, raw.lost, line);
        }
        events.instant(pairing.now(), record, line);
    }
}

/// Writes slices, and the track of each async call once its last poll is known.
struct Calls {
    events: Events,
    unfinished: BTreeMap<CallId, AsyncCall>,
}

impl Calls {
    fn slice(&mut self, slice: &Slice<'_>, line: &mut Line<'_>) {
        self.events.slice(slice, line);
        let poll = slice.entry.and_then(|entry| entry.poll);
        let totals = slice.exit.and_then(|exit| exit.totals);
        let Some(id) = totals.map(|totals| totals.call).or(poll.map(|poll| poll.call)) else {
            return;
        };
        let mut call = self.unfinished.remove(&id).unwrap_or(AsyncCall {
            site: slice.site,
            tid: slice.tid,
            start: slice.span.start,
            has_start: poll.is_some_and(|poll| poll.is_first),
        });
        match slice.exit.map(|exit| exit.end).filter(|&end| end != End::Pending) {
            None => _ = self.unfinished.insert(id, call),
            Some(end) => {
                if let Some(totals) =
                    totals.filter(|_| !call.has_start && self.events.clock.is_time())
                {
                    call.start = slice.span.end.saturating_sub(clock::nanos_in(totals.wall));
                }
                self.events.async_call(id, &call, slice.span.end, Some((end, totals)), line);
            }
        }
    }
}
