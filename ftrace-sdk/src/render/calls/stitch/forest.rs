//! Call trees, as nodes in one list that point at each other by their places in it.

use std::collections::TryReserveError;
use std::ops::{Index, IndexMut};

use crate::record::{self, Body};
use crate::site::SiteId;
use crate::value::Values;

pub type Allocated<T> = Result<T, TryReserveError>;

/// Adds to a list whose length a request has chosen.
pub fn push<T>(list: &mut Vec<T>, item: T) -> Allocated<()> {
    list.try_reserve(1)?;
    list.push(item);
    Ok(())
}

/// A place in a list, which fits an `Option` in four bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(std::num::NonZeroU32);

impl Id {
    /// Adds `item` to `list`, and gives its place.
    fn of_new<T>(list: &mut Vec<T>, item: T) -> Allocated<Self> {
        let Some(number) = u32::try_from(list.len() + 1).ok().and_then(|n| n.try_into().ok())
        else {
            // Too many to number is as too many to hold.
            return Vec::<u8>::new().try_reserve(usize::MAX).map(|()| Self::FIRST);
        };
        push(list, item).map(|()| Self(number))
    }

    const FIRST: Self = Self(std::num::NonZeroU32::MIN);

    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum What {
    Call(SiteId),
    /// Work that was handed to another task or thread.
    Spawned,
    /// Its parent was suspended, and not on account of any traced call inside it.
    Wait,
    /// An event, a message, a marker or a stack.
    Remark,
}

/// What is known of a call's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Recorded,
    /// It is not among the records, but its time is known.
    Inferred,
    /// It was before the node's `start`, while the function was not traced.
    Untraced,
    /// It was before the node's `start`.
    Unknown,
    /// The node is one poll that ended pending. Only its entry would have told of which call.
    Stray,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Returned,
    Panicked,
    Cancelled,
    /// It had not ended when the records were taken.
    Open,
    /// The records lose track of it.
    Unknown,
    /// Between two polls. No finished forest has this.
    Suspended,
}

/// Times are nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub what: What,
    pub start: u64,
    pub wall: u64,
    pub busy: u64,
    /// Zero for a plain call.
    pub polls: u32,
    /// The thread that it was first seen on.
    pub tid: u32,
    pub began: Start,
    pub fate: Fate,
    /// Whether some of its polls, or parts of them, are not among the records.
    pub has_gaps: bool,
    pub parent: Option<Id>,
    first_child: Option<Id>,
    next_sibling: Option<Id>,
    /// A remark's record, or a call's entry if that has arguments.
    pub(super) head: Option<Id>,
    /// A call's exit, if that has a result.
    pub(super) tail: Option<Id>,
}

impl Node {
    pub(super) fn new(what: What, start: u64, tid: u32, parent: Option<Id>) -> Self {
        let is_call = matches!(what, What::Call(_) | What::Spawned);
        Self {
            what,
            start,
            wall: 0,
            busy: 0,
            polls: 0,
            tid,
            began: Start::Recorded,
            fate: if is_call { Fate::Unknown } else { Fate::Returned },
            has_gaps: false,
            parent,
            first_child: None,
            next_sibling: None,
            head: None,
            tail: None,
        }
    }

    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.wall)
    }

    /// Makes it last until `time` at least.
    pub(super) fn reach(&mut self, time: u64) {
        self.wall = self.wall.max(time.saturating_sub(self.start));
    }

    /// Learns that it began at `time`, before any of its records.
    pub(super) fn began_at(&mut self, time: u64) {
        let end = self.end();
        (self.start, self.began) = (time.min(self.start), Start::Inferred);
        self.reach(end);
    }
}

#[derive(Default)]
pub struct Forest<'a> {
    nodes: Vec<Node>,
    records: Vec<&'a [u32]>,
}

impl Index<Id> for Forest<'_> {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }
}

impl IndexMut<Id> for Forest<'_> {
    fn index_mut(&mut self, id: Id) -> &mut Node {
        &mut self.nodes[id.index()]
    }
}

impl<'a> Forest<'a> {
    pub(super) fn add(&mut self, node: Node) -> Allocated<Id> {
        Id::of_new(&mut self.nodes, node)
    }

    pub(super) fn keep(&mut self, words: &'a [u32]) -> Allocated<Option<Id>> {
        Id::of_new(&mut self.records, words).map(Some)
    }

    /// Lists each node's children in the order that they were added, once all have their parents.
    pub(super) fn link(&mut self) {
        for id in self.ids().rev() {
            if let Some(parent) = self[id].parent {
                self[id].next_sibling = self[parent].first_child.replace(id);
            }
        }
    }

    fn ids(&self) -> impl DoubleEndedIterator<Item = Id> + use<> {
        (1..=self.nodes.len() as u32).filter_map(|number| number.try_into().ok().map(Id))
    }

    /// The outermost calls, and the remarks outside any call.
    pub fn roots(&self) -> impl Iterator<Item = Id> {
        self.ids().filter(|&id| self[id].parent.is_none())
    }

    pub fn children(&self, id: Id) -> impl Iterator<Item = Id> + Clone {
        self.onwards(self[id].first_child)
    }

    /// `first` and its later siblings.
    pub fn onwards(&self, first: Option<Id>) -> impl Iterator<Item = Id> + Clone {
        std::iter::successors(first, |&id| self[id].next_sibling)
    }

    /// `root` and all that is inside it, each before its children.
    pub fn tree(&self, root: Id) -> impl Iterator<Item = &Node> {
        let next = move |&id: &Id| {
            let outwards = std::iter::successors(Some(id), |&id| self[id].parent);
            let mut inside = outwards.take_while(|&id| id != root);
            self[id].first_child.or_else(|| inside.find_map(|id| self[id].next_sibling))
        };
        std::iter::successors(Some(root), next).map(|id| &self[id])
    }

    fn body(&self, record: Option<Id>) -> Option<Body<'a>> {
        Some(record::decode(self.records.get(record?.index())?)?.body)
    }

    pub fn remark(&self, node: &Node) -> Option<Body<'a>> {
        self.body(node.head)
    }

    pub fn args(&self, node: &Node) -> Values<'a> {
        match self.body(node.head) {
            Some(Body::Entry(entry)) => entry.args,
            _ => Values::default(),
        }
    }

    pub fn retval(&self, node: &Node) -> Values<'a> {
        match self.body(node.tail) {
            Some(Body::Exit(exit)) => exit.retval,
            _ => Values::default(),
        }
    }
}

// A call costs twice what its records do.
const _: () = assert!(size_of::<Node>() <= 64);
