//! Formatting only the start of a large collection or string.
//!
//! The `Debug` of a collection visits every item even after a write has failed, and that of a
//! string scans all of it first. So these types are cut before they are formatted.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::fmt::{self, Debug, Formatter};

use crate::value::ARGUMENT_TEXT;

/// Items and characters enough to overflow a value's text, so that it is still marked as cut.
/// Items have two bytes between them.
const MAX_ITEMS: usize = ARGUMENT_TEXT / 2 + 1;
const MAX_CHARS: usize = ARGUMENT_TEXT;

/// A type for which the start of the `Debug` text takes constant time to write, whatever its
/// length.
pub trait Abridge {
    /// Writes what `Debug` would, up to at least the length that a value's text is cut at.
    fn fmt_start(&self, f: &mut Formatter<'_>) -> fmt::Result;
}

/// Formats as [`Abridge::fmt_start`].
pub struct Abridged<'a, T: ?Sized>(pub &'a T);

impl<T: Abridge + ?Sized> Debug for Abridged<'_, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.fmt_start(f)
    }
}

macro_rules! abridge {
    ($([$($generics:tt)*] $ty:ty => |$it:ident, $f:ident| $write:expr;)*) => {$(
        impl<$($generics)*> Abridge for $ty {
            fn fmt_start(&self, $f: &mut Formatter<'_>) -> fmt::Result {
                let $it = self;
                $write
            }
        }
    )*};
}

macro_rules! collections {
    ($($style:ident: $($generics:tt $ty:ty),*;)*) => {$($(
        abridge!($generics $ty => |it, f| f.$style().entries(it.iter().take(MAX_ITEMS)).finish(););
    )*)*};
}

collections! {
    debug_list: [T: Debug] [T], [T: Debug, const N: usize] [T; N], [T: Debug] Vec<T>;
    debug_list: [T: Debug] VecDeque<T>, [T: Debug] LinkedList<T>, [T: Debug] BinaryHeap<T>;
    debug_set: [T: Debug, S] HashSet<T, S>, [T: Debug] BTreeSet<T>;
    debug_map: [K: Debug, V: Debug, S] HashMap<K, V, S>, [K: Debug, V: Debug] BTreeMap<K, V>;
}

abridge! {
    [] str => |it, f| it[..it.char_indices().nth(MAX_CHARS).map_or(it.len(), |(at, _)| at)].fmt(f);
    [] String => |it, f| it.as_str().fmt_start(f);
    [T: Abridge + ?Sized] &T => |it, f| T::fmt_start(it, f);
    [T: Abridge + ?Sized] &mut T => |it, f| T::fmt_start(it, f);
    [T: Abridge + ?Sized] Box<T> => |it, f| T::fmt_start(it, f);
    [T: Abridge + ?Sized] std::rc::Rc<T> => |it, f| T::fmt_start(it, f);
    [T: Abridge + ?Sized] std::sync::Arc<T> => |it, f| T::fmt_start(it, f);
    [T: Abridge + ToOwned + ?Sized] std::borrow::Cow<'_, T> => |it, f| T::fmt_start(it, f);
    [T: Abridge] Option<T> => |it, f| it.as_ref().map(Abridged).fmt(f);
    [T: Abridge, E: Debug] Result<T, E> => |it, f| it.as_ref().map(Abridged).fmt(f);
}
