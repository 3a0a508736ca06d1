//! `args(..)`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::time::Duration;

use ftrace_sdk::traced;

use crate::futures::shapes;
use crate::trace::{block_on, graph, untraced};

struct File {
    fd: i32,
}

impl File {
    #[traced(args(self.fd, id, len = buf.len(), r#type))]
    fn write(&self, id: u64, buf: &[u8], r#type: &str, _secret: &str) {}
}

#[test]
fn only_what_is_named_is_captured() {
    let graph = graph(|| File { fd: -1 }.write(7, &[0; 512], "log", "hunter2"));
    assert_eq!(graph, [r#"File::write(fd=-1, id=7, len=512, type="log");"#]);
}

#[traced(args(ratio, letter, text, wait, option, huge, generic, literal = 1))]
fn mixed<T: Debug>(
    (ratio, letter): (f32, char),
    text: String,
    wait: Duration,
    option: &mut Option<u8>,
    huge: u128,
    generic: T,
) {
}

#[test]
fn other_values_go_through_debug() {
    let wait = Duration::from_micros(1500);
    let graph = graph(|| mixed((0.1, 'é'), "a".into(), wait, &mut Some(1), 1 << 64, [true]));
    let expected = "mixed(ratio=0.1, letter='é', text=\"a\", wait=1.5ms, option=Some(1), \
                    huge=18446744073709551616, generic=[true], literal=1);";
    assert_eq!(graph, [expected]);
}

#[traced(args(id, first = items[0]))]
async fn extract((mut id, _): (u8, String), items: Vec<u8>) -> u8 {
    id += 1;
    id
}

#[test]
fn an_async_function_captures_from_its_patterns() {
    let graph = graph(|| assert_eq!(block_on(extract((1, String::new()), vec![9])), 2));
    assert_eq!(shapes(&graph), ["extract(id=1, first=9);"]);
}

#[traced(args(n = evaluations.replace(evaluations.get() + 1)))]
fn counted(evaluations: &Cell<u8>) {}

#[test]
fn nothing_is_evaluated_while_off() {
    let evaluations = Cell::new(0);
    untraced(|| counted(&evaluations));
    assert_eq!(evaluations.get(), 0);
    graph(|| counted(&evaluations));
    assert_eq!(evaluations.get(), 1);
}

struct Hostile;

impl Debug for Hostile {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        survive(1, self);
        std::panic::resume_unwind(Box::new(()))
    }
}

#[traced(args(before, value, after = 3))]
fn survive(before: u8, value: &Hostile) -> u8 {
    before
}

#[test]
fn a_debug_that_recurses_and_panics_does_not_reach_the_program() {
    let graph = graph(|| assert_eq!(survive(1, &Hostile), 1));
    assert_eq!(graph, ["survive(before=1, value=<panic>, after=<panic>);"]);
}

#[traced(args(text, bytes))]
fn sized(text: &str, bytes: &[u8]) {}

#[test]
fn long_text_is_cut_and_stays_on_one_line() {
    let graph = graph(|| sized(&"a\n".repeat(500), &[1, 255]));
    assert_eq!(graph.len(), 1);
    assert!(graph[0].starts_with(r#"sized(text="a\na"#) && graph[0].contains('…'), "{graph:?}");
    assert!(graph[0].contains("ff"), "{graph:?}");
}

struct Unwrapping;

impl Debug for Unwrapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (0..10_000).for_each(|n| write!(f, "{n} ").unwrap());
        Ok(())
    }
}

#[traced(args(value, after = 1))]
fn unwrapping(value: &Unwrapping) {}

#[test]
fn a_debug_that_unwraps_its_writes_is_cut_without_a_panic() {
    let graph = graph(|| unwrapping(&Unwrapping));
    assert!(graph[0].starts_with("unwrapping(value=0 1 2 "), "{graph:?}");
    assert!(graph[0].ends_with("…, after=1);"), "{graph:?}");
}

/// Counts how often it is formatted.
#[derive(Clone)]
struct Counted<'a>(&'a Cell<usize>);

impl Debug for Counted<'_> {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.set(self.0.get() + 1);
        Ok(())
    }
}

#[traced(args(list, slice = &list[..], map), ret)]
fn large<T: Debug>(list: Vec<T>, map: &BTreeMap<usize, T>) -> Result<Option<Vec<T>>, ()> {
    Ok(Some(list))
}

#[test]
fn only_the_start_of_a_large_collection_is_visited() {
    let visits = Cell::new(0);
    let list = vec![Counted(&visits); 10_000];
    let map = list.iter().cloned().enumerate().collect();
    let graph = graph(|| drop(large(list, &map)));
    assert_eq!(graph[0].matches('…').count(), 4, "{graph:?}");
    assert!(visits.get() <= 4 * 129, "{visits:?}");
}

#[test]
fn a_small_collection_is_shown_whole() {
    let graph = graph(|| drop(large(vec!["a"], &BTreeMap::from([(1, "b")]))));
    assert_eq!(graph, [r#"large(list=["a"], slice=["a"], map={1: "b"}); /* = Ok(Some(["a"])) */"#]);
}
