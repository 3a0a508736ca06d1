//! The kernel's ring-buffer page, as its readers expect it.

pub const PAGE_SIZE: usize = 4096;
/// The time, and the commit word: the length of the records, under two flags.
const HEADER: usize = 16;
/// In the commit word: records were lost before this page, and their count follows its own.
const LOST: u64 = 1 << 31 | 1 << 30;
const COUNT: usize = 8;

const TYPE_BITS: u32 = 5;
const DELTA_BITS: u32 = 27;
/// A record of up to this many words has its length for its type. A longer one has type 0.
const LONGEST_SHORT: usize = 28;
const TIME_EXTEND: u32 = 30;

/// The most that fits in a page after a loss.
pub const MAX_PAYLOAD: usize = PAGE_SIZE - HEADER - COUNT - 8;

/// The contents of `events/header_page`.
pub const HEADER_PAGE: &str = "\
\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;
\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;
\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;
\tfield: char data;\toffset:16;\tsize:4080;\tsigned:0;
";

/// The contents of `events/header_event`.
pub const HEADER_EVENT: &str = "\
# compressed entry header
\ttype_len    :    5 bits
\ttime_delta  :   27 bits
\tarray       :   32 bits

\tpadding     : type == 29
\ttime_extend : type == 30
\ttime_stamp : type == 31
\tdata max type_len  == 28
";

/// The page that one CPU's records are going into.
#[derive(Default)]
pub struct Page {
    records: Vec<u8>,
    first_time: u64,
    last_time: u64,
    lost: u64,
}

impl Page {
    /// Adds a record that `lost` others are missing before. A page that is full goes to `out`.
    pub fn push(&mut self, time: u64, lost: u64, payload: &[u8], out: &mut Vec<u8>) {
        let payload = &payload[..payload.len().min(MAX_PAYLOAD)];
        let words = payload.len().div_ceil(4);
        let is_long = words > LONGEST_SHORT;
        let gap = time.wrapping_sub(self.last_time);
        let size = 8 * usize::from(gap >> DELTA_BITS != 0) + 4 * (1 + usize::from(is_long) + words);
        // Only a page's header can tell of a loss, or of a time that no extension reaches.
        let is_near = gap >> (DELTA_BITS + 32) == 0;
        if lost > 0 || !is_near || HEADER + self.records.len() + size + COUNT > PAGE_SIZE {
            self.flush(out);
        }
        if self.records.is_empty() {
            (self.first_time, self.last_time, self.lost) = (time, time, lost);
        }

        let mut delta = time.wrapping_sub(std::mem::replace(&mut self.last_time, time));
        if delta >> DELTA_BITS != 0 {
            self.word((delta as u32) << TYPE_BITS | TIME_EXTEND);
            self.word((delta >> DELTA_BITS) as u32);
            delta = 0;
        }
        self.word((delta as u32) << TYPE_BITS | if is_long { 0 } else { words as u32 });
        if is_long {
            // The length counts its own word.
            self.word((words as u32 + 1) * 4);
        }
        self.records.extend_from_slice(payload);
        self.records.resize(self.records.len().next_multiple_of(4), 0);
    }

    /// Writes out the page, if it has any record.
    pub fn flush(&mut self, out: &mut Vec<u8>) {
        if self.records.is_empty() {
            return;
        }
        let end = out.len() + PAGE_SIZE;
        let commit = self.records.len() as u64 | if self.lost > 0 { LOST } else { 0 };
        out.extend_from_slice(&self.first_time.to_le_bytes());
        out.extend_from_slice(&commit.to_le_bytes());
        out.append(&mut self.records);
        out.extend_from_slice(&self.lost.to_le_bytes());
        out.resize(end, 0);
    }

    fn word(&mut self, word: u32) {
        self.records.extend_from_slice(&word.to_le_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(page: &[u8], count: usize) -> Vec<u32> {
        page.as_chunks().0.iter().take(count).map(|word| u32::from_le_bytes(*word)).collect()
    }

    #[test]
    fn a_long_silence_extends_the_time_and_a_longer_one_turns_the_page() {
        let (mut page, mut out) = (Page::default(), Vec::new());
        for time in [9, 9 + (5 << 27) + 3, 1 << 60] {
            page.push(time, 0, &[7, 0, 0, 0], &mut out);
        }
        page.flush(&mut out);
        assert_eq!(words(&out, 10), [9, 0, 24, 0, 1, 7, 3 << 5 | 30, 5, 1, 7]);
        assert_eq!(words(&out[PAGE_SIZE..], 6), [0, 1 << 28, 8, 0, 1, 7]);
    }

    #[test]
    fn the_longest_record_leaves_room_for_a_count_of_losses() {
        let (mut page, mut out) = (Page::default(), Vec::new());
        page.push(1, 12, &[1; 2 * PAGE_SIZE], &mut out);
        page.flush(&mut out);
        assert_eq!(words(&out, 6), [1, 0, 3 << 30 | 4072, 0, 0, 4068]);
        assert_eq!(out[PAGE_SIZE - COUNT..], 12_u64.to_le_bytes());
    }
}
