//! Linux's ftrace for a Rust process.

#![allow(dead_code, unused_imports)]
#![cfg_attr(fuzzing, allow(missing_docs))]

mod action;
#[cfg(any(feature = "log", feature = "tracing"))]
pub mod bridges;
mod buffer;
mod capture;
mod clock;
mod closest;
mod contested;
mod dump;
mod error;
mod event;
mod expr;
pub mod fs;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod hook;
mod instance;
mod limit;
mod macros;
mod mcount;
mod open_calls;
mod options;
mod published;
mod record;
mod registry;
mod render;
mod site;
mod stack;
mod switches;
mod sys;
mod thread;
mod tracer;
mod value;
mod wrappers;

pub use hook::{linked, linked_fn};
pub use switches::{dump, init, snapshot, tracing_off, tracing_on};
pub use wrappers::{Blk, Critical};

#[doc(hidden)]
pub mod __private;

pub use macros::{Event, traced};
