//! A service to trace.

fn main() {}
