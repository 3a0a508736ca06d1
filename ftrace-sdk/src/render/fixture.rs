//! Records made by hand, for the tests of the layouts.

use std::sync::{Mutex, Once};

use ftrace_ring::Record;

use super::View;
use crate::clock::{self, Clock};
use crate::options::Options;
use crate::record::encode::{self, Tag};
use crate::record::{CallId, End, Poll, Totals};
use crate::site::{self, Info, Name, Site, SiteId};
use crate::tracer::Tracer;
use crate::value::{Encoder, Value};

/// Above the ids that Linux gives by default, so that these threads have no names.
pub const TIDS: u32 = 4_190_000;

pub fn view(tracer: &'static Tracer) -> View {
    View { tracer, options: Options::default(), clock: Clock::Mono }
}

/// The site of this name, which captures `id` and `text`.
pub fn site(name: &'static str) -> SiteId {
    static ADDING: Mutex<()> = Mutex::new(());
    let _adding = ADDING.lock().unwrap();
    let find = || site::all().find(|listed| listed.name == name).map(|listed| listed.id);
    find().unwrap_or_else(|| {
        let info = Info {
            name: Name::Given(name),
            module: "",
            file: "src/app.rs",
            line: 7,
            address: if name == "native" { 0x1234 } else { 0 },
            args: &["id", "text"],
            has_retval: true,
            is_async: false,
        };
        site::add(&[Box::leak(Box::new(Site::new(info)))]);
        find().unwrap()
    })
}

/// The fewest ticks that read as `nanos`.
fn ticks(nanos: u64) -> u64 {
    static INIT: Once = Once::new();
    INIT.call_once(clock::init);
    (clock::ticks_in(nanos)..).find(|&ticks| clock::nanos_in(ticks) >= nanos).unwrap()
}

struct Open {
    thread: u32,
    site: SiteId,
    start: u64,
}

/// Writes records as a program would, with a microsecond between one and the next.
pub struct Script {
    records: Vec<(u64, usize, u64, Vec<u32>)>,
    open: Vec<Open>,
    pub now: u64,
    cpu: usize,
    thread: u32,
    lost: u64,
}

impl Script {
    pub fn new() -> Self {
        let now = 5_000_000_000;
        Self { records: Vec::new(), open: Vec::new(), now, cpu: 0, thread: 1, lost: 0 }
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
        self.lost += (before - self.records.len()) as u64;
        self
    }

    /// Takes back the last record, as if tracing had been off.
    pub fn unrecorded(&mut self) -> &mut Self {
        self.records.pop();
        self
    }

    pub fn write(&mut self, record: impl FnOnce(Tag) -> Vec<u32>) -> &mut Self {
        let words = record(Tag::new(TIDS + self.thread));
        self.records.push((self.now, self.cpu, std::mem::take(&mut self.lost), words));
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
        self.write(|tag| encode::function(tag, site(name), parent.map(site)).into())
    }

    pub fn spawn(&mut self, call: CallId) -> &mut Self {
        self.write(|tag| encode::spawn(tag, call).into())
    }

    fn depth(&self) -> u16 {
        self.open.iter().filter(|open| open.thread == self.thread).count() as u16
    }

    fn open(&mut self, name: &'static str, poll: Option<Poll>) -> &mut Self {
        let (site, depth) = (site(name), self.depth());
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
        let (depth, ticks) = (self.depth(), ticks(self.now - start));
        self.write(|tag| match totals {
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
        self.close(
            end,
            Some(Totals { call, wall: ticks(wall * 1000), busy: ticks(busy * 1000), polls }),
        )
    }
}
