//! Gives the fuzz targets in `fuzz/` access to the private decoder and encoder.

use crate::Records;
use crate::decode::Decoder;
use crate::page::{self, LONG, Mark};
use crate::records::Run;

/// Decodes arbitrary words as the pages of one ring for each CPU.
pub fn decode(rings: Vec<Vec<u32>>) -> Records {
    let mut records = Records::default();
    for (cpu, words) in rings.into_iter().enumerate() {
        let (start, mut decoder) = (Decoder::default(), Decoder::default());
        while let Some(entry) = decoder.next(&words) {
            records.count(entry);
        }
        records.add(Run { cpu, words, start }, 0);
    }
    records
}

/// Appends a record to `pages`. `dropped` is the ring's count of drops before it.
pub fn append(pages: &mut Vec<u32>, time: u64, dropped: u64, payload: &[u32]) {
    pages.extend(Mark::Dropped.encode(dropped));
    pages.extend(Mark::Time.encode(time));
    pages.extend([page::header(time, LONG), payload.len() as u32]);
    pages.extend(payload);
}
