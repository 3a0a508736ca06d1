//! What a record says, in the words that every text layout shares. Only symbols allocate.

use std::fmt::Write;

use super::line::Line;
use super::{View, escape, value};
use crate::event::{self, message};
use crate::options::Flag;
use crate::record::{Addresses, Body};
use crate::site::{self, SiteId};
use crate::thread::names;
use crate::value::{Value, Values};

/// A function's name.
#[inline]
pub fn name(site: SiteId, line: &mut Line<'_>) {
    line.escaped(site::get(site).map_or("?", |listed| listed.name));
}

/// `id=7, len=512`.
#[inline]
pub fn arguments(site: SiteId, args: Values<'_>, line: &mut Line<'_>) {
    for (index, arg) in args.enumerate() {
        line.put(if index == 0 { "" } else { ", " });
        if let Some(name) = site::get(site).and_then(|listed| listed.site.info.args.get(index)) {
            line.escaped(name);
            line.put("=");
        }
        let _ = value::quoted(arg, line);
    }
}

/// `(id=7, len=512)`, or `()` if arguments are not to be shown.
#[inline]
pub fn parentheses(view: &View, site: SiteId, args: Values<'_>, line: &mut Line<'_>) {
    line.put("(");
    if view.has(Flag::FuncgraphArgs) {
        arguments(site, args, line);
    }
    line.put(")");
}

/// `name(id=7, len=512)`.
#[inline]
pub fn call(view: &View, site: SiteId, args: Values<'_>, line: &mut Line<'_>) {
    name(site, line);
    parentheses(view, site, args, line);
}

/// A thread's name, or the kernel's sign for one that is unknown.
pub fn thread_name(tid: u32, out: &mut impl Write) {
    let name = names::of(tid);
    let name = name.as_ref().map(|name| name.as_bytes()).filter(|name| !name.is_empty());
    let _ = escape::bytes(name.unwrap_or(b"<...>"), out);
}

/// A call's result, if it has one that is to be shown.
#[inline]
pub fn shown_result<'a>(view: &View, mut retval: Values<'a>) -> Option<Value<'a>> {
    retval.next().filter(|_| view.has(Flag::FuncgraphRetval))
}

/// `= 512`.
pub fn result(view: &View, result: Value<'_>, line: &mut Line<'_>) {
    line.put("= ");
    let _ = match view.has(Flag::FuncgraphRetvalHex) {
        true => value::hexadecimal(result, line),
        false => value::quoted(result, line),
    };
}

/// The function that a message or a marker is said to come from.
pub fn speaker(body: &Body<'_>) -> Option<&'static str> {
    match *body {
        Body::Message { id, .. } => Some(message::get(id).map_or("?", |(_, function)| function)),
        Body::Marker(_) => Some("tracing_mark_write"),
        _ => None,
    }
}

/// The one line of a record that is no part of a call.
pub fn remark(body: &Body<'_>, line: &mut Line<'_>) {
    match *body {
        Body::Event { id, values } => event(id, values, line),
        Body::Message { id, values } => match message::get(id) {
            Some((message, _)) => _ = (message.print)(values, &mut escape::OneLine::new(line)),
            None => line.format(format_args!("unknown message {id}")),
        },
        Body::Marker(text) => _ = escape::bytes(text, line),
        Body::RawMarker(bytes) => {
            let (id, rest) = bytes.split_first_chunk().unwrap_or((&[0; 4], bytes));
            line.format(format_args!("# {:x} buf:", u32::from_ne_bytes(*id)));
            rest.iter().for_each(|byte| line.format(format_args!(" {byte:02x}")));
        }
        Body::Stack(_) => line.put("<stack trace>"),
        Body::Spawn(call) => line.format(format_args!("spawn: call={call}")),
        Body::Function { .. } | Body::Entry(_) | Body::Exit(_) => {}
    }
}

fn event(id: u32, values: Values<'_>, line: &mut Line<'_>) {
    let Some(point) = event::get(id).map(|listed| listed.point) else {
        return line.format(format_args!("unknown event {id}"));
    };
    line.escaped(point.name);
    line.put(":");
    if let Some(print) = point.print {
        line.put(" ");
        let _ = print(values, &mut escape::OneLine::new(line));
        return;
    }
    for (field, value) in point.fields.iter().zip(values) {
        line.put(" ");
        line.escaped(field.name);
        line.put("=");
        let _ = value::bare(value, line);
    }
}

/// A line for each caller in a stack, each begun by `start`.
pub fn callers(
    view: &View,
    stack: Addresses<'_>,
    line: &mut Line<'_>,
    mut start: impl FnMut(&mut Line<'_>),
) {
    for symbol in crate::stack::symbols::callers(stack.iter()) {
        start(line);
        line.escaped(&symbol.name);
        if view.has(Flag::SymOffset) {
            line.format(format_args!("+{:#x}", symbol.offset));
            if let Some(size) = symbol.size {
                line.format(format_args!("/{size:#x}"));
            }
        }
        if view.has(Flag::SymAddr) {
            line.format(format_args!(" <{:016x}>", symbol.address));
        }
        line.put("\n");
    }
}
