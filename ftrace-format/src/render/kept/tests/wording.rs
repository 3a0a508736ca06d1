//! What the summary says of a group, and what it does not claim.

use super::*;

#[test]
fn an_outage_of_one_function_is_one_cause_whoever_called_it() {
    // Each of the callers is rare, so each would give a cause of its own.
    const CALLERS: [&str; 4] = ["load_user", "load_cart", "load_offer", "load_review"];
    let mut script = Script::new();
    for number in 0..60 {
        script.enter("handle").leaf("parse");
        if let Some(caller) = CALLERS.get(number % 30) {
            script.enter(caller).leaf("query").exit();
        }
        script.exit();
    }
    let threads = || CALLERS.into_iter().zip(1..);
    threads().for_each(|it| _ = script.on(0, it.1).enter("handle").enter(it.0).enter("query"));
    script.after(400_000);
    threads().for_each(|it| _ = script.on(0, it.1).exit().exit().exit());

    let [group] = &groups(&script.trace())[..] else { panic!("{:?}", rows(&script.trace())) };
    assert_eq!(group["text"], "busy in query, reached from several callers");
    assert!(group["kind"] == "busy" && group["function"] == "query" && group["count"] == 4);
}

#[test]
fn scattered_delays_say_where_most_and_the_slowest_were() {
    let text = |stalls: &[(u64, &[&'static str])]| rows_after(stalls).join("\n");
    assert_snapshot!([
        text(&[(3, &["parse"]), (4, &["parse"])]),
        text(&[(3, &["parse"]), (4, &["parse"]), (5, &["parse"]), (4, &["query"])]),
        text(&[(3, &["parse"]), (4, &["parse"]), (5, &["parse"]), (6, &["query"])]),
    ].join("\n"), @r"
    no clear cause, perhaps a busy machine; all were busy in parse
    no clear cause, perhaps a busy machine; delayed at 2 different places; 3 of 4, including the slowest, were busy in parse
    no clear cause, perhaps a busy machine; delayed at 2 different places; 3 of 4 were busy in parse, and the slowest busy in query
    ");
}

#[test]
fn with_nothing_to_compare_with_no_request_is_called_slow() {
    let mut keeper = Keeper::new(1);
    keeper.keep(Some(Fault::Blocking), 1).keep(Some(Fault::Hang), 1).kept.roots[0].open = 1;
    let trace = keeper.trace();
    let summary = render(&trace, Report::Summary, "");
    for part in ["   1 still open\n", "  1 open, ", "  1 long, "] {
        assert!(summary.contains(part) && !summary.contains("slow"), "{summary}");
    }
    let tree = render_tree(&trace, &keeper.kept.trees[1], false).unwrap();
    assert!(tree.contains("# kept/8f01 (open): "), "{tree}");
}

#[test]
fn time_in_the_root_itself_comes_with_advice() {
    const ADVICE: &str = "#[traced] on the functions that it calls would tell more";
    let advised = |root: &'static str, [own, inner]: [u64; 2]| {
        let mut script = Script::new();
        (0..20).for_each(|_| _ = script.enter(root).leaf("parse").exit());
        script.enter(root).after(own).enter("parse").after(inner).exit().exit();
        let texts = [script.render(Format::Calls), render(&script.trace(), Report::Summary, "")];
        texts.map(|text| text.contains(ADVICE))
    };
    assert_eq!(advised("handle", [90_000, 0]), [true; 2]);
    assert_eq!(advised("handle", [2000, 0]), [true; 2], "also with no clear cause");
    assert_eq!(advised("handle", [0, 90_000]), [false; 2]);
    assert_eq!(advised("native", [90_000, 0]), [false; 2], "its callees are traced already");
}

#[test]
fn a_wait_where_there_is_usually_none_is_said_plainly() {
    let mut script = Script::new();
    (1..20).for_each(|call| _ = script.begin("get", call).exit());
    script.begin("get", 20).pend().after(5000).resume("get", 20);
    let text = script.finish(End::Returned, 20, [5003, 2], 2).render(Format::Calls);
    assert!(text.contains(" waiting in get; typically no wait;"), "{text}");
}
