//! What a record says, and how it lies in the ring.
//!
//! Each begins with three words. The first is an id (20 bits) over a depth (12). The other two are
//! one number: the kind (4 bits), the thread (22) and a value (38) that depends on the kind.
//! A plain entry or exit is nothing more, which makes 32 bytes a call with the ring's own headers.

mod decode;
pub mod encode;

pub use decode::decode;

use crate::site::SiteId;
use crate::value::Values;

/// Tells one async call from all others that a buffer can hold: 38 bits, never zero.
pub type CallId = u64;

/// A decoded record. Its time, its CPU and the losses before it are in the ring's record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    pub tid: u32,
    pub body: Body<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body<'a> {
    /// A call, as the function tracer sees it.
    Function {
        site: SiteId,
        parent: Option<SiteId>,
        args: Values<'a>,
    },
    Entry(Entry<'a>),
    Exit(Exit<'a>),
    /// An event, by its id.
    Event {
        id: u32,
        values: Values<'a>,
    },
    /// A `trace_printk!`, by its id.
    Message {
        id: u32,
        values: Values<'a>,
    },
    /// Text written to `trace_marker`, without its last newline. It need not be UTF-8.
    Marker(&'a [u8]),
    /// Bytes written to `trace_marker_raw`: at least the four of the id.
    RawMarker(&'a [u8]),
    Stack(Addresses<'a>),
    /// The open call handed work to another task or thread, where it runs as this call.
    Spawn(CallId),
}

/// The start of a plain call, or of one poll of an async call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry<'a> {
    pub site: SiteId,
    /// How many calls in this instance's graph are open around it on its thread.
    pub depth: u16,
    pub poll: Option<Poll>,
    pub args: Values<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Poll {
    pub call: CallId,
    /// Whether the call begins with this poll. Only then does the entry have arguments.
    pub is_first: bool,
}

/// The end of what an [`Entry`] began. It stands alone if that was overwritten.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exit<'a> {
    pub site: SiteId,
    pub depth: u16,
    /// Ticks since the entry.
    pub duration: u64,
    pub end: End,
    /// Present when this ends an async call that had more to it than this one poll.
    pub totals: Option<Totals>,
    /// No value or one.
    pub retval: Values<'a>,
}

/// How a call or a poll ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The function returned.
    Returned,
    /// A panic unwound it.
    Panicked,
    /// The future was dropped unfinished. The entry and the exit enclose that drop.
    Cancelled,
    /// The poll is over, and the call goes on.
    Pending,
}

/// A whole async call, as far as it ran while its site was on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Totals {
    pub call: CallId,
    /// Ticks from the first poll to the end.
    pub wall: u64,
    /// Ticks inside polls.
    pub busy: u64,
    pub polls: u32,
}

/// Return addresses, innermost first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Addresses<'a>(&'a [[u32; 2]]);

impl Addresses<'_> {
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|&[low, high]| crate::value::words::join(low, high) as usize)
    }
}

mod kind {
    pub const FUNCTION: u64 = 0;
    pub const ENTRY: u64 = 1;
    pub const FIRST_POLL: u64 = 2;
    pub const LATER_POLL: u64 = 3;
    /// This and the next three, in the order of `End`.
    pub const EXIT: u64 = 4;
    /// An exit, followed by seven words of totals.
    pub const LAST_EXIT: u64 = 8;
    pub const EVENT: u64 = 9;
    pub const MESSAGE: u64 = 10;
    pub const MARKER: u64 = 11;
    pub const RAW_MARKER: u64 = 12;
    pub const STACK: u64 = 13;
    pub const SPAWN: u64 = 14;
}

pub const VALUE_BITS: u32 = 38;
const TID_BITS: u32 = 22;
/// A duration with this bit set, one of about a minute or more, is in units of 2^16 ticks.
const COARSE: u64 = 1 << (VALUE_BITS - 1);
const COARSE_SHIFT: u32 = 16;
