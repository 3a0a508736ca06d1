//! The addresses that stand for functions in raw pages. Each is good for the life of the process.
//!
//! None is a real address: a traced function need not have one, an inlined one shares its
//! caller's, and a trace should not tell where a service's code lies.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::event::message;
use crate::render::escape;
use crate::site::{self, SiteId};

/// Readers call it `?`.
pub const UNKNOWN: u64 = 0x1000;
/// Where markers come from.
pub const MARKER: u64 = 0x1010;
const SITES: u64 = 1 << 32;
const MESSAGES: u64 = 2 << 32;
const CALLERS: u64 = 3 << 32;
/// Callers beyond this many are unknown.
const MAX_CALLERS: usize = 1 << 16;

/// The names that stacks have held so far, locked.
pub type Callers = MutexGuard<'static, BTreeMap<String, u64>>;

pub fn lock() -> Callers {
    static NAMED: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());
    NAMED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn address(region: u64, index: u32) -> u64 {
    region + u64::from(index) * 16
}

pub fn of_site(site: SiteId) -> u64 {
    address(SITES, site.0)
}

/// The function that a `trace_printk!` is in.
pub fn of_message(id: u32) -> u64 {
    address(MESSAGES, id)
}

/// A function in a stack trace.
pub fn of_caller(name: String) -> u64 {
    let mut named = lock();
    match named.len() {
        len @ ..MAX_CALLERS => *named.entry(name).or_insert(address(CALLERS, len as u32)),
        _ => named.get(&name).copied().unwrap_or(UNKNOWN),
    }
}

/// Every address given out so far, in the layout of `/proc/kallsyms`.
pub fn table() -> String {
    let (mut table, mut escaped) = (String::new(), String::new());
    let mut add = |address: u64, name: &str| {
        escaped.clear();
        let _ = escape::text(if name.is_empty() { "?" } else { name }, &mut escaped);
        // A symbol ends at its first blank, and readers skip one that begins with a dollar.
        let lead = if name.starts_with('$') { "_" } else { "" };
        let _ = writeln!(table, "{address:016x} t {lead}{}", escaped.replace([' ', '\t'], "_"));
    };
    add(UNKNOWN, "?");
    add(MARKER, "tracing_mark_write");
    site::all().chain([&site::SPAWNED]).for_each(|listed| add(of_site(listed.id), listed.name));
    for (id, (_, function)) in (0..).map_while(|id| Some((id, message::get(id)?))) {
        add(of_message(id), function);
    }
    for (name, &address) in lock().iter() {
        add(address, name);
    }
    table
}
