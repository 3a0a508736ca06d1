//! Arguments and results in every register, and on the stack.

#![allow(improper_ctypes_definitions, clippy::too_many_arguments)]

use std::arch::x86_64::__m256d;
use std::hint::black_box;
use std::mem::transmute;

#[inline(never)]
fn floats(a: f64, b: f32, c: f64, d: f64, e: f64, f: f64, g: f64, h: f64, i: f64) -> (f64, f32) {
    (a / c + d * e - f / g + h * i, -b)
}

#[inline(never)]
fn integers(a: u128, b: u128, c: u128, d: u128) -> u128 {
    a.wrapping_mul(b) ^ c.rotate_left(37) ^ !d
}

type V = __m256d;

#[inline(never)]
#[target_feature(enable = "avx")]
extern "C" fn vectors(a: V, b: V, c: V, d: V, e: V, f: V, g: V, h: V) -> V {
    println!("{:?}", [a, b, c, d, e, f, g]);
    black_box(h)
}

#[target_feature(enable = "avx")]
fn call_vectors(x: f64) {
    let v = |n: f64| black_box(unsafe { transmute::<[f64; 4], V>([x, n, x * n, -n]) });
    println!("{:?}", vectors(v(1.), v(2.), v(3.), v(4.), v(5.), v(6.), v(7.), v(8.)));
}

pub fn run() {
    let (x, nan) = black_box((0.1_f64, f32::from_bits(0x7fa0_0001)));
    let (double, single) = floats(x, nan, x + 3., x * 7., -x, x + 1., x - 9., x * x, x / 3.);
    let n = black_box(0x0123_4567_89ab_cdef_fedc_ba98_7654_3211_u128);
    let wide = integers(n, !n, n >> 3, n << 5);
    println!("{:x} {:x} {wide:x}", double.to_bits(), single.to_bits());
    if is_x86_feature_detected!("avx") {
        unsafe { call_vectors(x) };
    }
}
