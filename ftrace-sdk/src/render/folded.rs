//! Folded stacks, for flame graphs: `outer;inner 1234`, with the nanoseconds spent in `inner` itself.

use std::collections::{BTreeMap, btree_map};

use super::line::{Bytes, Line};
use super::slices::{Pairing, Slice};
use super::{CHUNK, Document, Source};
use crate::error::{Errno, Error, Result};
use crate::record;
use crate::site::{self, SiteId};

pub fn open(Source { view, records, .. }: Source) -> Result<Box<dyn Document>> {
    let mut calls =
        Calls { list: Vec::new(), has_entries: false, knows_time: view.clock.is_time() };
    // A slice takes at least one record.
    calls.list.try_reserve(records.len()).map_err(|_| {
        Error::new(Errno::ENOMEM, "not enough memory to fold the trace; lower buffer_size_kb")
    })?;
    let mut pairing = Pairing::new(view.clock);
    for raw in records.iter() {
        if let Some(record) = record::decode(raw.words) {
            pairing.push(raw, record, &mut |slice| calls.add(&slice));
        }
    }
    while pairing.finish_thread(&mut |slice| calls.add(&slice)) {}
    Ok(Box::new(calls.fold()))
}

/// Every slice, by its number. A call's stack is known only once its outermost caller has ended.
struct Calls {
    list: Vec<Call>,
    has_entries: bool,
    knows_time: bool,
}

struct Call {
    function: SiteId,
    /// The number of its parent, and once that has been folded, of its own stack.
    link: Option<usize>,
    own: u64,
    /// The part of `own` from before the call's first record.
    unseen: u64,
}

impl Calls {
    fn add(&mut self, slice: &Slice<'_>) {
        let mut own = slice.span.nanos;
        for child in slice.children {
            self.list[child.number].link = Some(slice.span.number);
            own = own.saturating_sub(child.nanos);
        }
        let unseen = match (slice.entry, slice.children.first()) {
            (Some(_), _) => 0,
            (None, Some(first)) if self.knows_time => own.min(first.start - slice.span.start),
            (None, _) => own,
        };
        self.has_entries |= slice.entry.is_some();
        let function = site::get(slice.site).map_or(slice.site, |listed| listed.function);
        self.list.push(Call { function, link: None, own, unseen });
    }

    fn fold(mut self) -> Folded {
        let (mut stacks, mut numbers) = (Vec::new(), BTreeMap::new());
        for index in (0..self.list.len()).rev() {
            let Call { function, link, own, unseen } = self.list[index];
            let caller = link.and_then(|parent| self.list[parent].link);
            let number = *numbers.entry((caller, function)).or_insert_with(|| {
                stacks.push(Stack { caller, function, nanos: 0 });
                stacks.len() - 1
            });
            self.list[index].link = Some(number);
            // Where entries are recorded, unseen time went to callees that the buffer no longer
            // holds. Under `tracing_thresh` there are none, and short callees count as own time.
            let nanos = if self.has_entries { own - unseen } else { own };
            stacks[number].nanos = stacks[number].nanos.saturating_add(nanos);
        }
        Folded { stacks, order: numbers.into_values() }
    }
}

struct Stack {
    caller: Option<usize>,
    function: SiteId,
    nanos: u64,
}

struct Folded {
    stacks: Vec<Stack>,
    order: btree_map::IntoValues<(Option<usize>, SiteId), usize>,
}

impl Document for Folded {
    fn fill(&mut self, out: &mut Vec<u8>) -> bool {
        let (end, mut path) = (out.len() + CHUNK, Vec::new());
        while out.len() < end {
            let Some(stack) = self.order.next().map(|number| &self.stacks[number]) else {
                return false;
            };
            if stack.nanos == 0 {
                continue;
            }
            path.extend(std::iter::successors(Some(stack), |inner| self.stacks.get(inner.caller?)));
            let mut bytes = Bytes(out);
            let mut line = Line::new(&mut bytes);
            while let Some(frame) = path.pop() {
                name(frame.function, &mut line);
                line.put(if path.is_empty() { " " } else { ";" });
            }
            line.number(stack.nanos);
            line.put("\n");
        }
        true
    }
}

/// The format has no way to quote its separator.
fn name(function: SiteId, line: &mut Line<'_>) {
    let name = site::get(function).map_or("?", |listed| listed.name);
    for (index, part) in name.split(';').enumerate() {
        line.put(if index == 0 { "" } else { "," });
        line.escaped(part);
    }
}
