//! Against a program that bridges `tracing`, where a pattern may match nothing yet.

use std::process::Command;

use crate::program::{Program, read, settings, write};
use crate::run::Running;

#[test]
fn a_pattern_that_matches_nothing_yet_is_reported_and_restored() {
    // A layer changes what the whole process accepts, so this runs in a process of its own.
    if std::env::var_os("FTRACE_TEST_CHILD").is_none() {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
        Running::new(command.env("FTRACE_TEST_CHILD", "1")).wait().succeeded();
        return;
    }
    let (program, _layer) = (Program::start(), ftrace_sdk::bridges::Layer::new());
    write("set_ftrace_filter", "later_* !later_b");
    write("set_event", "hyper:*");
    let before = settings();
    let refused = program.run(&["start", "-l", "handle", "-e", "shop:paid", "-f", "n > 1"]);
    assert!(
        refused.code != Some(0) && refused.stderr.contains("only after it has run"),
        "{refused:?}"
    );
    assert_eq!(settings(), before);

    let said =
        program.run(&["start", "-l", "hnadle", "-e", "shop:*", "-e", "db:*"]).succeeded().stderr;
    assert!(said.contains("no function matches \"hnadle\"; closest: app::handle"), "{said}");
    assert!(said.contains("no event matches \"shop:*\""), "{said}");
    assert!(read("set_event").ends_with("shop:*\ndb:*\ndb:query_done\n"));
}
