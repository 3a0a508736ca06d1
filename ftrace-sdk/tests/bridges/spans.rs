use std::thread::sleep;
use std::time::{Duration, Instant};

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

/// The wall and busy times that triggers and dynamic events see for the span `name` in `run`.
fn times_of(name: &str, run: impl FnOnce()) -> (Duration, Duration) {
    set("current_tracer", "function_graph");
    set("dynamic_events", &format!("f:took {name}%return $duration $busy"));
    set("set_event", "took");
    run();
    let (trace, fields) = (get("trace"), regex::Regex::new(r"duration=(\d+) busy=(\d+)").unwrap());
    let found = fields.captures(&trace).unwrap_or_else(|| panic!("{trace}"));
    let nanos = |index: usize| Duration::from_nanos(found[index].parse().unwrap());
    (nanos(1), nanos(2))
}

const PAUSE: Duration = Duration::from_millis(20);
/// The two clocks' rates may differ by a little.
const AT_LEAST: Duration = Duration::from_millis(19);

#[test]
fn time_that_several_threads_spend_in_a_span_counts_once() {
    let _turn = fresh();
    let (together, mut elapsed) = (std::sync::Barrier::new(4), Duration::ZERO);
    let (wall, busy) = times_of("parallel", || {
        let (began, span) = (Instant::now(), info_span!("parallel"));
        let work = || span.in_scope(|| span.in_scope(|| (together.wait(), sleep(PAUSE))));
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
        drop(span);
        elapsed = began.elapsed();
    });
    assert!(
        AT_LEAST <= busy && busy <= wall && wall <= elapsed.mul_f64(1.05),
        "{busy:?} {wall:?} {elapsed:?}"
    );
}

#[test]
fn a_guard_that_does_not_nest_counts_until_it_is_dropped() {
    #[traced]
    fn open() -> tracing::span::EnteredSpan {
        info_span!("returned").entered()
    }
    let _turn = fresh();
    let returned = times_of("returned", || {
        let _guard = open();
        sleep(PAUSE);
    });
    set("reset", "1");
    let out_of_order = times_of("second", || {
        let (first, _second) = (info_span!("first").entered(), info_span!("second").entered());
        drop(first);
        sleep(PAUSE);
    });
    for (wall, busy) in [returned, out_of_order] {
        assert!(AT_LEAST <= busy && busy <= wall, "{busy:?} {wall:?}");
    }
}

#[test]
fn thousands_of_open_spans_keep_their_own_fields_and_leave_none_to_later_spans() {
    const OPEN: usize = 3000;
    let _turn = fresh();
    let open = |id| info_span!("open", id, late = field::Empty);
    drop(open(0));
    set("dynamic_events", "f:closed *::open%return id late");
    set("set_event", "closed");
    let mut expected = Vec::new();
    for is_set in [true, false] {
        let spans: Vec<_> = (0..OPEN).map(open).collect();
        for (id, span) in spans.into_iter().enumerate().rev() {
            if is_set {
                span.record("late", id + 1);
            }
            span.in_scope(|| {});
            let late = if is_set { (id + 1).to_string() } else { String::new() };
            expected.push(format!("closed: id={id} late={late}"));
        }
    }
    assert_eq!(records("trace"), expected);
}

#[test]
fn fields_keep_their_places_in_whatever_order_they_are_given() {
    let _turn = fresh();
    set("current_tracer", "function");
    let model = info_span!("gaps", a = field::Empty, b = 2, c = field::Empty, d = "four");
    model.in_scope(|| {});
    let metadata = model.metadata().unwrap();
    let field = |name| metadata.fields().field(name).unwrap();
    let (a, b) = (field("a"), field("b"));
    let values: [(_, Option<&dyn tracing::Value>); 2] = [(&b, Some(&"two")), (&a, Some(&1))];
    tracing::Span::new(metadata, &metadata.fields().value_set(&values)).in_scope(|| {});
    assert_eq!(
        records("trace"),
        [r#"gaps(a=, b=2, c=, d="four") <-?"#, r#"gaps(a=1, b="two", c=, d=) <-?"#]
    );
}

#[test]
fn threads_that_enter_a_span_at_once_after_it_is_switched_on_share_one_call() {
    let _turn = fresh();
    let spans: Vec<_> = (0..200).map(|_| info_span!("shared")).collect();
    set("current_tracer", "function_graph");
    let together = std::sync::Barrier::new(3);
    let enter_all = || (together.wait(), spans.iter().for_each(|span| span.in_scope(|| {})));
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(enter_all))));
    drop(spans);
    let trace = get("trace");
    assert_eq!(trace.matches("4 polls").count(), 200, "{trace}");
}
