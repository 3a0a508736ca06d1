//! Patterns name spans and events that have not run yet. Each test has callsites of its own.

use ftrace_sdk::bridges::Layer;
use ftrace_sdk::{fs, traced};
use tracing::{debug, debug_span, info, info_span};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

use crate::fresh;
use crate::support::{get, in_child, passes_in_child, records, set};

#[traced]
fn listed_from_the_start() {}

fn install_beside_a_log() {
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::sink);
    tracing_subscriber::registry()
        .with(log.with_filter(LevelFilter::INFO))
        .with(Layer::new())
        .init();
}

#[test]
fn filters_cover_later_spans_in_the_order_written() {
    let _turn = fresh();
    set("set_ftrace_filter", "kiwi_* !kiwi_b* kiwi_bold :mod:no_such_module");
    set("set_ftrace_notrace", "kiwi_never");
    set("current_tracer", "function");
    listed_from_the_start();
    drop((info_span!("kiwi_a"), info_span!("kiwi_bad"), info_span!("kiwi_bold")));
    drop((info_span!("kiwi_never"), info_span!("not_a_kiwi")));
    assert_eq!(records("trace"), ["kiwi_a <-?", "kiwi_bold <-?"]);
}

#[test]
fn graph_filters_cover_later_spans() {
    let _turn = fresh();
    set("set_graph_function", "plum_root");
    set("set_graph_notrace", "plum_hidden");
    set("current_tracer", "function_graph");
    listed_from_the_start();
    info_span!("plum_root").in_scope(|| {
        info_span!("plum_hidden").in_scope(listed_from_the_start);
        listed_from_the_start();
    });
    let trace = get("trace");
    assert_eq!(trace.matches("listed_from_the_start").count(), 1, "{trace}");
    assert!(trace.contains("plum_root") && !trace.contains("plum_hidden"), "{trace}");
}

#[test]
fn a_listing_shows_what_waits_and_can_be_written_back() {
    let _turn = fresh();
    set("set_ftrace_filter", "listed_from_the_strat fig_* !fig_b\nfig_a:traceoff:2 if n > 1");
    set("set_event", "fig:* !fig:noise");
    let listings = ["set_ftrace_filter", "set_event"].map(|file| (file, get(file)));
    insta::assert_snapshot!(listings[0].1.clone() + &listings[1].1, @r#"
    # not run yet, or mistyped: no function matches "listed_from_the_strat"; closest: bridges::patterns::listed_from_the_start
    listed_from_the_strat
    # not run yet, or mistyped: no function matches "fig_*"
    fig_*
    !fig_b
    # not run yet, or mistyped: no function matches "fig_a"
    fig_a:traceoff:count=2 if n > 1
    # not run yet, or mistyped: no event matches "fig:*"; see available_events
    fig:*
    !fig:noise
    "#);
    set("reset", "1");
    for (file, listing) in listings {
        set(file, &listing);
        assert_eq!(get(file), listing);
    }
    fs::append("set_ftrace_filter", "!* !fig_a:traceoff").unwrap();
    fs::append("set_event", "!fig").unwrap();
    assert_eq!(get("set_ftrace_filter") + &get("set_event"), "#### all functions enabled ####\n");
}

#[test]
fn removing_the_last_function_by_any_spelling_empties_the_filter() {
    let _turn = fresh();
    set("set_ftrace_filter", "listed_from_the_start");
    fs::append("set_ftrace_filter", "!patterns::listed_from_the_start").unwrap();
    assert_eq!(get("set_ftrace_filter"), "#### all functions enabled ####\n");
}

#[test]
fn a_trigger_covers_later_spans_and_their_callsites_share_its_count() {
    let _turn = fresh();
    set("set_ftrace_filter", "pear:traceoff:1 if n > 1 && (who == \"a && b\" || !panicked)");
    drop(info_span!("pear", n = 1, who = "x"));
    assert_eq!(get("tracing_on"), "1\n");
    drop(info_span!("pear", who = "x", n = 2));
    assert_eq!(get("tracing_on"), "0\n");
    set("tracing_on", "1");
    drop(info_span!("pear", n = 3, who = "x"));
    assert_eq!(get("tracing_on"), "1\n");
}

#[test]
fn a_duration_trigger_on_a_later_span_fires_under_the_graph_tracer() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    set("set_ftrace_filter", "lime_*:traceoff if duration > 1ms");
    info_span!("lime_slow").in_scope(|| std::thread::sleep(std::time::Duration::from_millis(2)));
    assert_eq!(get("tracing_on"), "0\n");
}

