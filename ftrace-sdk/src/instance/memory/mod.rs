//! Keeps the memory that requests can make the tracer take within [its share](crate::sys::memory).
//!
//! All buffers together may have the share, and all open files as much.

mod buffers;
mod reading;

pub use buffers::{SpareCpus, alloc_snapshot};
pub use reading::{Allowance, forget_readers};

pub use crate::sys::memory::share as limit;
