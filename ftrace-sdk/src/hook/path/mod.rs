//! The three ways to open and close a call. Each hands what it cannot do to the next.
//!
//! | Path | Serves |
//! |---|---|
//! | [`leaf`] | a site that only the top instance records, with the default clock |
//! | [`top_only`] | such a site with another clock, a full page, a failure or a request to report |
//! | [`general`] | everything else: other instances, graph filters, triggers and the profiler |

pub mod frame;
pub mod general;
pub mod leaf;
pub mod top_only;