#[test]
fn what_can_never_apply_is_refused_and_a_missing_field_is_logged() {
    let _turn = fresh();
    for (file, text) in [
        ("set_ftrace_filter", "date:traceoff if n >"),
        ("set_ftrace_filter", "date:traceof"),
        ("set_ftrace_filter", "GET-/users"),
        ("set_ftrace_filter", "listed_from_the_start:traceoff if n > 1"),
        ("set_ftrace_filter", "“db::*”"),
        ("set_ftrace_filter", "db%3A%3A*"),
        ("set_event", "my-app:*"),
    ] {
        assert!(fs::write(file, text).is_err(), "{text}");
    }
    set("set_ftrace_filter", "date:traceoff if rwos > 1");
    drop(info_span!("date", rows = 2));
    assert!(get("error_log").contains("there is no field \"rwos\"; closest: rows"));
}

#[test]
fn a_dynamic_event_covers_later_spans() {
    let _turn = fresh();
    set("dynamic_events", "f:took melon_*%return size $panicked");
    set("set_event", "took");
    drop((
        info_span!("melon_a", size = 1),
        info_span!("melon_b"),
        info_span!("melon_c", id = 0, size = 3),
    ));
    assert_eq!(records("trace"), ["took: size=1 panicked=false", "took: size=3 panicked=false"]);
}

#[test]
fn a_systems_filter_covers_its_later_events() {
    let _turn = fresh();
    set("set_event", "grape");
    info!(name: "first", target: "grape", n = 1);
    set("events/grape/filter", "n > 1");
    (1..3).for_each(|n| info!(name: "second", target: "grape", n));
    assert_eq!(records("trace"), ["first: level=INFO n=1", "second: level=INFO n=2"]);
}

const VARIABLE: &str = "ftrace=function ftrace_filter=request trace_event=shop:paid \
    events/shop/paid/filter=n>1";

fn run_the_shop() {
    install_beside_a_log();
    listed_from_the_start();
    debug_span!("request")
        .in_scope(|| (1..3).for_each(|n| debug!(name: "paid", target: "shop", n)));
    assert_eq!(records("trace"), ["request <-?", "paid: level=DEBUG n=2"]);
}

#[test]
fn the_variable_names_spans_and_events_that_have_not_run() {
    let output = in_child(&[("FTRACE", VARIABLE)], run_the_shop);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !said.contains("ignoring"), "{said}");
}

#[test]
fn the_variable_applies_even_if_the_tracer_started_before_the_layer_was_made() {
    let output = in_child(&[("FTRACE", VARIABLE)], || {
        ftrace_sdk::init();
        run_the_shop();
    });
    let said = String::from_utf8_lossy(&output.stderr);
    let is_corrected = said.contains("applying \"ftrace_filter\" in FTRACE after all");
    assert!(output.status.success() && is_corrected, "{said}");
}

#[test]
fn without_the_layer_a_typo_is_refused_and_a_glob_is_still_kept() {
    passes_in_child(&[], || {
        for file in ["set_ftrace_filter", "set_graph_function", "stack_trace_filter", "set_event"] {
            assert!(
                fs::write(file, "reqest").unwrap_err().to_string().contains("matches \"reqest\"")
            );
        }
        set("set_ftrace_filter", "listed_*");
        assert_eq!(get("set_ftrace_filter"), "bridges::patterns::listed_from_the_start\n");
        set("current_tracer", "function");
        install_beside_a_log();
        drop((debug_span!("listed_later"), debug_span!("unlisted")));
        assert_eq!(records("trace"), ["listed_later <-?"]);
    });
}

#[test]
fn a_trigger_that_waits_for_a_span_is_removed_by_its_condition() {
    let _turn = fresh();
    set("set_ftrace_filter", "quince:traceoff if n == 1\nquince:traceoff if n == 2");
    fs::append("set_ftrace_filter", "!quince:traceoff if n==1").unwrap();
    let runs_on = [1, 2].map(|n| {
        drop(info_span!("quince", n));
        get("tracing_on")
    });
    assert_eq!(runs_on, ["1\n", "0\n"]);
}
