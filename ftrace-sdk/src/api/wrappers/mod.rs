//! Wrappers that a program puts around its own values, so that a tracer can time their use.

mod blk;
mod critical;

pub use blk::Blk;
pub use critical::Critical;
