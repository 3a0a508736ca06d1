//! One tree as text.

use super::outline::{self, MAX_ROWS, Row};
use super::stitch::{Allocated, Coverage, Fate, Forest, Id, Node, Start, What};
use crate::record::Body;
use crate::render::line::{Line, Span};
use crate::render::{View, payload};

pub const CAPTIONS: &str = "#     AT      WALL      BUSY  POLLS  |  CALL\n";
/// The widths of the columns.
const AT: usize = 8;
const TIME: usize = 10;
const POLLS: usize = 7;

pub struct Tree<'a> {
    pub view: &'a View,
    pub forest: &'a Forest<'a>,
    pub coverage: &'a Coverage,
    pub root: Id,
}

impl Tree<'_> {
    pub fn write(&self, line: &mut Line<'_>) -> Allocated<()> {
        let rows = outline::outline(self.forest, self.root)?;
        self.title(line);
        self.gaps(line);
        if rows.len() > MAX_ROWS {
            let all = rows.len();
            line.format(format_args!(
                "# of its {all} lines, the {MAX_ROWS} that took longest are shown\n"
            ));
        }
        for stretch in rows.chunk_by(|a, b| !a.is_shown && !b.is_shown) {
            match stretch {
                [row] if row.is_shown => self.row(row, line),
                hidden => {
                    indent(
                        AT + 2 * TIME + POLLS,
                        hidden.iter().map(|row| row.depth).min().unwrap_or(0),
                        line,
                    );
                    line.format(format_args!("... {} more\n", hidden.len()));
                }
            }
        }
        Ok(())
    }

    /// When and where it began, as `trace` would say, so that it can be looked up there.
    fn title(&self, line: &mut Line<'_>) {
        let Node { start, tid, began, .. } = self.forest[self.root];
        let micros = start.saturating_add(500) / 1000;
        let when = if is_exact(began) { "at" } else { "before" };
        line.format(format_args!("# {when} {}.{:06} on ", micros / 1_000_000, micros % 1_000_000));
        payload::thread_name(tid, line);
        line.format(format_args!("-{tid}\n"));
    }

    /// Says what the tree lacks, and why.
    fn gaps(&self, line: &mut Line<'_>) {
        let (root, coverage) = (&self.forest[self.root], self.coverage);
        let lacks = |node: &Node| node.has_gaps || node.fate == Fate::Unknown;
        let lacks_records = self.forest.tree(self.root).any(lacks);
        let is_overwritten = root.start < coverage.whole_from;
        let size = || coverage.size_to_reach(root.start);
        let held = |what| format!("{what}; a buffer_size_kb of {} would have held it", size());
        let note = match root.began {
            Start::Untraced => "it began before it was traced".into(),
            Start::Stray => "one poll, whose missing entry would have told of which call".into(),
            Start::Inferred if is_overwritten => held("its start was overwritten"),
            Start::Unknown if coverage.lost() > 0 => format!(
                "its start was overwritten, and its time with it; try a buffer_size_kb of {}",
                size().saturating_mul(4)
            ),
            Start::Recorded if is_overwritten && lacks_records => held("parts were overwritten"),
            Start::Recorded if is_overwritten && root.fate == Fate::Open => {
                held("later polls on a busier CPU may have been overwritten")
            }
            Start::Recorded if lacks_records => "parts of it were not recorded".into(),
            Start::Recorded => return,
            // The header says that only exits were recorded.
            _ if !coverage.has_entries && root.fate != Fate::Open => return,
            _ => {
                "its start is not in the buffer: it was not recorded, or was read or cleared".into()
            }
        };
        line.format(format_args!("# {note}\n"));
    }

    fn row(&self, row: &Row, line: &mut Line<'_>) {
        let first = &self.forest[row.node];
        let run =
            self.forest.onwards(Some(row.node)).take(row.count as usize).map(|id| &self.forest[id]);
        let sum = |of: fn(&Node) -> u64| run.clone().map(of).fold(0, u64::saturating_add);
        let (wall, busy, polls) = (sum(|n| n.wall), sum(|n| n.busy), sum(|n| n.polls.into()));

        match first.start.saturating_sub(self.forest[self.root].start) {
            0 => line.right(0, AT),
            at => line.format(format_args!("{:AT$}", Span(at))),
        }
        let is_whole = is_exact(first.began) && !matches!(first.fate, Fate::Open | Fate::Unknown);
        // Of a call that is known only to be open, there is no busy time to tell.
        let is_worked = polls > 0 || busy > 0 || is_whole;
        time((first.what != What::Remark).then_some(wall), is_whole, line);
        let is_call = matches!(first.what, What::Call(_) | What::Spawned);
        time((is_call && is_worked).then_some(busy), is_whole, line);
        if polls > 0 {
            line.right(polls, POLLS);
        }
        indent(if polls > 0 { 0 } else { POLLS }, row.depth, line);

        match first.what {
            What::Remark => return self.remark(first, row.depth, line),
            What::Wait if first.fate == Fate::Open => return line.put("~ still waiting\n"),
            What::Wait => return line.put("~ waiting\n"),
            What::Spawned => line.put("spawned()"),
            What::Call(site) => {
                payload::name(site, line);
                let is_uniform =
                    run.clone().all(|node| outline::have_same_values(self.forest, first, node));
                if is_uniform {
                    self.values(first, line)
                } else {
                    line.put("(...)")
                }
                if let Some(longest) = run.max_by_key(|node| node.wall).filter(|_| row.count > 1) {
                    line.format(format_args!(" x{}, longest {}", row.count, Span(longest.wall)));
                    if !is_uniform {
                        line.put(" with ");
                        self.values(longest, line);
                    }
                }
            }
        }
        line.put(match first.fate {
            _ if first.began == Start::Stray => " [pending]\n",
            Fate::Returned => "\n",
            Fate::Panicked => " [panicked]\n",
            Fate::Cancelled => " [cancelled]\n",
            Fate::Open => " [open]\n",
            Fate::Unknown | Fate::Suspended => " [end not recorded]\n",
        });
    }

    /// `(id=7) = 512`
    fn values(&self, node: &Node, line: &mut Line<'_>) {
        if let What::Call(site) = node.what {
            payload::parentheses(self.view, site, self.forest.args(node), line);
        }
        if let Some(result) = payload::shown_result(self.view, self.forest.retval(node)) {
            line.put(" ");
            payload::result(self.view, result, line);
        }
    }

    fn remark(&self, node: &Node, depth: u32, line: &mut Line<'_>) {
        let body = self.forest.remark(node);
        line.put("/* ");
        body.inspect(|body| payload::remark(body, line));
        line.put(" */\n");
        if let Some(Body::Stack(stack)) = body {
            payload::callers(self.view, stack, line, |line| {
                indent(AT + 2 * TIME + POLLS, depth + 1, line);
                line.put("=> ");
            });
        }
    }
}

fn is_exact(start: Start) -> bool {
    matches!(start, Start::Recorded | Start::Inferred)
}

/// A column of time, with `>` before one that is only the part that is known.
fn time(nanos: Option<u64>, is_whole: bool, line: &mut Line<'_>) {
    match nanos.map(Span) {
        None => line.blanks(TIME),
        Some(span) if is_whole => line.format(format_args!("{span:TIME$}")),
        Some(span) => line.format(format_args!("{:>TIME$}", format!(">{span}"))),
    }
}

/// Skips `blank` characters of the columns, and goes on to where a name at `depth` begins.
fn indent(blank: usize, depth: u32, line: &mut Line<'_>) {
    line.blanks(blank);
    line.put("  |  ");
    line.blanks(2 * depth as usize);
}
