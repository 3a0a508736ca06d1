//! The catalog: the names behind the ids and addresses in records.

mod stored;

pub(crate) use stored::{Stored, StoredEvent, StoredFunction, StoredMessage, StoredThread};

use crate::record::{Addresses, SiteId};
use crate::value::Kind;

/// Looks up what records refer to. Sites, events and messages are numbered from zero without gaps.
///
/// In a running program, no method allocates or takes a lock but `threads` and `callers`.
pub trait Catalog: Send + Sync {
    /// A traced function or scope.
    fn function(&self, site: SiteId) -> Option<Function<'_>>;

    /// The name of a captured argument of a site.
    fn argument(&self, site: SiteId, index: usize) -> Option<&str>;

    /// A kind of event.
    fn event(&self, id: u32) -> Option<Event<'_>>;

    /// The name and the kind of an event's field.
    fn field(&self, event: u32, index: usize) -> Option<(&str, Kind)>;

    /// One use of `trace_printk!`.
    fn message(&self, id: u32) -> Option<Message<'_>>;

    /// A thread's name.
    fn thread_name(&self, tid: u32) -> Option<ThreadName>;

    /// The id of every thread whose name is known, in rising order.
    fn threads(&self) -> Vec<u32>;

    /// How many of a thread's calls were nested too deep to trace.
    fn too_deep(&self, tid: u32) -> u32;

    /// The functions in a stack trace, innermost first.
    fn callers(&self, stack: Addresses<'_>) -> Vec<Symbol>;

    /// A site's name, or `?` if it is unknown.
    #[inline]
    fn name(&self, site: SiteId) -> &str {
        match site {
            SiteId::SPAWNED => "spawned",
            _ => self.function(site).map_or("?", |function| function.name),
        }
    }
}

/// As much of a name as is copied into each label, cause and line of a diff, so that those take little memory.
pub(crate) fn brief(name: &str) -> &str {
    const MAX_BYTES: usize = 512;
    (0..=name.len().min(MAX_BYTES)).rev().find_map(|end| name.get(..end)).unwrap_or("")
}

/// A traced function or scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function<'a> {
    /// Such as `app::db::Pool::checkout`.
    pub name: &'a str,
    /// The first site of this name. Copies of a generic function are sites that share one.
    pub first_site: SiteId,
    /// The source file, or nothing.
    pub file: &'a str,
    /// The line in `file`.
    pub line: u32,
    /// Where its code begins, if the compiler instrumented it, and else zero.
    pub address: u64,
}

impl<'a> Function<'a> {
    #[doc(hidden)]
    pub fn new(name: &'a str, first_site: SiteId, source: (&'a str, u32), address: u64) -> Self {
        Self { name, first_site, file: source.0, line: source.1, address }
    }
}

/// A kind of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event<'a> {
    /// The group that it is in.
    pub system: &'a str,
    /// Its name in that group.
    pub name: &'a str,
    /// Its own format, in place of `field=value ...`: a `format!` string that refers to the fields
    /// by number.
    pub format: Option<&'a str>,
}

impl<'a> Event<'a> {
    #[doc(hidden)]
    pub fn new(system: &'a str, name: &'a str, format: Option<&'a str>) -> Self {
        Self { system, name, format }
    }
}

/// One use of `trace_printk!`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message<'a> {
    /// The function that it is in.
    pub function: &'a str,
    /// A `format!` string that refers to the recorded values by number.
    pub format: &'a str,
}

impl<'a> Message<'a> {
    #[doc(hidden)]
    pub fn new(function: &'a str, format: &'a str) -> Self {
        Self { function, format }
    }
}

/// A thread's name: up to 15 bytes, which need not be UTF-8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadName {
    bytes: [u8; 15],
    len: u8,
}

impl ThreadName {
    #[doc(hidden)]
    pub fn new(name: &[u8]) -> Self {
        let bytes = std::array::from_fn(|index| name.get(index).copied().unwrap_or(0));
        Self { bytes, len: name.len().min(bytes.len()) as u8 }
    }

    /// The name as the program gave it.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

/// One function in a stack trace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Symbol {
    /// Its name, or the address in hexadecimal where it has none.
    pub name: String,
    /// The return address.
    pub address: u64,
    /// How far `address` lies into the function's code, or into the code that it is inlined in.
    pub offset: u64,
    /// The length of that code.
    pub size: Option<u64>,
}

impl Symbol {
    #[doc(hidden)]
    pub fn new(name: String, address: u64, offset: u64, size: Option<u64>) -> Self {
        Self { name, address, offset, size }
    }
}
