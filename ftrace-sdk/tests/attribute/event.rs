//! `#[derive(Event)]` and `trace_event!`.

use std::borrow::Cow;
use std::time::Duration;

use ftrace_sdk::{Event, fs, trace_event};

use crate::trace::{block_on, texts, untraced};

#[derive(Event)]
#[event(system = "db")]
struct QueryDone<'a> {
    table: &'a str,
    rows: u64,
}

#[derive(Event)]
#[event(name = "every-kind")]
#[event(print = "{small:#x} {type:.2} {on} [{owned:>4}] {cow:?} {bytes:02x?} {array:?} {took:?}")]
struct Printed<'a, 'b: 'a> {
    small: i8,
    unprinted: usize,
    r#type: f32,
    on: bool,
    owned: String,
    cow: Cow<'a, str>,
    bytes: &'b [u8],
    array: [u8; 2],
    took: Duration,
}

fn printed(took: Duration) -> Printed<'static, 'static> {
    Printed {
        small: -1,
        unprinted: 0,
        r#type: 0.5,
        on: true,
        owned: "ab".to_owned(),
        cow: "c".into(),
        bytes: &[1, 255],
        array: [2, 3],
        took,
    }
}

#[test]
fn events_are_listed_before_they_fire() {
    let listed = fs::read_to_string("available_events").unwrap();
    for name in ["db:query_done", "attribute:every-kind"] {
        assert!(listed.lines().any(|line| line == name), "{listed}");
    }
}

#[test]
fn a_format_can_name_a_constant() {
    const LIMIT: &str = "{9}";
    #[derive(Event)]
    #[event(print = "{used} of {LIMIT:>4}, {{{used}}}")]
    struct Quota {
        used: u8,
    }
    let texts = texts(&[("set_event", "quota")], || trace_event!(Quota { used: 3 }));
    assert_eq!(texts, ["quota: 3 of  {9}, {3}"]);
}

#[test]
fn fields_are_printed_by_name() {
    let texts = texts(&[("set_event", "db:query_done")], || {
        let table = "users";
        trace_event!(QueryDone { table, rows: 3 });
        block_on(async {
            trace_event!(QueryDone { table: &table.repeat(2), rows: async { 4 }.await });
        });
    });
    assert_eq!(texts, ["query_done: table=users rows=3", "query_done: table=usersusers rows=4"]);
}

#[test]
fn an_own_format_sees_each_field_as_its_type_and_a_duration_is_a_time() {
    let settings = [
        ("events/attribute/every-kind/filter", "took > 1ms && type < 1"),
        ("set_event", "every-kind"),
    ];
    let texts = texts(&settings, || {
        for micros in [900, 1500] {
            trace_event!(printed(Duration::from_micros(micros)));
        }
    });
    assert_eq!(texts, [r#"every-kind: 0xff 0.50 true [  ab] "c" [01, ff] [2, 3] 1.5ms"#]);
}

#[test]
fn nothing_is_evaluated_while_off() {
    let mut rows = 1..;
    untraced(|| trace_event!(QueryDone { table: "", rows: rows.next().unwrap() }));
    assert_eq!(rows.start, 1);
}
