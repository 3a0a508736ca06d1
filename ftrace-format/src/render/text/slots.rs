//! A table of a fixed size, for state that a printer can do without.

/// Keys that are equal modulo the size share a slot. `N` slots need no allocation.
pub struct Slots<T, const N: usize> {
    few: [T; N],
    many: Vec<T>,
}

impl<T: Copy + Default, const N: usize> Slots<T, N> {
    /// At least `wanted` slots if the memory is to be had, and else `N`.
    pub fn new(wanted: usize) -> Self {
        let (mut many, len) = (Vec::new(), wanted.next_power_of_two());
        if wanted > N && many.try_reserve_exact(len).is_ok() {
            many.resize(len, T::default());
        }
        Self { few: [T::default(); N], many }
    }

    #[inline]
    pub fn at(&mut self, key: usize) -> &mut T {
        let mask = self.many.len().wrapping_sub(1);
        self.many.get_mut(key & mask).unwrap_or(&mut self.few[key % N])
    }
}
