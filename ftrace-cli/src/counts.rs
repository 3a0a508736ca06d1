//! The sum of every CPU's `stats`.

use crate::endpoint::{Endpoint, Result};

#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Records in the buffer.
    pub entries: u64,
    /// Records that a pipe has consumed.
    pub read: u64,
    /// Records that were overwritten or dropped.
    pub lost: u64,
}

impl Counts {
    pub fn fetch(endpoint: &Endpoint) -> Result<Self> {
        let mut counts = Self::default();
        for cpu in endpoint.cpus()? {
            counts.add(&endpoint.read(&format!("per_cpu/cpu{cpu}/stats"))?);
        }
        Ok(counts)
    }

    fn add(&mut self, stats: &str) {
        for (name, value) in stats.lines().filter_map(|line| line.split_once(':')) {
            let sum = match name {
                "entries" => &mut self.entries,
                "read events" => &mut self.read,
                "overrun" | "commit overrun" | "dropped events" => &mut self.lost,
                _ => continue,
            };
            *sum = sum.saturating_add(value.trim().parse().unwrap_or(0));
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            entries: self.entries,
            read: self.read.saturating_sub(earlier.read),
            lost: self.lost.saturating_sub(earlier.lost),
        }
    }
}
