use ftrace_sdk::traced;
use tracing::{field, info_span};

use crate::fresh;
use crate::support::{get, records, set, stat};

#[traced]
fn work() {}

/// The rows of `trace_calls`, as polls and text, without the waits.
fn calls() -> Vec<String> {
    let modules = regex::Regex::new(r"(\w+::)+").unwrap();
    let row = |line: &str| {
        let (columns, text) = line.split_once("  |  ")?;
        Some(format!("{}|{}", columns.get(28..)?.trim(), modules.replace_all(text, "")))
    };
    let text = get("trace_calls");
    text.lines().filter(|line| !line.contains(['#', '~'])).filter_map(row).collect()
}

#[test]
fn a_span_is_one_call_with_a_poll_for_each_entry_and_one_for_its_end() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    let span = info_span!("job", id = 7, name = "a", shown = ?Some(1), later = field::Empty);
    span.in_scope(|| span.in_scope(work));
    std::thread::scope(|scope| _ = scope.spawn(|| span.in_scope(work)));
    drop(span);
    assert_eq!(
        calls(),
        [r#"3|job(id=7, name="a", shown=Some(1), later=)"#, "|  work()", "|  work()"]
    );
}

#[test]
fn the_function_tracer_sees_a_span_once_and_as_a_parent() {
    let _turn = fresh();
    set("current_tracer", "function");
    let span = info_span!("twice");
    span.in_scope(work);
    span.in_scope(work);
    drop(span);
    assert_eq!(records("trace"), ["twice <-?", "work <-twice", "work <-twice"]);
}

#[test]
fn any_name_is_one_that_filters_and_conditions_can_spell() {
    let _turn = fresh();
    let request = |size: u64| {
        info_span!(target: "my-app::web", "GET /a:b, [c]*", http.size = size).in_scope(work);
    };
    request(0);
    let name = "my_app::web::GET__a_b___c__";
    assert!(get("available_filter_functions").lines().any(|line| line == name));
    set("set_ftrace_filter", &format!("{name}\n{name}:traceoff if http_size > 1"));
    set("current_tracer", "function");
    (1..4).for_each(request);
    let call = |size| format!("GET__a_b___c__(http_size={size}) <-?");
    assert_eq!(records("trace"), [call(1), call(2)]);
}

#[test]
fn a_trigger_at_the_end_sees_the_whole_duration_and_fields_that_were_set_late() {
    let _turn = fresh();
    let reply = |status: u16| {
        let span = info_span!("reply", id = 1, status = field::Empty);
        span.in_scope(|| span.record("status", status));
        std::thread::sleep(std::time::Duration::from_millis(3));
        assert_eq!(get("tracing_on"), "1\n");
    };
    reply(0);
    set("set_ftrace_filter", "reply:traceoff if duration > 2ms && status == 500 && id == 1");
    reply(200);
    reply(500);
    assert_eq!(get("tracing_on"), "0\n");
}

#[test]
fn a_span_that_was_made_while_off_is_traced_from_its_next_entry() {
    let _turn = fresh();
    let span = info_span!("connection", peer = 1);
    span.in_scope(|| set("current_tracer", "function_graph"));
    span.in_scope(work);
    drop(span);
    let calls = calls();
    assert!(calls[0].starts_with("2|connection()"), "{calls:?}");
    assert_eq!(calls[1..], ["|  work()"]);
}

#[test]
fn exits_out_of_order_leave_the_graph_balanced() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    let inner = || info_span!("inner").entered();
    let (outer, first) = (info_span!("outer").entered(), inner());
    drop(outer);
    // These take the places of the first two on the thread's stack.
    let (other, second) = (info_span!("other").entered(), inner());
    drop(first);
    work();
    drop((second, other));
    work();
    let trace = records("trace");
    let works: Vec<_> = trace.iter().filter(|line| line.contains("work")).collect();
    assert_eq!(works, ["    work();", "work();"], "{trace:#?}");
    let count = |brace| trace.iter().filter(|line| line.contains(brace)).count();
    assert_eq!((count('{'), stat("", "dropped events")), (count('}'), 0), "{trace:#?}");
}

#[test]
fn a_panic_through_a_span_ends_its_call_as_panicked() {
    let _turn = fresh();
    set("current_tracer", "function_graph");
    let fail = || info_span!("doomed").in_scope(|| std::panic::resume_unwind(Box::new(())));
    assert!(std::panic::catch_unwind(fail).is_err());
    assert!(calls()[0].contains("panicked"), "{:?}", calls());
}
