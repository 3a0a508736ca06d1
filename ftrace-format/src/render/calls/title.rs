//! What a tree's title says: which request it is, and when and where it began.

use std::borrow::Cow;

use crate::calls::{Node, Outcome};
use crate::catalog::ThreadName;
use crate::kept::KeptTree;
use crate::time::Utc;
use crate::trace::Trace;

pub struct Title<'a> {
    pub name: &'a str,
    pub label: Cow<'a, str>,
    pub utc: Option<Utc>,
    pub wall: u64,
    pub outcome: Outcome,
    pub thread: ThreadName,
    pub kept: Option<&'a KeptTree>,
}

impl<'a> Title<'a> {
    pub fn of(trace: &Trace, root: Node<'a>) -> Self {
        Self {
            name: root.name(),
            label: root.label(),
            utc: trace.utc(root.start()),
            wall: root.wall_nanos(),
            outcome: root.outcome(),
            thread: trace.catalog.thread_name(root.tid()).unwrap_or_default(),
            kept: None,
        }
    }

    pub fn of_kept(trace: &'a Trace, tree: &'a KeptTree, root: Option<Node<'_>>) -> Self {
        let thread = root.map(Node::tid).and_then(|tid| {
            let own = tree.threads.iter().find(|thread| thread.0 == tid);
            own.map(|thread| thread.1).or_else(|| trace.catalog.thread_name(tid))
        });
        Self {
            name: trace.catalog.name(tree.site),
            label: Cow::Borrowed(&tree.label),
            utc: Some(Utc(tree.utc)),
            wall: tree.wall,
            outcome: tree.outcome,
            thread: thread.unwrap_or_default(),
            kept: Some(tree),
        }
    }

    /// The W3C trace id of a kept tree, in hexadecimal.
    pub fn trace_id(&self) -> Option<String> {
        Some(format!("{:032x}", u128::from_be_bytes(self.kept?.trace_id?)))
    }
}
