//! Sets of functions, as the filter files hold them.

use super::{Listed, SiteId};

#[derive(Clone, Debug, Default)]
pub struct FunctionSet {
    bits: Vec<u64>,
    len: usize,
}

impl FunctionSet {
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn contains(&self, function: SiteId) -> bool {
        self.bits
            .get(function.0 as usize / 64)
            .is_some_and(|word| word >> (function.0 % 64) & 1 == 1)
    }

    /// Reads the set as a filter, where an empty one lets everything through.
    pub fn admits(&self, function: SiteId) -> bool {
        self.is_empty() || self.contains(function)
    }

    pub fn set(&mut self, function: SiteId, member: bool) {
        if self.contains(function) != member {
            let word = function.0 as usize / 64;
            self.bits.resize(self.bits.len().max(word + 1), 0);
            self.bits[word] ^= 1 << (function.0 % 64);
            self.len = if member { self.len + 1 } else { self.len - 1 };
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static Listed> {
        super::functions().filter(|function| self.contains(function.id))
    }
}
