//! The places where `trace_printk!` is written.

use std::sync::OnceLock;

use crate::state::site::name;

/// The messages that `trace_printk!` made, gathered by the linker. An index is an id.
#[allow(unsafe_code)]
#[linkme::distributed_slice]
pub static MESSAGES: [Message];

/// One use of `trace_printk!`.
pub struct Message {
    /// Returns the type name of an item nested in the calling function, which contains that
    /// function's path.
    pub function: fn() -> &'static str,
    /// How many values it records.
    pub values: usize,
    /// Its format, which gives the values by number and is applied when the record is read.
    pub format: &'static str,
}

static FUNCTIONS: OnceLock<Vec<String>> = OnceLock::new();

/// Works out the functions' names, so that readers need not allocate. Runs once.
pub fn name_linked() {
    let name = |message: &Message| name::clean(name::around((message.function)()));
    FUNCTIONS.get_or_init(|| MESSAGES.iter().map(name).collect());
}

/// A message, and the name of the function around it.
pub fn get(id: u32) -> Option<(&'static Message, &'static str)> {
    Some((MESSAGES.get(id as usize)?, FUNCTIONS.get()?.get(id as usize)?))
}

impl Message {
    #[inline]
    pub(crate) fn id(&'static self) -> u32 {
        (std::ptr::from_ref(self).addr().wrapping_sub(MESSAGES.as_ptr().addr()) / size_of::<Self>())
            as u32
    }
}
