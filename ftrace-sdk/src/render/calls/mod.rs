//! `trace_calls` and `snapshot_calls`: a tree for each outermost call, slowest first.
//!
//! A blank line comes before each tree, and a line that begins with `#` is a note.

mod notes;
mod outline;
mod present;
mod stitch;
#[cfg(test)]
mod tests;
mod tree;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;

use ftrace_ring::Record;

use super::line::Line;
use super::{Document, Source, View};
use crate::error::{Errno, Error, Result};
use stitch::{Allocated, Fate, Forest, Id, Present, What, push};
use tree::Tree;

/// The most trees of each [`Class`], so that a crowd of one kind does not hide the others.
const MAX_TREES: usize = 500;
/// No tree is begun after this much text.
const MAX_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Returned,
    /// Its outermost call was cancelled, or something in it panicked.
    Failed,
    /// Something in it is open.
    Open,
}

#[derive(Clone, Copy)]
struct Ranked {
    root: Id,
    /// The longest call in it, which is the outermost unless spawned work outlasts that.
    wall: u64,
    class: Class,
}

pub fn open(source: Source) -> Result<Box<dyn Document>> {
    let present = present::of(&source);
    let text = report(&source.view, source.records.iter(), present.as_ref()).map_err(|_| {
        Error::new(Errno::ENOMEM, "there is not enough memory to build the call trees")
            .hint("read `trace` instead, or lower buffer_size_kb")
    })?;
    // The text is bounded and the trees are not, so they are let go before a slow reader begins.
    Ok(super::finished(text))
}

/// A snapshot has no `present`.
fn report<'a>(
    view: &View,
    records: impl Iterator<Item = Record<'a>>,
    present: Option<&Present>,
) -> Allocated<String> {
    let mut text = Text::default();
    Line::new(&mut text).format(format_args!("# tracer: {}\n#\n", view.tracer.name));
    if !view.clock.is_time() {
        Line::new(&mut text)
            .put("# no calls: this trace_clock does not tell time; write local to it\n");
        return text.finish();
    }
    let (forest, coverage) = stitch::stitch(records, view.clock, present)?;
    let ranked = rank(&forest)?;
    if ranked.is_empty() {
        Line::new(&mut text)
            .format(format_args!("# no calls: {}\n", notes::why_empty(view, &coverage, present)));
        return text.finish();
    }
    notes::summary(&forest, &coverage, &ranked, present, &mut Line::new(&mut text));

    let mut shown = [0; 3];
    let mut left_out = HashMap::new();
    for &Ranked { root, wall, class } in &ranked {
        if shown[class as usize] < MAX_TREES && text.text.len() < MAX_BYTES {
            shown[class as usize] += 1;
            let mut line = Line::new(&mut text);
            line.put("\n");
            Tree { view, forest: &forest, coverage: &coverage, root }.write(&mut line)?;
        } else {
            let site = if let What::Call(site) = forest[root].what { Some(site) } else { None };
            left_out.try_reserve(1)?;
            left_out.entry(site).or_insert((wall, 0)).1 += 1;
        }
    }
    notes::left_out(left_out, &mut Line::new(&mut text));
    text.finish()
}

fn rank(forest: &Forest<'_>) -> Allocated<Vec<Ranked>> {
    let mut ranked = Vec::new();
    for root in forest.roots().filter(|&root| forest[root].what != What::Remark) {
        let was_cancelled = forest[root].fate == Fate::Cancelled;
        let class = if was_cancelled { Class::Failed } else { Class::Returned };
        let mut tree = Ranked { root, wall: 0, class };
        for node in forest.tree(root) {
            tree.wall = tree.wall.max(node.wall);
            tree.class = tree.class.max(match node.fate {
                Fate::Open => Class::Open,
                Fate::Panicked => Class::Failed,
                _ => Class::Returned,
            });
        }
        push(&mut ranked, tree)?;
    }
    ranked.sort_unstable_by_key(|tree| Reverse(tree.wall));
    Ok(ranked)
}

/// Text that remembers if it could not grow.
#[derive(Default)]
struct Text {
    text: String,
    failure: Option<std::collections::TryReserveError>,
}

impl Text {
    fn finish(self) -> Allocated<String> {
        self.failure.map_or(Ok(self.text), Err)
    }
}

impl fmt::Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        match self.text.try_reserve(text.len()) {
            Ok(()) => self.text.push_str(text),
            Err(failure) => self.failure = Some(failure),
        }
        Ok(())
    }
}
