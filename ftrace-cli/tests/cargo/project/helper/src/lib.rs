#[inline(never)]
pub fn leaf(n: u64) -> u64 {
    std::hint::black_box(n + 7)
}
