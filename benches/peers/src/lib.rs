//! The same work under ftrace and under other tracers. docs/performance.md states the method.

mod bodies;
pub mod cases;
mod tracers;
mod work;
