//! The recording path: what runs in the traced program's own threads.
//!
//! Nothing here takes a lock, allocates, or panics, and all of it may be interrupted by a signal
//! handler that records too. The control path speaks to it only through [`plan`].

pub mod call;
pub mod event;
pub mod measure;
mod path;
pub mod plan;
mod values;

pub use call::awaits::{AsyncGuard, SavedArgs};
pub use call::guard::{Guard, enter, enter_with};
pub use call::link::{linked, linked_fn};
pub use call::returned::IfBoxed;
pub use event::message::record_message;
pub use event::record_event;
#[cfg(all(feature = "mcount", target_os = "linux", target_arch = "x86_64"))]
pub use path::{
    frame::{Caller, Token},
    leaf::{close, close_on, open_from},
};
