//! What the targets in `fuzz/` reach private code through.

use crate::Records;
use crate::decode::Decoder;
use crate::page::{self, LONG, Mark};
use crate::records::Run;

/// The records in each CPU's pages, whatever those hold.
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

/// Adds a record to the pages of a ring that has dropped so many by now.
pub fn append(pages: &mut Vec<u32>, time: u64, dropped: u64, payload: &[u32]) {
    pages.extend(Mark::Dropped.encode(dropped));
    pages.extend(Mark::Time.encode(time));
    pages.extend([page::header(time, LONG), payload.len() as u32]);
    pages.extend(payload);
}
