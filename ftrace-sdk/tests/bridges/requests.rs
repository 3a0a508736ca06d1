//! Spans as requests. No function of this program is a root, so each outermost call is a request.

use ftrace_sdk::traced;
use serde_json::Value;
use tracing::info_span;

use crate::fresh;
use crate::support::{get, set};

#[traced]
fn work() {}

fn json(path: &str) -> Value {
    serde_json::from_str(&get(path)).unwrap()
}

/// How many requests `kept/summary` counts for the span `name`, and how many it calls lost.
fn counted_and_lost(name: &str) -> (u64, u64) {
    let summary = json("kept/summary.json");
    let mut roots = summary["roots"].as_array().unwrap().iter();
    let root = roots.find(|root| root["root"].as_str().unwrap().ends_with(name));
    let count = root.map_or(0, |root| root["count"].as_u64().unwrap());
    (count, summary["losses"]["uncounted"].as_u64().unwrap())
}

#[test]
fn an_outermost_span_stays_a_request_when_it_is_entered_or_closed_inside_another_call() {
    // A limit on the depth makes calls take the general path.
    for max_depth in ["0", "9"] {
        let _turn = fresh();
        set("kept/enable", "1");
        set("current_tracer", "function_graph");
        set("max_graph_depth", max_depth);
        let session = info_span!("session");
        session.in_scope(work);
        info_span!("other").in_scope(|| {
            session.in_scope(work);
            drop(session);
        });
        assert_eq!([counted_and_lost("session"), counted_and_lost("other")], [(1, 0); 2]);
        let tree = get("kept/calls?root=*session");
        assert_eq!(tree.matches("work()").count(), 2, "{tree}");
    }
}
