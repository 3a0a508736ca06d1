//! A program of many functions, and requests that would take too much time or memory.

#![cfg(not(feature = "off"))]

#[path = "../support/mod.rs"]
mod support;

use ftrace_sdk::fs::{self, Chunk, Errno};
use ftrace_sdk::{Event, trace_event};
use support::{get, set};

const FILTER: &str = "set_ftrace_filter";

#[derive(Event)]
#[event(system = "shop")]
struct Sold {
    item: u64,
}

fn fresh() -> impl Sized {
    static ADDED: std::sync::Once = std::sync::Once::new();
    let names = (0..4000).map(|number| format!("shop::shelf{}::Item{number}::new", number / 100));
    ADDED.call_once(|| ftrace_sdk::__private::add_functions(names, &["id"]));
    support::fresh()
}

#[track_caller]
fn refusal(path: &str, text: &str) -> fs::Error {
    let before = get(path);
    let error = fs::append(path, text).unwrap_err();
    assert_eq!(get(path), before);
    error
}

fn chunks(path: &str) -> Vec<Vec<u8>> {
    let mut file = fs::open(path).unwrap();
    let next = || if let Chunk::Data(bytes) = file.next_chunk() { Some(bytes) } else { None };
    std::iter::from_fn(next).collect()
}

#[test]
fn a_listing_comes_in_pieces_and_can_be_written_back() {
    let _turn = fresh();
    let pieces = chunks("available_filter_functions");
    assert!(pieces.len() > 1 && pieces.iter().all(|piece| piece.len() <= 64 << 10));
    fs::write(FILTER, pieces.concat()).unwrap();
    assert_eq!(get(FILTER).as_bytes(), pieces.concat());
}

#[test]
fn many_names_are_matched_as_few_are() {
    let _turn = fresh();
    let many = "Item1::new ".repeat(20);
    set(FILTER, &format!("{many} shelf0::Item2::new"));
    assert_eq!(get(FILTER), "shop::shelf0::Item1::new\nshop::shelf0::Item2::new\n");
    let error = refusal(FILTER, &format!("{many} tem3::new\n")).to_string();
    assert!(error.starts_with("no function matches \"tem3::new\""), "{error}");
}

#[test]
fn a_write_of_too_much_work_is_refused() {
    let _turn = fresh();
    let glob = format!("*[{}][!!-~]", "!-~".repeat(1300));
    assert_eq!(refusal(FILTER, &glob).errno(), Errno::E2BIG);
    assert_eq!(refusal("set_event", &"sold ".repeat(100_000)).errno(), Errno::E2BIG);
    let glob = format!("[{}]*", "s".repeat(1000));
    assert!(refusal("set_event", &glob).to_string().contains("longer than a pattern's 512 bytes"));
}

#[test]
fn conditions_share_a_limit_on_memory() {
    let _turn = fresh();
    let text = "x".repeat(4000);
    let trigger = |number| format!("Item{number}::new:traceoff if id ~ \"{text}\"\n");
    let triggers = |numbers: std::ops::Range<usize>| numbers.map(trigger).collect::<String>();
    set(FILTER, &triggers(0..400));
    assert_eq!(refusal(FILTER, &triggers(400..800)).errno(), Errno::ENOMEM);
    set(FILTER, "!new:traceoff");
    set(FILTER, &triggers(400..800));
}

#[test]
fn a_large_histogram_is_made_as_it_is_read() {
    let _turn = fresh();
    set("events/shop/sold/trigger", "hist:keys=item:size=8192");
    (0..8000).for_each(|item| trace_event!(Sold { item }));
    let pieces = chunks("events/shop/sold/hist");
    assert!(pieces.len() > 1 && pieces.iter().all(|piece| piece.len() < 65 << 10));
    let text = String::from_utf8(pieces.concat()).unwrap();
    assert_eq!(text.lines().filter(|line| line.starts_with("{ item:")).count(), 8000);
    assert!(text.ends_with("Hits: 8000\n    Entries: 8000\n    Dropped: 0\n"));
}
