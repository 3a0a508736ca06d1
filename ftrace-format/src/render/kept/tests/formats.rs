//! A `kept/calls.ftrace` in the formats that are made from records.

use super::*;
use crate::render::diff;

/// The trace as `ftrace` opens it.
fn saved(keeper: &Keeper) -> Trace {
    Trace::open(Cursor::new(capture(&keeper.trace()))).unwrap()
}

fn rendered(trace: &Trace, format: Format) -> String {
    let mut bytes = Vec::new();
    trace.render(format, &mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into()
}

fn json(trace: &Trace, format: Format) -> Value {
    serde_json::from_str(&rendered(trace, format)).unwrap()
}

/// The timeline's events of this phase and name.
fn events(trace: &Trace, phase: &str, name: &str) -> Vec<Value> {
    let all = json(trace, Format::Json)["traceEvents"].as_array().unwrap().clone();
    all.into_iter().filter(|event| event["ph"] == phase && event["name"] == name).collect()
}

#[test]
fn every_format_shows_the_kept_trees() {
    let trace = saved(Keeper::new(1).keep(None, 10).keep(Some(Fault::NewPath), 12));
    assert_eq!(rendered(&trace, Format::Calls), render(&trace, Report::Calls, ""));
    assert_eq!(rendered(&trace, Format::CallsJson), render(&trace, Report::CallsJson, ""));
    assert_eq!(events(&trace, "b", "handle").len(), 22);
    assert_eq!(events(&trace, "M", "thread_name")[0]["args"]["name"], "worker");
    assert!(rendered(&trace, Format::Folded).contains("handle;load;reconnect "));
    assert_eq!(rendered(&trace, Format::Text).matches("/* handle (wall ").count(), 22);
    assert!(rendered(&trace, Format::Dat).len() > 10 * crate::render::dat::PAGE_SIZE);

    let profile = json(&trace, Format::ProfileJson);
    assert!(profile["notes"].to_string().contains("from the kept requests"), "{profile}");
    let functions = profile["functions"].as_array().unwrap();
    let calls = |name: &str| &functions.iter().find(|it| it["name"] == name).unwrap()["calls"];
    assert!(calls("handle") == 22 && calls("reconnect") == 12);

    let copy = Trace::open(Cursor::new(capture(&trace))).unwrap();
    assert!(copy.has_only_kept());
    let nothing = rendered(&saved(&Keeper::new(1)), Format::Profile);
    assert!(
        nothing.contains("no calls: the capture is of kept requests, and has none"),
        "{nothing}"
    );
}

#[test]
fn a_diff_compares_the_typical_trees() {
    let old = saved(Keeper::new(1).keep(None, 10));
    let mut keeper = Keeper::new(2);
    keeper.keep(Some(Fault::Blocking), 10);
    let trees = keeper.kept.trees.iter_mut().map(Arc::make_mut);
    trees.for_each(|tree| tree.reason = Reason::Typical);
    let new = saved(keeper.keep(Some(Fault::NewPath), 30));

    let report: Value = serde_json::from_str(&diff::json(&old, &new).unwrap()).unwrap();
    let [root] = &report["roots"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(root["old_calls"] == 10 && root["new_calls"] == 10, "{root}");
    let first = &root["functions"][0];
    assert!(first["name"] == "parse" && first["self_ns"]["clear"] == true, "{first}");
    assert!(!root.to_string().contains("reconnect"));

    let no_sample = saved(Keeper::new(3).keep(Some(Fault::NewPath), 2));
    let text = diff::text(&old, &no_sample).unwrap();
    assert!(text.contains("10 -> 2 calls") && text.contains("new: from the kept"), "{text}");
}

#[test]
fn a_request_that_is_in_two_trees_is_shown_once() {
    let mut keeper = Keeper::new(1);
    let once = rendered(&saved(keeper.keep(None, 3)), Format::Text);
    let again = KeptTree { id: 1, ..KeptTree::clone(&keeper.kept.trees[1]) };
    keeper.kept.trees.push(Arc::new(again));
    assert_eq!(rendered(&saved(&keeper), Format::Text), once);
}

#[test]
fn only_an_open_request_is_shown_as_open() {
    let mut keeper = Keeper::new(1);
    let without_end = keeper.serve(Some(Fault::NewPath), |index| index < 8);
    let blocked = keeper.serve(Some(Fault::Blocking), |index| index < 2);
    keeper.kept.trees.push(Arc::new(without_end));
    let is_open = |keeper: &Keeper, phase, name| -> Vec<Value> {
        events(&saved(keeper), phase, name).iter().map(|it| it["args"]["@open"].clone()).collect()
    };
    assert_eq!(is_open(&keeper, "e", "handle"), [false]);
    keeper.keep(Some(Fault::Hang), 1);
    assert_eq!(is_open(&keeper, "e", "handle"), [false, true]);
    assert_eq!(is_open(&keeper, "e", "upstream"), [true]);

    keeper.kept.trees = vec![Arc::new(KeptTree { outcome: Outcome::Open, ..blocked })];
    assert_eq!(is_open(&keeper, "X", "parse"), [true]);
}
