//! Our compact records, as pages of the kernel's.

use ftrace_ring::Record as Raw;

use super::builtin::BUILTIN;
use super::layout::Layout;
use super::page::Page;
use super::{fields, symbols};
use crate::clock::{self, Clock};
use crate::event;
use crate::record::{self, Body, End, Exit, Record};
use crate::render::line::Line;
use crate::render::{payload, value};
use crate::site::SiteId;
use crate::stack::symbols::callers;
use crate::value::Value::{self, Formatted, Unsigned};
use crate::value::Values;

/// As many callers as surely fit in a page.
const MAX_CALLERS: usize = 500;

/// Makes pages of one CPU's records. The same records always make as many pages.
#[derive(Default)]
pub struct Pages {
    page: Page,
    /// The layouts of the events met so far, by id.
    events: Vec<Option<Layout>>,
    payload: Vec<u8>,
    text: String,
}

impl Pages {
    /// Adds the next record. A page that is full goes to `out`.
    pub fn push(&mut self, clock: Clock, raw: Raw<'_>, out: &mut Vec<u8>) {
        let time = clock.shown(raw.time);
        let unknown = Record { tid: 0, body: Body::Marker(b"unknown record") };
        self.convert(time, record::decode(raw.words).unwrap_or(unknown));
        self.page.push(time, raw.lost, &self.payload, out);
    }

    /// Writes out the last page, however little it holds.
    pub fn flush(&mut self, out: &mut Vec<u8>) {
        self.page.flush(out);
    }

    fn convert(&mut self, time: u64, Record { tid, body }: Record<'_>) {
        let Self { events, payload, text, .. } = self;
        let builtin = &*BUILTIN;
        let mut fill = |layout: &Layout, values: &[Value<'_>]| {
            fields::fill(layout, tid, values.iter().copied(), payload);
        };
        let symbol = |site| Unsigned(symbols::of_site(site));
        match body {
            Body::Function { site, parent, args } => {
                let args = arguments(text, site, args);
                let parent = parent.map_or(Unsigned(symbols::UNKNOWN), symbol);
                fill(&builtin.function, &[symbol(site), parent, args]);
            }
            Body::Entry(entry) => {
                let args = arguments(text, entry.site, entry.args);
                let call = Unsigned(entry.poll.map_or(0, |poll| poll.call));
                fill(
                    &builtin.entry,
                    &[symbol(entry.site), Unsigned(entry.depth.into()), args, call],
                );
            }
            Body::Exit(exit) => {
                // Readers subtract these two, so they differ by the duration whatever the clock.
                let nanos = clock::nanos_in(exit.duration);
                let (began, ended) = (Unsigned(time.max(nanos) - nanos), Unsigned(time.max(nanos)));
                let (depth, outcome) = (Unsigned(exit.depth.into()), outcome(text, exit));
                fill(
                    &builtin.exit,
                    &[symbol(exit.site), depth, Unsigned(0), began, ended, outcome],
                );
            }
            Body::Event { id, values } => match layout_of(events, id) {
                Some(layout) => fields::fill(layout, tid, values, payload),
                None => fill(&builtin.print, &[Unsigned(symbols::UNKNOWN), remark(text, &body)]),
            },
            Body::Message { id, .. } => {
                fill(&builtin.print, &[Unsigned(symbols::of_message(id)), remark(text, &body)]);
            }
            Body::Marker(_) => {
                fill(&builtin.print, &[Unsigned(symbols::MARKER), remark(text, &body)])
            }
            Body::RawMarker(bytes) => {
                let (id, rest) = bytes.split_first_chunk().unwrap_or((&[0; 4], bytes));
                fill(
                    &builtin.raw_marker,
                    &[Unsigned(u32::from_ne_bytes(*id).into()), Value::Bytes(rest)],
                );
            }
            Body::Stack(stack) => {
                let names = callers(stack.iter()).into_iter().take(MAX_CALLERS);
                let addresses: Vec<_> =
                    names.map(|caller| symbols::of_caller(caller.name).to_le_bytes()).collect();
                let count = Unsigned(addresses.len() as u64);
                fill(&builtin.stack, &[count, Value::Bytes(addresses.as_flattened())]);
            }
            Body::Spawn(call) => fill(&builtin.spawn, &[Unsigned(call)]),
        }
    }
}

/// `None` for an event whose id is too large for a record's type. It is then recorded as text.
fn layout_of(events: &mut Vec<Option<Layout>>, id: u32) -> Option<&Layout> {
    let listed = event::get(id).filter(|listed| super::has_type(listed))?;
    if events.len() <= id as usize {
        events.resize_with(id as usize + 1, || None);
    }
    Some(events[id as usize].get_or_insert_with(|| Layout::of(listed)))
}

fn written(text: &mut String, write: impl FnOnce(&mut Line<'_>)) -> Value<'_> {
    text.clear();
    write(&mut Line::new(text));
    Formatted(text)
}

fn remark<'a>(text: &'a mut String, body: &Body<'_>) -> Value<'a> {
    written(text, |line| payload::remark(body, line))
}

fn arguments<'a>(text: &'a mut String, site: SiteId, args: Values<'_>) -> Value<'a> {
    match args.words_left() {
        0 => Formatted(""),
        _ => written(text, |line| payload::arguments(site, args, line)),
    }
}

fn outcome<'a>(text: &'a mut String, mut exit: Exit<'_>) -> Value<'a> {
    match (exit.end, exit.retval.next()) {
        (End::Returned, Some(result)) => written(text, |line| _ = value::quoted(result, line)),
        (End::Returned, None) => Formatted(""),
        (End::Panicked, _) => Formatted("<panicked>"),
        (End::Cancelled, _) => Formatted("<cancelled>"),
        (End::Pending, _) => Formatted("<pending>"),
    }
}
