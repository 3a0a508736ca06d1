//! The names of the running program's functions, events, messages and threads.

use std::sync::atomic::Ordering::Relaxed;

use ftrace_format::catalog::{Catalog, Event, Function, Message, Symbol, ThreadName};

use crate::record::Addresses;
use crate::state::event::{self, message};
use crate::state::site::{self, SiteId};
use crate::state::thread::{self, names};
use crate::sys::stack::symbols;
use crate::value::Kind;

/// Reads the program's own lists, which only grow. Crash dumps use it too.
pub struct LiveCatalog;

impl Catalog for LiveCatalog {
    fn function(&self, site: SiteId) -> Option<Function<'_>> {
        let listed = site::get(site).filter(|_| site != SiteId::SPAWNED)?;
        let info = &listed.site.info;
        Some(Function::new(
            listed.name,
            listed.function,
            (info.file, info.line),
            info.address as u64,
        ))
    }

    fn argument(&self, site: SiteId, index: usize) -> Option<&str> {
        site::get(site)?.site.info.args.get(index).copied()
    }

    fn event(&self, id: u32) -> Option<Event<'_>> {
        let listed = event::get(id)?;
        Some(Event::new(listed.point.system, listed.point.name, listed.format))
    }

    fn field(&self, event: u32, index: usize) -> Option<(&str, Kind)> {
        event::get(event)?.point.fields.get(index).map(|field| (field.name, field.kind))
    }

    fn message(&self, id: u32) -> Option<Message<'_>> {
        message::get(id).map(|(message, function)| Message::new(function, message.format))
    }

    fn thread_name(&self, tid: u32) -> Option<ThreadName> {
        names::of(tid).map(|name| ThreadName::new(name.as_bytes()))
    }

    fn threads(&self) -> Vec<u32> {
        names::all().into_iter().map(|(tid, _)| tid).collect()
    }

    fn too_deep(&self, tid: u32) -> u32 {
        let thread = thread::all().find(|thread| thread.tid() == tid);
        thread.map_or(0, |thread| thread.overrun.load(Relaxed))
    }

    fn callers(&self, stack: Addresses<'_>) -> Vec<Symbol> {
        let callers = symbols::callers(stack.iter().map(|address| address as usize));
        let symbol = |it: symbols::Symbol| {
            Symbol::new(
                it.name,
                it.address as u64,
                it.offset as u64,
                it.size.map(|size| size as u64),
            )
        };
        callers.into_iter().map(symbol).collect()
    }
}
