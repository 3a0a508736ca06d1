//! `overhead_budget` and `muted_functions` as files.

use ftrace_sdk::fs;

use super::*;
use crate::support::{fresh, passes_in_child};

#[test]
fn the_budget_is_taken_as_people_write_it() {
    let _turn = fresh();
    assert_eq!(get("overhead_budget"), "0\n");
    assert_eq!(get("muted_functions"), "# nothing is muted: overhead_budget is 0\n");
    let forms = [
        ("3", "3"),
        ("3%", "3"),
        (" 2.5 % \r", "2.5"),
        (".5", "0.5"),
        ("0.0%", "0"),
        ("100", "100"),
    ];
    for (written, read) in forms {
        set("overhead_budget", written);
        assert_eq!(get("overhead_budget").trim(), read);
    }
    let mistakes = [
        ("101", "the most is 100"),
        ("-1", "not a percentage"),
        ("3ms", "not a percentage"),
        ("0,5", "decimal mark is a point"),
        ("0.0001", "the least is 0.001"),
        ("", "nothing was written"),
    ];
    for (written, cause) in mistakes {
        let error = fs::write("overhead_budget", written).unwrap_err().to_string();
        assert!(error.contains(cause), "{written}: {error}");
    }
    assert_eq!(get("overhead_budget"), "100\n");
    assert!(get("muted_functions").contains("neither function nor function_graph"));
}

#[test]
fn always_on_sets_a_budget_of_three() {
    passes_in_child(&[("FTRACE", "always_on")], || assert_eq!(get("overhead_budget"), "3\n"));
}

#[test]
fn the_variable_overrides_that() {
    for variable in ["always_on overhead_budget=0.5%", "overhead_budget=0.5 % always_on"] {
        passes_in_child(&[("FTRACE", variable)], || {
            ftrace_sdk::always_on();
            assert_eq!(get("overhead_budget"), "0.5\n");
        });
    }
}

#[test]
fn muted_functions_gives_rates_and_admits_a_budget_that_cannot_be_met() {
    let _turn = governed(LEAST);
    mute_both();
    work_until("it says so", request, || get("muted_functions").contains("cannot be met"));
    let text = get("muted_functions");
    assert!(text.contains("# estimated cost: ") && text.contains("roots"), "{text}");
    for row in text.lines().filter(|line| !line.starts_with('#')) {
        let mut numbers =
            row.split_whitespace().take(3).map(|it| it.trim_end_matches('%').parse::<f64>());
        assert!(numbers.all(|number| number.unwrap() > 0.0), "{text}");
    }
}
