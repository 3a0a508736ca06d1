//! A catalog that owns its names, as one read from a capture does.

use std::collections::BTreeMap;

use super::{Catalog, Event, Function, Message, Symbol, ThreadName};
use crate::record::{Addresses, SiteId};
use crate::value::Kind;

/// A stack ends in `…` after this many bytes of names, which is far more than a real one has. A
/// damaged one could repeat a long name thousands of times.
const MAX_STACK_BYTES: usize = 128 << 10;

#[derive(Clone, Default)]
pub struct Stored {
    pub functions: Vec<StoredFunction>,
    pub events: Vec<StoredEvent>,
    pub messages: Vec<StoredMessage>,
    pub threads: BTreeMap<u32, StoredThread>,
    pub symbols: Vec<Symbol>,
    /// For each stack's return addresses, its functions as indexes into `symbols`.
    pub stacks: BTreeMap<Vec<u64>, Vec<u32>>,
}

#[derive(Clone)]
pub struct StoredFunction {
    pub name: String,
    pub first_site: SiteId,
    pub file: String,
    pub line: u32,
    pub address: u64,
    pub arguments: Vec<String>,
}

#[derive(Clone)]
pub struct StoredEvent {
    pub system: String,
    pub name: String,
    pub format: Option<String>,
    pub fields: Vec<(String, Kind)>,
}

#[derive(Clone)]
pub struct StoredMessage {
    pub function: String,
    pub format: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StoredThread {
    pub name: ThreadName,
    pub too_deep: u32,
}

impl Catalog for Stored {
    fn function(&self, site: SiteId) -> Option<Function<'_>> {
        let StoredFunction { name, first_site, file, line, address, .. } =
            self.functions.get(site.0 as usize)?;
        Some(Function::new(name, *first_site, (file, *line), *address))
    }

    fn argument(&self, site: SiteId, index: usize) -> Option<&str> {
        Some(self.functions.get(site.0 as usize)?.arguments.get(index)?)
    }

    fn event(&self, id: u32) -> Option<Event<'_>> {
        let event = self.events.get(id as usize)?;
        Some(Event::new(&event.system, &event.name, event.format.as_deref()))
    }

    fn field(&self, event: u32, index: usize) -> Option<(&str, Kind)> {
        let (name, kind) = self.events.get(event as usize)?.fields.get(index)?;
        Some((name, *kind))
    }

    fn message(&self, id: u32) -> Option<Message<'_>> {
        let message = self.messages.get(id as usize)?;
        Some(Message::new(&message.function, &message.format))
    }

    fn thread_name(&self, tid: u32) -> Option<ThreadName> {
        Some(self.threads.get(&tid)?.name)
    }

    fn threads(&self) -> Vec<u32> {
        self.threads.keys().copied().collect()
    }

    fn too_deep(&self, tid: u32) -> u32 {
        self.threads.get(&tid).map_or(0, |thread| thread.too_deep)
    }

    fn callers(&self, stack: Addresses<'_>) -> Vec<Symbol> {
        let addresses: Vec<u64> = stack.iter().collect();
        let Some(indexes) = self.stacks.get(&addresses) else {
            let unnamed = |address| Symbol::new(format!("{address:#x}"), address, 0, None);
            return addresses.into_iter().map(unnamed).collect();
        };
        let (mut callers, mut bytes) = (Vec::new(), 0);
        for symbol in indexes.iter().filter_map(|&index| self.symbols.get(index as usize)) {
            bytes += symbol.name.len();
            if bytes > MAX_STACK_BYTES {
                callers.push(Symbol::new("…".into(), symbol.address, 0, None));
                break;
            }
            callers.push(symbol.clone());
        }
        callers
    }
}
