//! Makes a tree's call paths what they would be if some functions had been muted throughout.
//!
//! A function that the governor mutes is in some trees and not in others. Compared as they are,
//! the first would have a new path, and the callers in the second would be slower.

use super::breakdown::CallPath;
use crate::error::{Allocated, push};
use crate::hash::IdMap;
use crate::muted::Muted;

/// `paths` without those of `muted` functions, whose own time and callees go to their callers.
pub fn fold(paths: &[CallPath], muted: &Muted) -> Allocated<Vec<CallPath>> {
    let mut folded: Vec<CallPath> = Vec::new();
    // For each of `paths`, the one of `folded` that it has become a part of.
    let (mut places, mut indexes) = (Vec::<usize>::new(), IdMap::default());
    for path in paths {
        let parent = path.parent.map(|parent| places[parent]);
        let is_muted = parent.is_some() && muted.get(path.function).is_some();
        indexes.try_reserve(1)?;
        let place = match parent {
            // Direct recursion stays on one path.
            Some(parent) if is_muted || folded[parent].function == path.function => parent,
            _ => *indexes.entry((parent, path.function)).or_insert(folded.len()),
        };
        push(&mut places, place)?;
        let Some(sum) = folded.get_mut(place) else {
            push(&mut folded, CallPath { parent, ..*path })?;
            continue;
        };
        sum.own = std::array::from_fn(|at| sum.own[at].saturating_add(path.own[at]));
        if !is_muted {
            sum.calls += path.calls;
            sum.cancelled += path.cancelled;
            sum.wall = sum.wall.saturating_add(path.wall);
        }
    }
    Ok(folded)
}
