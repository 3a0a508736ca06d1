//! The recording path: what runs in the traced program's own threads.
//!
//! Nothing here takes a lock, allocates, or panics, and all of it may be interrupted by a signal
//! handler that records too. The control path speaks to it only through [`plan`].

mod awaits;
#[cfg(any(feature = "log", feature = "tracing"))]
pub mod bridged;
mod call;
pub mod deepest;
mod direct;
pub mod dynamic;
pub mod event;
mod frame;
mod future;
mod guard;
pub mod latency;
mod link;
pub mod marker;
mod message;
pub mod plan;
mod planned;
pub mod probe;
pub mod profile;
mod returned;
mod short;
#[cfg(feature = "tracing")]
pub mod span;
mod values;
mod wake;

pub use awaits::{AsyncGuard, SavedArgs};
pub use event::record_event;
pub use guard::{Guard, enter, enter_with};
pub use link::{linked, linked_fn};
pub use message::record_message;
pub use returned::IfBoxed;
#[cfg(all(feature = "mcount", target_os = "linux", target_arch = "x86_64"))]
pub use {
    frame::{Caller, Token},
    short::{close, close_on, open_from},
};
