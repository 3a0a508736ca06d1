//! What a `trace.dat` says before its pages.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::layout::{Layout, identifier};
use super::page::{HEADER_EVENT, HEADER_PAGE, PAGE_SIZE};
use super::{PageWriter, symbols};
use crate::catalog::Catalog;
use crate::render::escape;

/// The magic number, the version, little-endian, and the size of a `long`.
const OPENING: &[u8] = b"\x17\x08\x44tracing6\0\0\x08";

/// Everything up to the count of CPUs. It describes all pages that `writer` has made.
pub fn describe(catalog: &dyn Catalog, writer: &PageWriter, out: &mut Vec<u8>) {
    out.extend_from_slice(OPENING);
    count(PAGE_SIZE, out);
    for (name, text) in [("header_page\0", HEADER_PAGE), ("header_event\0", HEADER_EVENT)] {
        out.extend_from_slice(name.as_bytes());
        sized(text, out);
    }
    formats(writer.builtin.all().into_iter(), out);

    let mut systems = BTreeMap::<_, Vec<_>>::new();
    for (event, layout) in
        (0..).map_while(|id| catalog.event(id).zip(Layout::if_storable(catalog, id)))
    {
        systems.entry(identifier(event.system)).or_default().push(layout);
    }
    count(systems.len(), out);
    for (system, layouts) in systems {
        out.extend(system.bytes().chain([0]));
        formats(layouts.iter(), out);
    }

    let symbols = symbols::table(catalog, &writer.callers);
    count(symbols.len(), out);
    out.extend_from_slice(symbols.as_bytes());
    // Messages are text by now, so there are no printk formats.
    count(0, out);
    sized(&thread_names(catalog), out);
}

/// Where each CPU's pages lie, given their sizes. `out` holds the file so far.
pub fn locate(sizes: &[u64], out: &mut Vec<u8>) {
    count(sizes.len(), out);
    out.extend_from_slice(b"flyrecord\0");
    let end = (out.len() + 16 * sizes.len()).next_multiple_of(PAGE_SIZE);
    let mut offset = end as u64;
    for size in sizes {
        out.extend([offset, *size].into_iter().flat_map(u64::to_le_bytes));
        offset += size;
    }
    out.resize(end, 0);
}

fn formats<'a>(layouts: impl ExactSizeIterator<Item = &'a Layout>, out: &mut Vec<u8>) {
    count(layouts.len(), out);
    layouts.for_each(|layout| sized(&layout.to_string(), out));
}

fn thread_names(catalog: &dyn Catalog) -> String {
    let mut lines = String::new();
    // Readers give up at a line that has no name.
    let names =
        catalog.threads().into_iter().filter_map(|tid| Some((tid, catalog.thread_name(tid)?)));
    for (tid, name) in names.filter(|(_, name)| !name.as_bytes().trim_ascii().is_empty()) {
        let _ = write!(lines, "{tid} ");
        let _ = escape::bytes(name.as_bytes(), &mut lines);
        lines.push('\n');
    }
    lines
}

fn count(count: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(count as u32).to_le_bytes());
}

fn sized(text: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(&(text.len() as u64).to_le_bytes());
    out.extend_from_slice(text.as_bytes());
}
