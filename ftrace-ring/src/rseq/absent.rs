//! The stub for targets without restartable sequences: no [`Area`] can exist.

use crate::append::{Attempt, Outcome};
use crate::page::Cursor;

#[derive(Clone, Copy)]
pub(crate) enum Area {}

impl Area {
    pub(crate) fn register() {}

    #[inline(always)]
    pub(crate) fn get() -> Option<Self> {
        None
    }

    pub(crate) fn cpu(self) -> u32 {
        match self {}
    }

    pub(crate) fn commit(
        self,
        _: u32,
        _: &Attempt,
        _: Cursor,
        _: u64,
        _: &[u32],
        _: &[u32],
    ) -> Outcome {
        match self {}
    }
}

#[cfg(not(loom))]
impl Area {
    #[inline(always)]
    pub(crate) fn at(_offset: isize) -> Option<Self> {
        None
    }

    pub(crate) fn offset(self) -> isize {
        match self {}
    }

    pub(crate) fn append<const N: usize>(
        self,
        _: &crate::Buffer,
        _: u64,
        _: impl Fn(usize) -> u64,
    ) -> bool {
        match self {}
    }

    pub(crate) fn append_with(self, _: &crate::Buffer, _: u64, _: [u64; 2], _: &[u32]) -> bool {
        match self {}
    }
}

pub(crate) fn barrier() -> bool {
    true
}
