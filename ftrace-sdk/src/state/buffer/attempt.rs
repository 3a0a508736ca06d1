//! Single attempts to write a record, stamped by the processor's counter. The leaf path uses them.
//!
//! The counter is not checked. If it was reset, or the buffer has changed to another clock, the
//! stamp is far from the ring's last one, so the attempt fails and the hook takes a slower path.

use super::Buffer;
use crate::state::site::State;

/// A way to try to write a record whose head has `N` words.
pub trait Attempt<const N: usize>: Copy {
    /// The flags of a site's state with which it is sure to fail.
    const OBSTACLES: u32 = State::NOT_LEAF | State::PORTABLE;

    /// Writes what `head` makes from the ticks, and returns those. After `None` nothing was written
    /// or counted.
    fn write(self, buffer: &Buffer, head: impl Fn(u64) -> Option<[u32; N]>) -> Option<u64>;
}

/// By a restartable sequence. It makes no function call.
#[derive(Clone, Copy)]
pub struct Rseq;

/// By a restartable sequence, with these encoded values after the head.
#[derive(Clone, Copy)]
pub struct WithValues<'a>(pub &'a [u32]);

/// By the portable writer.
#[derive(Clone, Copy)]
pub struct Portable;

impl<const N: usize> Attempt<N> for Rseq {
    #[inline(always)]
    fn write(self, buffer: &Buffer, head: impl Fn(u64) -> Option<[u32; N]>) -> Option<u64> {
        let now = buffer.counter();
        buffer.ring.writer().try_append(now, head(now)?).then_some(now)
    }
}

impl Attempt<3> for WithValues<'_> {
    #[inline(always)]
    fn write(self, buffer: &Buffer, head: impl Fn(u64) -> Option<[u32; 3]>) -> Option<u64> {
        let now = buffer.counter();
        buffer.ring.writer().try_append_with(now, head(now)?, self.0).then_some(now)
    }
}

impl<const N: usize> Attempt<N> for Portable {
    const OBSTACLES: u32 = State::NOT_LEAF;

    #[inline(always)]
    fn write(self, buffer: &Buffer, head: impl Fn(u64) -> Option<[u32; N]>) -> Option<u64> {
        buffer.ring.writer().try_portable(|| buffer.counter(), head)
    }
}
