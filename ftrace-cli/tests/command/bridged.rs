//! Against a program that bridges `tracing`, where a pattern may match nothing yet.

use std::process::Command;

use nix::sys::signal::Signal::SIGKILL;
use tracing_subscriber::layer::SubscriberExt;

use crate::program::{Program, handle, read, settings, write};
use crate::run::{Running, wait_for};

#[test]
fn a_pattern_that_matches_nothing_yet_is_reported_and_restored() {
    // A layer changes what the whole process accepts, so this runs in a process of its own.
    ftrace_test_support::child::passes_in_child(&[], report_and_restore_patterns);
}

fn report_and_restore_patterns() {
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

    write("kept/enable", "1");
    write("set_root_function", "hnadle");
    let said = program.run(&["why"]).succeeded().stderr;
    assert!(said.contains("set_root_function: not run yet, or mistyped"), "{said}");
}

/// Once tracing is on and a first call is consumed, it runs a span for the first time.
fn be_a_service_with_a_late_span() {
    let subscriber = tracing_subscriber::registry().with(ftrace_sdk::bridges::Layer::new());
    let _default = tracing::subscriber::set_default(subscriber);
    eprintln!("{} is served", ftrace_http::serve("127.0.0.1:0").unwrap().local_addr());
    wait_for("the recording", || read("current_tracer") != "nop\n" && read("tracing_on") == "1\n");
    handle(1);
    wait_for("a read", || crate::program::stat("read events") > 0);
    tracing::info_span!("a_late_span").in_scope(|| write("trace_marker", "inside"));
    write("trace_marker", "all is done");
    wait_for("the kill", || false);
}

/// Records that service to `output`, and kills it.
fn record_until_killed(program: &Program, output: &str) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "bridged::a_late_span_has_its_name_though_the_program_is_killed"]);
    command.arg("--nocapture").env("BE_THE_SERVICE", "1").env_remove("FTRACE");
    let service = Running::new(command.env_remove("FTRACE_TOKEN")).until(" is served");
    let url = service.stderr().split(' ').next().unwrap().to_owned();
    let recording = program.spawn(&["record", "-p", "function_graph", "-o", output, "--url", &url]);
    wait_for("the last record on disk", || program.has_spooled("all is done"));
    service.signal(SIGKILL);
    recording.wait().failed(1, "the recording ended early");
}

#[test]
fn a_late_span_has_its_name_though_the_program_is_killed() {
    if std::env::var_os("BE_THE_SERVICE").is_some() {
        return be_a_service_with_a_late_span();
    }
    let program = Program::start();
    record_until_killed(&program, "a.folded");
    let stacks = program.text("a.folded");
    assert!(stacks.contains("a_late_span ") && stacks.contains("app::handle;"), "{stacks}");
}

#[test]
#[ignore = "needs trace-cmd"]
fn trace_cmd_names_a_late_span_though_the_program_is_killed() {
    let program = Program::start();
    record_until_killed(&program, "trace.dat");
    let mut command = Command::new("trace-cmd");
    let report = Running::new(command.arg("report").current_dir(&program.dir)).wait().succeeded();
    assert_eq!(report.stdout.matches("a_late_span() {").count(), 1, "{report:#?}");
}
