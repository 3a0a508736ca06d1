//! Keeping requests in a program that has no root.

use crate::service::{audit, parse, start};
use crate::support::{get, set};

#[test]
fn outermost_calls_are_the_requests_until_there_is_a_root() {
    let service = start();
    let labels = || {
        let summary = get("kept/summary");
        let lines = summary.lines().filter(|line| line.starts_with("calls::"));
        let mut labels: Vec<_> =
            lines.map(|it| it.split_whitespace().take(2).collect::<Vec<_>>().join(" ")).collect();
        labels.sort();
        labels
    };
    let run = || {
        parse(1);
        parse(2);
        service.0.block_on(audit(3));
    };
    set("kept/enable", "1");
    run();
    assert_eq!(labels(), ["calls::service::audit 1", "calls::service::parse 2"]);
    set("set_root_function", "audit");
    run();
    assert_eq!(labels(), ["calls::service::audit 2", "calls::service::parse 2"]);
}
