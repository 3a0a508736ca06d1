//! The three ways to open and close a call. Each hands what it cannot do to the next.
//!
//! | Path | Serves |
//! |---|---|
//! | [`leaf`] | a site that only the top instance records, with no values and the default clock |
//! | [`top_only`] | such a site with values or another clock |
//! | [`general`] | everything else: other instances, graph filters, triggers and the profiler |

pub mod frame;
pub mod general;
pub mod leaf;
pub mod top_only;
