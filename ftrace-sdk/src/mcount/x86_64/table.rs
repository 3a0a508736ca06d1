//! From an address in the code to its function, in a few loads.

use std::ops::Range;
use std::sync::OnceLock;

use super::patch::Opcode;
use crate::state::site::{Site, SiteId};

/// The index has an entry for this many bytes of code.
const STRIDE: usize = 64;

pub static TABLE: OnceLock<Table> = OnceLock::new();

/// A function that the compiler has instrumented, before it has a name.
pub struct Instrumented {
    /// From its first instruction to its end, or to the next function.
    pub code: Range<usize>,
    pub opcode: Opcode,
    pub frame: FrameKind,
}

/// What a function's prologue shows.
#[cfg_attr(ftrace_no_decoder, allow(dead_code))]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// The hook can find the return address.
    Ordinary,
    /// It has no frame pointer, so its return address cannot be found.
    Unlinked,
    /// It preserves registers that the trampoline does not, as `extern "win64"` does.
    Foreign,
}

/// An instrumented function.
pub struct Function {
    pub code: Range<usize>,
    pub opcode: Opcode,
    /// Its own site, unless it is never recorded through the hook.
    pub site: Option<&'static Site>,
    /// The site that names it as a parent: its own, or the one that `#[traced]` gave it.
    pub id: Option<SiteId>,
}

impl Function {
    pub fn is_on(&self) -> bool {
        self.site.is_some_and(Site::is_on)
    }
}

pub struct Table {
    functions: Vec<Function>,
    base: usize,
    /// For each stride from `base`, the first function that ends after the stride's start.
    index: Vec<u32>,
}

impl Table {
    /// `functions` come by address, and do not overlap.
    pub fn new(functions: Vec<Function>) -> Self {
        let base = functions.first().map_or(0, |function| function.code.start);
        let mut index = Vec::new();
        for (place, function) in (0..).zip(&functions) {
            index.resize((function.code.end - base).div_ceil(STRIDE), place);
        }
        Self { functions, base, index }
    }

    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The function in which a call returns to `address`.
    #[inline(always)]
    pub fn returned_to(&self, address: usize) -> Option<&Function> {
        // A call that never returns may be a function's last instruction.
        let inside = address.wrapping_sub(1);
        let mut place = *self.index.get(inside.wrapping_sub(self.base) / STRIDE)? as usize;
        loop {
            let function = self.functions.get(place)?;
            if inside < function.code.end {
                return (function.code.start <= inside).then_some(function);
            }
            place += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[allow(unsafe_code)]
    fn every_address_leads_to_the_function_that_holds_it() {
        let ranges = [1000..1016, 1016..1032, 1040..1064, 1064..1500, 2000..2011];
        // SAFETY: the opcode is never read or written.
        let opcode = unsafe { Opcode::of_call(0) };
        let function = |code| Function { code, opcode, site: None, id: None };
        let table = Table::new(ranges.clone().map(function).into());
        for address in 0..2200_usize {
            let expected = ranges.iter().find(|code| code.contains(&address.wrapping_sub(1)));
            assert_eq!(table.returned_to(address).map(|function| &function.code), expected);
        }
        assert!(Table::new(Vec::new()).returned_to(1).is_none());
    }
}
