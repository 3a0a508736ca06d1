//! A record under construction on the stack, and its words seen as bytes.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::slice;

/// Up to `N` words. Zeroing them first would cost as much as the rest of a record.
pub struct Words<const N: usize> {
    /// The first `len` are initialised.
    words: [MaybeUninit<u32>; N],
    len: usize,
}

impl<const N: usize> Default for Words<N> {
    #[inline(always)]
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Words<N> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { words: [const { MaybeUninit::uninit() }; N], len: 0 }
    }

    /// Words that can still be pushed. Any more are ignored.
    #[inline]
    pub fn room(&self) -> usize {
        N - self.len
    }

    #[inline]
    pub fn push(&mut self, word: u32) {
        if let Some(slot) = self.words.get_mut(self.len) {
            slot.write(word);
            self.len += 1;
        }
    }

    #[inline]
    pub fn extend(&mut self, words: &[u32]) {
        let free = self.words.get_mut(self.len..).unwrap_or_default();
        let count = words.len().min(free.len());
        free.iter_mut().zip(words).for_each(|(slot, &word)| _ = slot.write(word));
        self.len += count;
    }

    /// Pushes `bytes`, padded with zeros to whole words.
    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        let (whole, rest) = bytes.as_chunks::<4>();
        whole.iter().for_each(|&chunk| self.push(u32::from_ne_bytes(chunk)));
        if !rest.is_empty() {
            self.push(u32::from_ne_bytes(std::array::from_fn(|i| {
                rest.get(i).copied().unwrap_or(0)
            })));
        }
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    #[inline]
    pub fn as_slice(&self) -> &[u32] {
        // SAFETY: the first `len` words are initialised.
        unsafe { slice::from_raw_parts(self.words.as_ptr().cast(), self.len) }
    }

    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [u32] {
        // SAFETY: the first `len` words are initialised.
        unsafe { slice::from_raw_parts_mut(self.words.as_mut_ptr().cast(), self.len) }
    }
}

#[inline]
pub fn bytes_of(words: &[u32]) -> &[u8] {
    // SAFETY: the same memory, and bytes need no alignment.
    unsafe { slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}

#[inline]
pub fn bytes_of_mut(words: &mut [u32]) -> &mut [u8] {
    // SAFETY: the same memory, and any four bytes are a word.
    unsafe { slice::from_raw_parts_mut(words.as_mut_ptr().cast(), size_of_val(words)) }
}

/// The low and the high word of `number`.
#[inline(always)]
pub fn split(number: u64) -> [u32; 2] {
    [number as u32, (number >> 32) as u32]
}

#[inline(always)]
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}
