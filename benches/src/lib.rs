//! What the benchmarks share: the floor, the traced subjects, and a way to compare them.

pub mod cases;
pub mod misses;
pub mod ratios;
pub mod subjects;
