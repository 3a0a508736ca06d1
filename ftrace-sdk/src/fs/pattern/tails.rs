//! The tails of functions' names: `a::b::c`, `b::c` and `c`.

use crate::control::functions::has_tail;
use crate::state::site::{self, Listed};

/// The last `count` segments of `name`, or all that it has.
pub fn last_segments(name: &str, count: usize) -> &str {
    let pairs = name.as_bytes().windows(2).enumerate().rev();
    let start = pairs.filter(|(_, pair)| pair == b"::").nth(count - 1);
    start.map_or(name, |(at, _)| &name[at + 2..])
}

/// Functions by the hashes of their tails. It is built for one write, so that has to be quick: the
/// hash runs from a name's end and gives all of its tails in one pass, and nothing is boxed.
pub struct Index {
    /// For each bucket, its last link.
    buckets: Vec<u32>,
    links: Vec<Link>,
}

struct Link {
    function: &'static Listed,
    hash: u32,
    previous: u32,
}

const NO_LINK: u32 = u32::MAX;

/// Calls `each` with the hash of every tail of `name` but the whole, and returns the whole's.
fn hash(name: &str, mut each: impl FnMut(u32)) -> u32 {
    let (mut head, mut hash) = (name.as_bytes(), 0_u64);
    while let [rest @ .., last] = head {
        if head.ends_with(b"::") {
            each((hash >> 32) as u32);
        }
        hash = (hash ^ u64::from(*last)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        head = rest;
    }
    (hash >> 32) as u32
}

impl Index {
    pub fn new() -> Self {
        let mut buckets = vec![NO_LINK; (2 * site::count()).next_power_of_two()];
        let (mut links, mask) = (Vec::new(), buckets.len() - 1);
        for function in site::functions() {
            let mut add = |hash: u32| {
                let bucket = &mut buckets[hash as usize & mask];
                let previous = std::mem::replace(bucket, links.len() as u32);
                links.push(Link { function, hash, previous });
            };
            let whole = hash(function.name, &mut add);
            add(whole);
        }
        Self { buckets, links }
    }

    /// The functions that have `tail`, and how many were looked at to find them.
    pub fn find(&self, tail: &str) -> (Vec<site::SiteId>, usize) {
        let hash = hash(tail, |_| {});
        let mut next = self.buckets[hash as usize & (self.buckets.len() - 1)];
        let (mut found, mut seen) = (Vec::new(), 0);
        while let Some(link) = self.links.get(next as usize) {
            if link.hash == hash && has_tail(link.function.name, tail) {
                found.push(link.function.id);
            }
            (next, seen) = (link.previous, seen + 1);
        }
        found.reverse();
        (found, seen)
    }
}
