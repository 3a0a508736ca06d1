//! The addresses that stand for functions in raw pages. Each follows from an id or a name alone,
//! so pages that were read at different times agree.
//!
//! None is a real address: a traced function need not have one, an inlined one shares its
//! caller's, and an export should not tell where a service's code lies.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::hash::Hasher;

use crate::catalog::Catalog;
use crate::hash::IdHasher;
use crate::record::SiteId;
use crate::render::escape;

/// Readers call it `?`.
pub const UNKNOWN: u64 = 0x1000;
/// Where markers come from.
pub const MARKER: u64 = 0x1010;
const SITES: u64 = 1 << 32;
const MESSAGES: u64 = 2 << 32;
const CALLERS: u64 = 1 << 60;

pub fn of_site(site: SiteId) -> u64 {
    SITES + u64::from(site.0) * 16
}

/// The function that a `trace_printk!` is in.
pub fn of_message(id: u32) -> u64 {
    MESSAGES + u64::from(id) * 16
}

/// A function in a stack trace: 56 bits of a hash of its name.
pub fn of_caller(name: &str) -> u64 {
    let mut hasher = IdHasher::default();
    hasher.write(name.as_bytes());
    CALLERS + (hasher.finish() >> 8) * 16
}

/// The address of every site and message, and of `callers`, in the layout of `/proc/kallsyms`.
pub fn table(catalog: &dyn Catalog, callers: &BTreeSet<String>) -> String {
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
    let sites = (0..).map(SiteId).take_while(|&site| catalog.function(site).is_some());
    sites.chain([SiteId::SPAWNED]).for_each(|site| add(of_site(site), catalog.name(site)));
    for (id, message) in (0..).map_while(|id| Some((id, catalog.message(id)?))) {
        add(of_message(id), message.function);
    }
    callers.iter().for_each(|name| add(of_caller(name), name));
    table
}
