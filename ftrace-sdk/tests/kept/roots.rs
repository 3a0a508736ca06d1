//! What a request is, and what it is counted under.

use ftrace_sdk::bridges::Layer;
use ftrace_sdk::{fs, traced};
use tracing::info_span;
use tracing_subscriber::prelude::*;

use crate::support::{get, set};
use crate::*;

#[traced(root, by = command)]
fn apply(command: &str) {
    step();
}

#[traced]
fn connection(commands: &[&str]) {
    commands.iter().for_each(|command| apply(command));
}

#[test]
fn a_root_starts_a_tree_of_its_own_inside_a_long_loop() {
    let _turn = keeping();
    connection(&["get", "set", "get"]);
    assert_eq!(counts(""), [counted("apply{get}", 2, 0), counted("apply{set}", 1, 0)]);
    assert_eq!(shape(&tree("root=*{set}")), ["apply", "  step"]);
    let live = json("trace_calls.json");
    let mut shapes: Vec<_> = live["trees"].as_array().unwrap().iter().map(shape).collect();
    shapes.sort();
    assert_eq!(shapes.len(), 4);
    assert_eq!(shapes[0], ["apply", "  step"]);
    assert!(shapes[3].iter().all(|line| !line.contains("step")), "{shapes:?}");
}

#[test]
fn a_root_inside_a_root_is_counted_too() {
    #[traced(root)]
    fn batch() {
        apply("get");
        step();
    }
    let _turn = keeping();
    batch();
    assert_eq!(counts(""), [counted("apply{get}", 1, 0), counted("batch", 1, 0)]);
    assert_eq!(shape(&tree("root=*batch")), ["batch", "  apply", "  step"]);
}

#[test]
fn an_async_root_is_split_by_an_expression() {
    #[traced(root, by = code / 100, args(code))]
    async fn reply(code: u16) {
        tokio::task::yield_now().await;
    }
    let _turn = keeping();
    runtime().block_on(async {
        tokio::join!(reply(200), reply(404), reply(204));
    });
    assert_eq!(counts(""), [counted("reply{2}", 2, 0), counted("reply{4}", 1, 0)]);
}

#[test]
fn set_root_function_makes_roots_in_its_own_instance() {
    let _turn = keeping();
    fs::mkdir("instances/a").unwrap();
    set("instances/a/set_root_function", "stall");
    set("instances/a/kept/enable", "1");
    set("instances/a/current_tracer", "function_graph");
    order(1, 1).unwrap();
    assert_eq!(counts(""), [counted("order", 1, 0)]);
    assert_eq!(counts("instances/a/"), [counted("order", 1, 0), counted("stall", 1, 0)]);
    let listing = get("instances/a/set_root_function");
    assert!(
        listing.contains("# by its attribute: kept::order\n")
            && listing.ends_with("\nkept::stall\n"),
        "{listing}"
    );
    fs::rmdir("instances/a").unwrap();
}

#[test]
fn a_span_can_be_made_a_root_before_it_has_run() {
    let _turn = keeping();
    tracing_subscriber::registry().with(Layer::new()).init();
    set("set_root_function", "*::checkout");
    info_span!("session").in_scope(|| {
        for _ in 0..3 {
            let span = info_span!("checkout");
            span.in_scope(step);
            span.in_scope(|| stall(0));
        }
    });
    assert_eq!(counts(""), [counted("checkout", 3, 0)]);
    assert_eq!(shape(&tree("limit=1")), ["checkout", "  step", "  stall"]);
}

#[test]
fn a_root_is_recorded_whatever_the_filter_says() {
    let _turn = keeping();
    set("set_ftrace_filter", "stall");
    order(1, 1).unwrap();
    assert_eq!(shape(&tree("")), ["order", "  stall"]);
}

#[test]
fn values_of_every_length_split_a_root_among_other_arguments_too() {
    #[traced(root, args(before, name, after), by = name)]
    fn among(before: &str, name: &str, after: u64) {}
    let _turn = keeping();
    let names: Vec<String> = (0..160).step_by(3).map(|length| "x".repeat(length)).collect();
    for (index, name) in names.iter().chain(&names).enumerate() {
        apply(name);
        among(&index.to_string(), name, index as u64);
    }
    let of = |root| names.iter().map(move |name| counted(&format!("{root}{{{name}}}"), 2, 0));
    let mut expected: Vec<_> = of("among").chain(of("apply")).collect();
    expected.sort();
    assert_eq!(counts(""), expected);
}

#[test]
fn a_value_stays_text_in_its_label() {
    let _turn = keeping();
    apply("a\n# b\"\u{1b}");
    assert_eq!(counts(""), [counted("apply{a\n# b\"\u{1b}}", 1, 0)]);
    for file in ["kept/summary", "kept/index", "kept/calls"] {
        let text = get(file);
        assert!(!text.contains("\n# b") && !text.contains('\u{1b}'), "{text}");
    }
}
