//! Traces made by hand, for tests.

use std::sync::Arc;

use ftrace_ring::Record;
use ftrace_ring::pages::PagesBuilder;

use crate::catalog::{Stored, StoredFunction};
use crate::record::encode::{self, Tag};
use crate::record::{CallId, End, Poll, SiteId, Totals};
use crate::rings::Rings;
use crate::trace::{Header, Origin, Program, Settings, Trace};
use crate::value::{Encoder, Value};

/// Thread ids count from here.
pub const TIDS: u32 = 4_190_000;

/// The settings of a snapshot, with a clock that counts nanoseconds.
pub fn settings(tracer: &'static str) -> Settings {
    let (is_graph, origin) = (tracer == "function_graph", Origin::Snapshot);
    Settings { tracer: tracer.into(), is_graph, origin, ..Settings::default() }
}

struct Open {
    thread: u32,
    site: SiteId,
    start: u64,
}

/// Writes records as a program would, with a microsecond between one and the next.
pub struct Script {
    pub header: Header,
    pub catalog: Stored,
    records: Vec<(u64, usize, u64, Vec<u32>)>,
    open: Vec<Open>,
    pub now: u64,
    cpu: usize,
    thread: u32,
    lost: [u64; 2],
}

impl Script {
    pub fn new() -> Self {
        let program = Program {
            name: "app".into(),
            pid: 7,
            cpus: 2,
            sdk_version: "V".into(),
            ..Program::default()
        };
        let header = Header { program, settings: settings("function_graph"), ..Header::default() };
        let (records, open, catalog) = Default::default();
        Self { header, catalog, records, open, now: 5_000_000_000, cpu: 0, thread: 1, lost: [0; 2] }
    }

    /// The site of this name, which captures `id` and `text`.
    pub fn site(&mut self, name: &str) -> SiteId {
        if name == "spawned" {
            return SiteId::SPAWNED;
        }
        let functions = &mut self.catalog.functions;
        let site = SiteId(functions.iter().take_while(|it| it.name != name).count() as u32);
        if site.0 as usize == functions.len() {
            functions.push(StoredFunction {
                name: name.into(),
                first_site: site,
                file: "src/app.rs".into(),
                line: 7,
                address: if name == "native" { 0x1234 } else { 0 },
                arguments: vec!["id".into(), "text".into()],
            });
        }
        site
    }

    pub fn trace(&self) -> Trace {
        let pages = (0..2).map(|cpu| {
            let mut pages = PagesBuilder::default();
            self.records().filter(|it| it.cpu == cpu).for_each(|it| pages.push(it).unwrap());
            pages.finish(cpu)
        });
        let rings = Rings::of_pages(self.records.len() as u64, pages);
        Trace::new(self.header.clone(), Arc::new(self.catalog.clone()), rings)
    }

    pub fn render(&self, format: crate::Format) -> String {
        let mut text = Vec::new();
        self.trace().render(format, &mut text).unwrap();
        String::from_utf8(text).unwrap()
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.records.iter().map(|&(time, cpu, lost, ref words)| Record { time, cpu, lost, words })
    }

    pub fn on(&mut self, cpu: usize, thread: u32) -> &mut Self {
        (self.cpu, self.thread) = (cpu, thread);
        self
    }

    pub fn after(&mut self, micros: u64) -> &mut Self {
        self.now += micros * 1000;
        self
    }

    /// Overwrites all that the present CPU has recorded.
    pub fn overwrite(&mut self) -> &mut Self {
        let before = self.records.len();
        self.records.retain(|record| record.1 != self.cpu);
        self.lost[self.cpu] += (before - self.records.len()) as u64;
        self
    }

    /// Takes back the last record, as if tracing had been off.
    pub fn unrecorded(&mut self) -> &mut Self {
        self.records.pop();
        self
    }

    pub fn write(&mut self, record: impl FnOnce(Tag) -> Vec<u32>) -> &mut Self {
        let words = record(Tag::new(TIDS + self.thread));
        self.records.push((self.now, self.cpu, std::mem::take(&mut self.lost[self.cpu]), words));
        self.after(1)
    }

    /// Adds values to the last record.
    pub fn with(&mut self, values: &[Value<'_>]) -> &mut Self {
        let mut encoder = Encoder::new(values.len(), usize::MAX);
        values.iter().for_each(|&value| encoder.value(value));
        self.records.last_mut().unwrap().3.extend(encoder.encoded());
        self
    }

    pub fn bytes(&mut self, head: fn(Tag, usize) -> encode::Head, bytes: &[u8]) -> &mut Self {
        let word = |chunk: &[u8]| {
            u32::from_ne_bytes(std::array::from_fn(|i| chunk.get(i).copied().unwrap_or(0)))
        };
        let words = bytes.chunks(4).map(word);
        self.write(|tag| head(tag, bytes.len()).into_iter().chain(words).collect())
    }

    pub fn mark(&mut self, text: &str) -> &mut Self {
        self.bytes(encode::marker, text.as_bytes())
    }

    pub fn function(&mut self, name: &'static str, parent: Option<&'static str>) -> &mut Self {
        let (site, parent) = (self.site(name), parent.map(|parent| self.site(parent)));
        self.write(|tag| encode::function(tag, site, parent).into())
    }

    pub fn spawn(&mut self, call: CallId) -> &mut Self {
        self.write(|tag| encode::spawn(tag, call).into())
    }

    fn depth(&self) -> u16 {
        self.open.iter().filter(|open| open.thread == self.thread).count() as u16
    }

    fn open(&mut self, name: &'static str, poll: Option<Poll>) -> &mut Self {
        let (site, depth) = (self.site(name), self.depth());
        self.open.push(Open { thread: self.thread, site, start: self.now });
        self.write(|tag| encode::entry(tag, site, depth, poll).into())
    }

    pub fn enter(&mut self, name: &'static str) -> &mut Self {
        self.open(name, None)
    }

    pub fn begin(&mut self, name: &'static str, call: CallId) -> &mut Self {
        self.open(name, Some(Poll { call, is_first: true }))
    }

    pub fn resume(&mut self, name: &'static str, call: CallId) -> &mut Self {
        self.open(name, Some(Poll { call, is_first: false }))
    }

    fn close(&mut self, end: End, totals: Option<Totals>) -> &mut Self {
        let innermost = self.open.iter().rposition(|open| open.thread == self.thread).unwrap();
        let Open { site, start, .. } = self.open.remove(innermost);
        let (depth, ticks) = (self.depth(), self.now - start);
        self.write(|tag| match totals {
            None if end == End::Failed => encode::failed_exit(tag, site, depth, ticks).into(),
            None => encode::exit(tag, site, depth, ticks, end).into(),
            Some(totals) => encode::last_exit(tag, site, depth, ticks, end, totals).into(),
        })
    }

    pub fn end(&mut self, end: End) -> &mut Self {
        self.close(end, None)
    }

    pub fn exit(&mut self) -> &mut Self {
        self.end(End::Returned)
    }

    pub fn pend(&mut self) -> &mut Self {
        self.end(End::Pending)
    }

    pub fn leaf(&mut self, name: &'static str) -> &mut Self {
        self.enter(name).exit()
    }

    /// Ends a call of several polls. Its times are microseconds.
    pub fn finish(
        &mut self,
        end: End,
        call: CallId,
        [wall, busy]: [u64; 2],
        polls: u32,
    ) -> &mut Self {
        self.close(end, Some(Totals { call, wall: wall * 1000, busy: busy * 1000, polls }))
    }
}
