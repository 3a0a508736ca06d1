//! What the macros and the project's other crates call. None of it is a stable interface.

pub use linkme;

pub use crate::event::message::{MESSAGES, Message};
pub use crate::event::{EVENTS, Tracepoint};
pub use crate::site::{Info, Name, SITES, Site};
pub use crate::value::{Encoder, Field, Kind, Value, Values};

pub use ftrace_macros::{printk, scope, traced};

pub use crate::capture::{FieldType, Probe, count, load, next_count, next_shown};
pub use crate::macros::{Event, EventType, call_once};
