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

    pub(crate) fn commit(self, _: u32, _: &Attempt, _: Cursor, _: &[u32], _: &[u32]) -> Outcome {
        match self {}
    }

    pub(crate) fn commit_small<const N: usize>(self, _: u32, _: &Attempt, _: [u32; 4]) -> bool {
        match self {}
    }
}

pub(crate) fn barrier() -> bool {
    true
}
