//! The limit on the work of one write.

use crate::error::{Errno, Error, Result};

/// A step is a few nanoseconds, so this is some tenths of a second.
const MAX_STEPS: usize = 1 << 27;

/// The work that one write has done while it holds the settings lock. It is counted and not timed,
/// so that a busy machine accepts the same writes as an idle one.
#[derive(Default)]
pub struct Effort(usize);

impl Effort {
    pub fn spend(&mut self, steps: usize) -> Result<()> {
        self.0 = self.0.saturating_add(steps);
        if self.0 <= MAX_STEPS {
            return Ok(());
        }
        Err(Error::new(Errno::E2BIG, "this is too much work for one write")
            .hint("append it in parts, or use simpler patterns"))
    }
}
