//! Wrappers that a program puts around its own values, for a tracer to see them at work.

mod blk;
mod critical;

pub use blk::Blk;
pub use critical::Critical;
