//! Compiles only while a `u16` can be compared with no other type.

fn main() {
    assert_eq!(helper::leaf(73) as u16, "80".parse().unwrap());
}
