//! A stub for each patchable function, which tells the trampoline which function was entered.
//!
//! A call from the entry would tell it too. But that call would never return, and the processor,
//! which predicts returns from calls, would then mispredict every return above it.

#![allow(unsafe_code)]

use std::{io, ptr};

use super::super::patch::{self, JUMP, LEN};
use super::super::table::Function;
use super::trampoline;
use crate::sys::code;

const STUB_LEN: usize = 16;

/// The stubs of the table's functions.
pub struct Stubs {
    /// They are mapped when the first function is switched on.
    address: Option<usize>,
    /// For each function, whether its stub is written and its entry is aimed at that.
    are_ready: Vec<bool>,
}

impl Stubs {
    pub const NONE: Self = Self { address: None, are_ready: Vec::new() };

    /// Patches each function on or off, as its site is. `functions` is the same in every call.
    pub fn switch(&mut self, functions: &'static [Function]) -> io::Result<()> {
        let prepared = self.prepare(functions);
        let wanted = functions.iter().enumerate().map(|(place, function)| {
            let is_ready = !function.opcode.is_entry() || self.is_ready(place);
            (function.opcode, function.is_on() && is_ready)
        });
        // SAFETY: an entry that is ready has been aimed.
        prepared.and(unsafe { patch::switch(wanted) })
    }

    fn is_ready(&self, place: usize) -> bool {
        self.are_ready.get(place).is_some_and(|&is_ready| is_ready)
    }

    /// Readies the entries whose sites are on.
    fn prepare(&mut self, functions: &'static [Function]) -> io::Result<()> {
        let is_due = |&place: &usize| {
            let function = &functions[place];
            function.opcode.is_entry() && function.is_on() && !self.is_ready(place)
        };
        let due: Vec<_> = (0..functions.len()).filter(is_due).collect();
        if due.is_empty() {
            return Ok(());
        }
        let base = match self.address {
            Some(base) => base,
            None => *self.address.insert(map(functions)?),
        };
        let address = |place: usize| base + place * STUB_LEN;
        let stubs = due.iter().map(|&at| (address(at), stub(address(at), &functions[at])));
        // SAFETY: the stubs are mapped, and nothing jumps to these yet.
        unsafe { code::write(&stubs.collect::<Vec<_>>()) }?;
        let entries: Vec<_> = due.iter().map(|&at| (functions[at].opcode, address(at))).collect();
        self.are_ready.resize(functions.len(), false);
        for (place, is_aimed) in due.into_iter().zip(patch::aim(&entries)?) {
            self.are_ready[place] = is_aimed;
        }
        Ok(())
    }
}

/// Maps room for the stubs, within a jump of both the functions and the trampoline.
fn map(functions: &[Function]) -> io::Result<usize> {
    let hook = trampoline::entry();
    let start = functions.first().map_or(hook, |first| first.code.start.min(hook));
    let end = functions.last().map_or(hook, |last| last.code.end.max(hook));
    code::map_near(start..end, functions.len() * STUB_LEN)
}

/// `mov r11, function; jmp trampoline`, to be placed at `address`. No calling convention uses `r11`.
fn stub(address: usize, function: &'static Function) -> [u8; 10 + LEN] {
    let mut stub = [0; 10 + LEN];
    let distance = trampoline::entry().wrapping_sub(address + stub.len()) as u32;
    stub[..2].copy_from_slice(&[0x49, 0xbb]);
    stub[2..10].copy_from_slice(&ptr::from_ref(function).expose_provenance().to_le_bytes());
    stub[10] = JUMP;
    stub[11..].copy_from_slice(&distance.to_le_bytes());
    stub
}
