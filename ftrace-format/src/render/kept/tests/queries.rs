//! What a query does to the summary.

use super::*;

/// The summary without its notes.
fn body(trace: &Trace, query: &str) -> String {
    let summary = render(trace, Report::Summary, query);
    summary.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n")
}

/// The same requests, as kept trees and as a trace's own records.
fn both_ways() -> [Trace; 2] {
    let faults = [Fault::Blocking, Fault::ManyQueries, Fault::Error].map(Some);
    let (mut keeper, service) = (Keeper::new(1), Service::new(1));
    for fault in [None; 30].into_iter().chain(faults) {
        keeper.keep(fault, 1);
        service.serve(fault);
    }
    let own = service.script().trace();
    [keeper.trace(), own]
}

#[test]
fn trees_that_a_query_leaves_out_are_not_called_unexamined() {
    for trace in both_ways() {
        for (query, rows) in [("", 3), ("min=10ms", 2), ("min=40ms", 1), ("limit=1", 1)] {
            let body = body(&trace, query);
            assert!(!body.contains("not examined") && !body.contains('~'), "{query}: {body}");
            assert_eq!(body.lines().filter(|it| it.starts_with("  ")).count(), rows, "{body}");
        }
    }
    // The statistics cover the whole minute.
    let [kept, _] = both_ways();
    assert_snapshot!(body(&kept, "since=1s").trim(), @r#"
    GET /orders   33 requests   p50 385 us   p99 50.5 ms   max 50.5 ms   1 failed
      1 failed, 153 us: find_row failed with "no such row"   (kept/8f20)
    "#);
    assert!(body(&kept, "until=20s").ends_with("leaves out the requests that have a cause"));
}

#[test]
fn requests_that_were_not_kept_are_unexamined_only_if_the_query_can_match_them() {
    let trace = example().trace();
    let unexamined = |query| {
        let body = body(&trace, query);
        let rows = body.lines().filter_map(|line| line.trim().strip_suffix(": not examined"));
        rows.collect::<Vec<_>>().join("; ")
    };
    assert_eq!(unexamined("min=60ms"), "1 slow, 96.4 to 100 ms; 9,936 open");
    assert_eq!(unexamined("min=1s"), "9,936 open");
    assert_eq!(unexamined("min=3s"), "");
    assert_eq!(unexamined("failed"), "20 failed");
}

#[test]
fn a_query_turns_no_chance_delay_into_a_cause() {
    let trace = trace_after(&[(90, &["query"]), (60, &["parse"])]);
    for query in ["", "limit=1", "min=80ms"] {
        assert!(body(&trace, query).contains("no clear cause"), "{}", body(&trace, query));
    }
}

#[test]
fn a_label_without_a_matching_request_is_not_listed() {
    let mut script = Script::new();
    script.leaf("ping").enter("get").end(End::Failed).enter("save").after(30_000).exit();
    let labels = |query| {
        let summary = render(&script.trace(), Report::SummaryJson, query);
        let summary: Value = serde_json::from_str(&summary).unwrap();
        summary["roots"].as_array().unwrap().iter().map(|it| it["root"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(labels(""), ["get", "save", "ping"]);
    assert_eq!(labels("failed"), ["get"]);
    assert_eq!(labels("min=1ms"), ["save"]);
    assert_eq!(labels("limit=1"), ["save"]);
    assert!(labels("failed&min=1ms").is_empty());
}

#[test]
fn a_query_that_matches_nothing_is_told_what_there_is() {
    let trace = Keeper::new(1).keep(None, 20).keep(Some(Fault::Blocking), 1).trace();
    let there_is = "no request matches the query; there are requests from \
                    2026-03-01T03:12:00.000000Z to 2026-03-01T03:12:21.000000Z under GET /orders";
    for report in REPORTS {
        for (query, more) in [
            ("root=PUT*", ""),
            ("until=1h", ""),
            ("failed", "; 0 failed"),
            ("min=1s", "; the longest took 50."),
        ] {
            let text = render(&trace, report, query);
            assert!(text.contains(&format!("{there_is}{more}")), "{query}: {text}");
        }
    }
    assert!(render(&Keeper::new(1).trace(), Report::Index, "failed").contains("been kept yet"));

    let mut script = Script::new();
    let names = ["l", "l", "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k"];
    names.into_iter().for_each(|name| _ = script.leaf(name));
    let text = render(&script.trace(), Report::Summary, "root=z");
    assert!(text.contains("requests under l, a, b, c, d, e, f, g, h, i and 2 more\n"), "{text}");
}
