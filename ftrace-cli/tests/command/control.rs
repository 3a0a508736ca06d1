//! The commands that return at once.

use crate::program::{Program, handle, read, settings, write};

#[test]
fn list_finds_names() {
    let program = Program::start();
    assert!(program.ok(&["list", "-t"]).contains("function_graph"));
    assert_eq!(program.ok(&["list", "-f", "DB::"]), "app::db::query\n");
    let fields = program.ok(&["list", "-e", "^db:", "-F"]);
    assert!(fields.starts_with("db:query_done\n") && fields.contains(" rows\n"), "{fields}");
    assert!(program.ok(&["list"]).contains("functions:\n  app::"));
    program.run(&["list", "-f", "nothing"]).failed(1, "no functions match");
}

#[test]
fn start_stop_show_and_reset() {
    let program = Program::start();
    let defaults = settings();
    program.ok(&["start", "-l", "query"]);
    handle(1);
    program.ok(&["stop"]);
    handle(2);
    let trace = program.ok(&["show"]);
    assert_eq!(trace, read("trace"));
    assert_eq!(trace.matches("app::db::query <-app::handle").count(), 1, "{trace}");

    program.ok(&["start"]);
    handle(3);
    assert_eq!(program.ok(&["show"]).matches("app::db::query").count(), 2);
    program.ok(&["reset"]);
    assert_eq!(settings(), defaults);
}

#[test]
fn a_new_choice_replaces_the_old_one() {
    let program = Program::start();
    program.ok(&["start", "-g", "handle", "-n", "query", "-e", "query_done", "-f", "rows > 5"]);
    assert_eq!(read("current_tracer"), "function_graph\n");
    program.ok(&["start", "-e", "db"]);
    handle(1);
    let trace = program.ok(&["show"]);
    assert!(trace.contains("rows=1") && !trace.contains("app::handle"), "{trace}");
    assert!(!read("set_ftrace_notrace").contains("query"));
}

#[test]
fn a_filter_belongs_to_the_event_before_it() {
    let program = Program::start();
    program.ok(&[
        "start",
        "-e",
        "query_done",
        "-f",
        "rows > 1",
        "-f",
        "rows < 3",
        "-e",
        "cache:miss",
    ]);
    (1..=3).for_each(handle);
    let trace = program.ok(&["show"]);
    assert!(trace.contains("rows=2"), "{trace}");
    assert_eq!([" query_done:", " miss:"].map(|name| trace.matches(name).count()), [1, 3]);
    program.run(&["start", "-f", "query"]).failed(2, "needs an -e before it");
}

#[test]
fn a_refused_start_changes_nothing() {
    let program = Program::start();
    program.ok(&["start", "-l", "handle", "-l", "query:stacktrace:900", "-e", "cache"]);
    write("trace_marker", "precious");
    let before = settings();
    for (last, sentence) in [
        (["-p", "functoin"], "functoin"),
        (["-n", "hadnle"], "app::handle"),
        (["-f", "rosw > 1"], "rosw"),
        (["-O", "nonsense"], "nsense"),
        (["-l", "query:explode"], "explode"),
    ] {
        let flags =
            ["start", "-l", "query", "-l", "query:stacktrace", "-e", "db", "-R", "traceoff"];
        program.run(&[&flags[..], &last].concat()).failed(1, sentence);
        assert_eq!(settings(), before, "{last:?}");
        assert!(read("trace").contains("precious"), "{last:?}");
    }
    program.run(&["start", "-B", "side", "-l", "hadnle"]).failed(1, "hadnle");
    assert!(ftrace_sdk::fs::list("instances").unwrap().is_empty());
}

#[test]
fn stat_shows_what_is_set() {
    let program = Program::start();
    program.ok(&[
        "start",
        "-l",
        "query",
        "-e",
        "db",
        "-f",
        "rows > 5",
        "-R",
        "traceoff if rows > 99",
    ]);
    handle(6);
    let stat = program.ok(&["stat"]).split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "tracer function recording on records 2 in the buffer, 0 read, 0 lost",
        "set_ftrace_filter app::db::query events db:query_done if rows > 5",
        "db:query_done triggers traceoff",
    ] {
        assert!(stat.contains(part), "{stat}");
    }
}

#[test]
fn snapshots() {
    let program = Program::start();
    write("trace_marker", "set aside");
    program.ok(&["snapshot", "-s"]);
    assert!(program.ok(&["snapshot"]).contains("set aside"));
    assert!(program.ok(&["show", "-s"]).contains("set aside"));
    assert!(program.ok(&["extract", "-s", "-o", "-"]).contains("set aside"));
    assert!(!program.ok(&["show"]).contains("set aside"));
    program.ok(&["snapshot", "-r"]);
    assert!(!program.ok(&["snapshot"]).contains("set aside"));
    program.ok(&["snapshot", "-f"]);
    assert!(program.ok(&["snapshot"]).contains("freed"));
}

#[test]
fn extract_goes_by_the_extension() {
    let program = Program::start();
    program.ok(&["start", "-p", "function_graph"]);
    handle(1);
    program.ok(&["extract"]);
    assert_eq!(program.file("trace.dat"), ftrace_sdk::fs::read("trace.dat").unwrap());
    for (name, file) in [("a.JSON", "trace.json"), ("a.folded", "trace.folded"), ("a.txt", "trace")]
    {
        program.ok(&["extract", "-o", name]);
        assert_eq!(program.text(name), read(file));
        assert!(program.text(name).contains("app::db::query"));
    }
    program.run(&["extract", "-o", "nowhere/a"]).failed(1, "there is no directory");
    assert_eq!(program.files().len(), 4);
}

#[test]
fn instances() {
    let program = Program::start();
    program.run(&["show", "-B", "side"]).failed(1, "there is no instances/side");
    program.ok(&["start", "-B", "side", "-l", "query"]);
    handle(1);
    assert!(program.ok(&["show", "-B", "side"]).contains("app::db::query"));
    assert!(program.ok(&["stat", "-B", "side"]).contains("app::db::query"));
    assert!(!program.ok(&["show"]).contains("app::db::query"));
    program.ok(&["reset", "-B", "side"]);
    assert_eq!(read("instances/side/current_tracer"), "nop\n");
    program.ok(&["reset", "-B", "side", "-d"]);
    assert!(!program.ok(&["stat"]).contains("side"));
}

#[test]
fn completions_know_the_flags() {
    assert!(Program::start().ok(&["completions", "bash"]).contains("--max-graph-depth"));
}
