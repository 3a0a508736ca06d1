//! The chunks that hold kept requests.

use std::sync::Arc;

use ftrace_ring::pages::{Bookmark, Pages};

use super::fields::{FieldWriter, Fields};
use super::items::{Item, index_in};
use crate::calls::Outcome;
use crate::catalog::ThreadName;
use crate::kept::{Histogram, Kept, KeptTree, Losses, Reason, Root, RootStats, TimeSlice};
use crate::record::SiteId;

/// Each is stored as its index here.
const REASONS: [Reason; 4] = [Reason::Slow, Reason::Failed, Reason::Typical, Reason::Action];
const OUTCOMES: [Outcome; 6] = {
    use Outcome::*;
    [Returned, Failed, Panicked, Cancelled, Open, Unknown]
};

/// As many of a tree's threads as surely fit in a chunk.
const MAX_THREADS: usize = 100_000;

impl Item for Root {
    fn write(&self, out: &mut FieldWriter<'_>) {
        out.number(self.site.0).optional(self.by, FieldWriter::index);
    }

    fn read(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self { site: SiteId(fields.number()?), by: fields.optional(Fields::number)? })
    }
}

/// Only its time, its losses and its switch. The rest has chunks of its own.
impl Item for Kept {
    fn write(&self, out: &mut FieldWriter<'_>) {
        let Losses { not_rescued, overwritten, evicted, uncounted, past_limit } = self.losses;
        out.number(self.taken).number(not_rescued).number(overwritten).number(evicted);
        out.number(uncounted).number(past_limit).number(self.is_stopped);
    }

    fn read(fields: &mut Fields<'_>) -> Option<Self> {
        let taken = fields.number()?;
        let losses = Losses {
            not_rescued: fields.number()?,
            overwritten: fields.number()?,
            evicted: fields.number()?,
            uncounted: fields.number()?,
            past_limit: fields.number()?,
        };
        Some(Self { taken, losses, is_stopped: fields.flag()?, ..Self::default() })
    }
}

impl Item for TimeSlice {
    fn write(&self, out: &mut FieldWriter<'_>) {
        out.number(self.start).number(self.end).number(self.count).number(self.failures);
        out.number(self.min).number(self.max).number(self.sum);
        out.list(self.histogram.buckets(), |out, (bucket, count)| {
            out.index(bucket).number(count);
        });
    }

    fn read(fields: &mut Fields<'_>) -> Option<Self> {
        let mut slice = Self {
            start: fields.number()?,
            end: fields.number()?,
            count: fields.number()?,
            failures: fields.number()?,
            min: fields.number()?,
            max: fields.number()?,
            sum: fields.number()?,
            histogram: Histogram::default(),
        };
        fields.group()?.groups(|it| slice.histogram.add(it.number()?, it.number()?).ok())?;
        Some(slice)
    }
}

pub fn write_tree(tree: &KeptTree, is_listed: bool, out: &mut FieldWriter<'_>) {
    out.number(tree.id).text(&tree.label).number(tree.site.0).number(tree.utc).number(tree.wall);
    out.index(index_in(&OUTCOMES, &tree.outcome)).index(index_in(&REASONS, &tree.reason));
    out.optional(tree.trace_id, |out, id| out.bytes(&id));
    out.number(tree.copied).number(tree.cut_records).number(tree.lost_polls).number(is_listed);
    out.list(tree.threads.iter().take(MAX_THREADS), |out, (tid, name)| {
        out.number(*tid).bytes(name.as_bytes());
    });
}

/// Reads the chunks that follow the first of the kept requests.
#[derive(Default)]
pub struct KeptReader {
    pub kept: Kept,
    /// The records of the tree that comes next.
    pages: Vec<Arc<Pages>>,
}

impl KeptReader {
    pub fn new(kept: Kept) -> Self {
        Self { kept, pages: Vec::new() }
    }

    /// A label with many slices has several chunks in a row.
    pub fn add_slices(&mut self, fields: &mut Fields<'_>) -> Option<()> {
        let (label, slices) = (fields.text()?, fields.list(TimeSlice::read)?);
        let open = fields.number()?;
        match self.kept.roots.last_mut().filter(|root| *root.label == label) {
            Some(root) => root.slices.extend(slices),
            None => self.kept.roots.push(RootStats { label: label.into(), slices, open }),
        }
        Some(())
    }

    pub fn add_pages(&mut self, fields: &mut Fields<'_>) -> Option<()> {
        let bookmark = Bookmark::read(&mut fields.group()?)?;
        self.pages.push(Arc::new(Pages::new(0, bookmark, fields.words()?)));
        Some(())
    }

    pub fn add_tree(&mut self, fields: &mut Fields<'_>) -> Option<()> {
        let mut tree = KeptTree {
            id: fields.number()?,
            label: fields.text()?.into(),
            site: SiteId(fields.number()?),
            utc: fields.number()?,
            wall: fields.number()?,
            outcome: OUTCOMES.get(fields.number::<usize>()?).copied().unwrap_or(Outcome::Unknown),
            reason: REASONS.get(fields.number::<usize>()?).copied().unwrap_or(Reason::Action),
            trace_id: fields.optional(|id| id.bytes()?.try_into().ok())?,
            copied: fields.number()?,
            cut_records: fields.number()?,
            lost_polls: fields.number()?,
            threads: Vec::new(),
            pages: std::mem::take(&mut self.pages),
        };
        let list = if fields.flag()? { &mut self.kept.trees } else { &mut self.kept.unlisted };
        tree.threads = fields.list(|it| Some((it.number()?, ThreadName::new(it.bytes()?))))?;
        list.push(Arc::new(tree));
        Some(())
    }
}
