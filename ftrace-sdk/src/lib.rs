//! Linux's ftrace for a Rust process.

#![allow(dead_code, unused_imports)]

mod capture;
mod clock;
mod error;
mod event;
mod expr;
mod macros;
mod options;
mod record;
mod registry;
mod render;
mod site;
mod stack;
mod sys;
mod thread;
mod tracer;
mod value;

#[doc(hidden)]
pub mod __private;

pub use macros::{Event, traced};
