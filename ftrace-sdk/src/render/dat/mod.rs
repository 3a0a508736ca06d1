//! trace-cmd's file format, version 6, and the raw pages that it is made of.

mod builtin;
mod fields;
mod header;
pub mod layout;
mod page;
mod pages;
pub mod symbols;

use ftrace_ring::{Merge, Records};

pub use page::{HEADER_EVENT, HEADER_PAGE, PAGE_SIZE};
pub use pages::Pages;

use super::{CHUNK, Document, Source};
use crate::clock::Clock;
use crate::error::Result;
use crate::event::Listed;

pub const CONTENT_TYPE: &str = "application/octet-stream";

/// The header says how long each CPU's pages are. So they are made twice, and never all kept.
pub fn open(Source { view, records, .. }: Source) -> Result<Box<dyn Document>> {
    let mut cpus = Cpus {
        clock: view.clock,
        merge: Merge::of_cpu(&records, 0),
        records,
        cpu: 0,
        pages: Pages::default(),
    };
    let (mut sizes, mut chunk) = (vec![0; ftrace_ring::cpus()], Vec::new());
    while let Some(size) = sizes.get_mut(cpus.cpu) {
        cpus.fill_from_one(&mut chunk);
        *size += chunk.len() as u64;
        chunk.clear();
    }
    cpus.turn_to(0);
    // Only now does the table of symbols have the callers in these records' stacks.
    header::describe(&mut chunk);
    header::locate(&sizes, &mut chunk);
    Ok(Box::new(Dat { header: chunk, cpus, count: sizes.len() }))
}

/// Whether the event's id fits in the 16 bits that a record has for it.
fn has_type(event: &Listed) -> bool {
    u16::try_from(layout::id(event)).is_ok()
}

struct Dat {
    /// Empty once it is out.
    header: Vec<u8>,
    cpus: Cpus,
    count: usize,
}

impl Document for Dat {
    fn fill(&mut self, out: &mut Vec<u8>) -> bool {
        let start = out.len();
        out.extend(std::mem::take(&mut self.header));
        while out.len() - start < CHUNK && self.cpus.cpu < self.count {
            self.cpus.fill_from_one(out);
        }
        self.cpus.cpu < self.count
    }
}

/// The pages of one CPU after another.
struct Cpus {
    clock: Clock,
    records: Records,
    cpu: usize,
    merge: Merge,
    pages: Pages,
}

impl Cpus {
    /// Appends a chunk of the current CPU's pages. After its last, the next CPU is current.
    fn fill_from_one(&mut self, out: &mut Vec<u8>) {
        let end = out.len() + CHUNK;
        while out.len() < end {
            let Some(record) = self.merge.next(&self.records) else {
                self.pages.flush(out);
                return self.turn_to(self.cpu + 1);
            };
            self.pages.push(self.clock, record, out);
        }
    }

    fn turn_to(&mut self, cpu: usize) {
        (self.cpu, self.merge) = (cpu, Merge::of_cpu(&self.records, cpu));
    }
}
