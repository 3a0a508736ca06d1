//! What each slice and record becomes. Arguments of our own have names that begin with `@`.

use std::fmt::Write;

use super::object::Object;
use crate::clock::{self, Clock};
use crate::event::{self, message};
use crate::record::{Body, CallId, End, Record, Totals};
use crate::render::line::Line;
use crate::render::slices::Slice;
use crate::site::{self, SiteId};
use crate::stack::symbols;
use crate::thread::names;
use crate::value::Value::{Bytes, Str, Unsigned};
use crate::value::Values;

/// What all events of a file share.
#[derive(Clone, Copy)]
pub struct Events {
    pub pid: u32,
    pub clock: Clock,
    /// Taken off every time.
    pub origin: u64,
}

/// A whole async call, or as much of it as the trace holds.
pub struct AsyncCall {
    pub site: SiteId,
    /// The thread of its first poll.
    pub tid: u32,
    pub start: u64,
    pub has_start: bool,
}

impl Events {
    pub fn thread_name(self, tid: u32, line: &mut Line<'_>) {
        let Some(name) = names::of(tid).filter(|name| !name.as_bytes().is_empty()) else { return };
        let mut object = Object::begin(line, "M");
        object.text("name", "thread_name").number("pid", self.pid.into()).number("tid", tid.into());
        object.arg("name", Str(&String::from_utf8_lossy(name.as_bytes())));
    }

    pub fn slice(self, slice: &Slice<'_>, line: &mut Line<'_>) {
        let mut object = self.at("X", slice.tid, slice.span.start, line);
        object.micros("dur", slice.span.end - slice.span.start).text("name", name(slice.site));
        if let Some(entry) = slice.entry {
            arguments(slice.site, entry.args, &mut object);
        }
        let totals = slice.exit.and_then(|exit| exit.totals);
        let poll = slice.entry.and_then(|entry| entry.poll);
        if let Some(call) = poll.map(|poll| poll.call).or(totals.map(|totals| totals.call)) {
            object.arg("@call", Unsigned(call));
        }
        let Some(mut exit) = slice.exit else {
            object.arg("@missing", Str("exit"));
            return;
        };
        if slice.entry.is_none() {
            object.arg("@missing", Str("entry"));
        }
        if let Some(result) = exit.retval.next() {
            object.arg("@return", result);
        }
        ending(exit.end, &mut object);
        if !self.clock.is_time() {
            object.arg("@duration_ns", Unsigned(slice.span.nanos));
        }
    }

    /// The track of an async call. `ended` is `None` if the trace ends first.
    pub fn async_call(
        self,
        id: CallId,
        call: &AsyncCall,
        until: u64,
        ended: Option<(End, Option<Totals>)>,
        line: &mut Line<'_>,
    ) {
        for (phase, time) in [("b", call.start), ("e", until.max(call.start))] {
            let mut object = self.at(phase, call.tid, time, line);
            object.text("cat", "async").number("id", id).text("name", name(call.site));
            match (phase, ended) {
                ("b", _) if !call.has_start => _ = object.arg("@missing", Str("entry")),
                ("b", _) => {}
                (_, None) => _ = object.arg("@missing", Str("exit")),
                (_, Some((end, totals))) => {
                    ending(end, &mut object);
                    if let Some(Totals { polls, busy, .. }) = totals {
                        object.arg("@polls", Unsigned(polls.into()));
                        object.arg("@busy_ns", Unsigned(clock::nanos_in(busy)));
                    }
                }
            }
        }
    }

    pub fn loss(self, tid: u32, time: u64, cpu: usize, lost: u64, line: &mut Line<'_>) {
        let mut object = self.at("i", tid, time, line);
        object.text("s", "g").text("cat", "lost");
        object.written("name", |out| write!(out, "CPU:{cpu} [LOST {lost} EVENTS]"));
        object.arg("cpu", Unsigned(cpu as u64)).arg("records", Unsigned(lost));
    }

    /// Any record but an entry or an exit.
    pub fn instant(self, time: u64, Record { tid, body }: Record<'_>, line: &mut Line<'_>) {
        let category = match body {
            Body::Entry(_) | Body::Exit(_) => return,
            Body::Function { .. } => "function",
            Body::Event { .. } => "event",
            Body::Message { .. } => "printk",
            Body::Marker(_) | Body::RawMarker(_) => "marker",
            Body::Stack(_) => "stack",
            Body::Spawn(_) => "spawn",
        };
        let mut object = self.at("i", tid, time, line);
        describe(body, object.text("s", "t").text("cat", category));
    }

    #[inline]
    fn at<'a, 'out>(
        self,
        phase: &str,
        tid: u32,
        time: u64,
        line: &'a mut Line<'out>,
    ) -> Object<'a, 'out> {
        let mut object = Object::begin(line, phase);
        object.number("pid", self.pid.into()).number("tid", tid.into());
        object.micros("ts", time.saturating_sub(self.origin));
        object
    }
}

/// An instant's name and arguments.
fn describe(body: Body<'_>, object: &mut Object<'_, '_>) {
    match body {
        Body::Function { site, parent, args } => {
            arguments(site, args, object.text("name", name(site)));
            if let Some(parent) = parent {
                object.arg("@parent", Str(name(parent)));
            }
        }
        Body::Event { id, values } => match event::get(id).map(|listed| listed.point) {
            Some(point) => {
                object.written("name", |out| write!(out, "{}:{}", point.system, point.name));
                point
                    .fields
                    .iter()
                    .zip(values)
                    .for_each(|(field, value)| _ = object.arg(field.name, value));
            }
            None => _ = object.text("name", "?"),
        },
        Body::Message { id, values } => match message::get(id) {
            Some((message, function)) => {
                object.written("name", |out| (message.print)(values, out));
                object.arg("@function", Str(function));
            }
            None => _ = object.text("name", "?"),
        },
        Body::Marker(text) => _ = object.text("name", &String::from_utf8_lossy(text)),
        Body::RawMarker(bytes) => {
            let (id, rest) = bytes.split_first_chunk().unwrap_or((&[0; 4], bytes));
            object.text("name", "raw_data").arg("id", Unsigned(u32::from_ne_bytes(*id).into()));
            object.arg("buf", Bytes(rest));
        }
        Body::Stack(stack) => {
            let callers = symbols::callers(stack.iter());
            let names = callers.iter().map(|caller| caller.name.as_str());
            object.text("name", "<stack trace>").list_arg("@callers", names);
        }
        Body::Spawn(call) => _ = object.text("name", "spawn").arg("@call", Unsigned(call)),
        Body::Entry(_) | Body::Exit(_) => {}
    }
}

fn name(site: SiteId) -> &'static str {
    site::get(site).map_or("?", |listed| listed.name)
}

fn arguments(site: SiteId, args: Values<'_>, object: &mut Object<'_, '_>) {
    for (index, arg) in args.enumerate() {
        match site::get(site).and_then(|listed| listed.site.info.args.get(index)) {
            Some(name) => object.arg(name, arg),
            None => object.arg(&format!("@{index}"), arg),
        };
    }
}

fn ending(end: End, object: &mut Object<'_, '_>) {
    let word = match end {
        End::Returned => return,
        End::Panicked => "panicked",
        End::Cancelled => "cancelled",
        End::Pending => "pending",
    };
    object.arg("@end", Str(word));
}
