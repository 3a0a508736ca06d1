//! The part of a version 6 trace.dat that comes before the pages.

use std::io::{BufReader, Read};

use anyhow::{Result, ensure};

pub struct Header {
    /// All that precedes the table of each CPU's offset and size.
    before: Vec<u8>,
    pub page_size: u64,
    pub cpus: usize,
}

impl Header {
    pub fn read(input: impl Read) -> Result<Self> {
        let mut file = Sections { input: BufReader::new(input), seen: Vec::new() };
        file.expect(b"\x17\x08\x44tracing6\0\0")?;
        let _size_of_long = file.number(1)?;
        let page_size = file.number(4)?;
        ensure!(page_size.is_power_of_two() && page_size <= 1 << 20, "its page size is odd");
        for name in ["header_page\0", "header_event\0"] {
            file.expect(name.as_bytes())?;
            file.sized(8)?;
        }
        file.formats()?;
        for _system in 0..file.number(4)? {
            while file.number(1)? != 0 {}
            file.formats()?;
        }
        // Symbols, printk formats and thread names.
        for width in [4, 4, 8] {
            file.sized(width)?;
        }
        let cpus = file.number(4)?;
        ensure!(cpus <= 1 << 16, "its count of CPUs is odd");

        let mut label = file.bytes(10)?;
        if label == b"options  \0" {
            while file.number(2)? != 0 {
                file.sized(4)?;
            }
            label = file.bytes(10)?;
        }
        ensure!(label == b"flyrecord\0", "it holds no pages");
        Ok(Self { before: file.seen, page_size, cpus: cpus as usize })
    }

    /// The header for pages that follow it at once, CPU by CPU.
    pub fn with_sizes(&self, sizes: &[u64]) -> Vec<u8> {
        let len = self.before.len() + sizes.len() * 16;
        let start = len.next_multiple_of(self.page_size as usize);
        let mut header = self.before.clone();
        let mut offset = start as u64;
        for &size in sizes {
            header.extend(offset.to_le_bytes());
            header.extend(size.to_le_bytes());
            offset += size;
        }
        header.resize(start, 0);
        header
    }
}

/// A reader that keeps what it has read.
struct Sections<R> {
    input: R,
    seen: Vec<u8>,
}

impl<R: Read> Sections<R> {
    fn bytes(&mut self, len: u64) -> Result<&[u8]> {
        let start = self.seen.len();
        let read = self.input.by_ref().take(len).read_to_end(&mut self.seen)?;
        ensure!(read as u64 == len, "it ends too soon");
        Ok(&self.seen[start..])
    }

    fn expect(&mut self, text: &[u8]) -> Result<()> {
        ensure!(self.bytes(text.len() as u64)? == text, "it is not little-endian version 6");
        Ok(())
    }

    fn number(&mut self, width: u64) -> Result<u64> {
        Ok(self.bytes(width)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Passes a length of `width` bytes, and that many bytes.
    fn sized(&mut self, width: u64) -> Result<()> {
        let len = self.number(width)?;
        self.bytes(len).map(drop)
    }

    fn formats(&mut self) -> Result<()> {
        (0..self.number(4)?).try_for_each(|_| self.sized(8))
    }
}
