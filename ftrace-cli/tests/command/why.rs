//! `why`, on a running program and on a capture.

use std::time::Duration;

use ftrace_sdk::traced;

use crate::program::{Program, query, write};

#[traced(name = "app::reconnect")]
fn reconnect() {
    std::thread::sleep(Duration::from_millis(300));
}

#[traced(name = "app::serve")]
fn serve(is_stale: bool) {
    if is_stale {
        reconnect();
    }
    query(1);
}

/// Many quick requests, and one that takes a slow path.
fn serve_requests() {
    (0..301).for_each(|number| serve(number == 300));
}

#[test]
fn without_keeping_the_buffer_is_explained_and_the_way_to_keep_is_given() {
    let program = Program::start();
    let idle = program.run(&["why"]).succeeded().stderr;
    assert!(
        idle.contains(&format!("curl -d function_graph {}/tracing/current_tracer", program.url))
    );

    write("current_tracer", "function_graph");
    serve_requests();
    let ended = program.run(&["why", program.url.trim_start_matches("http://")]).succeeded();
    assert!(ended.stderr.ends_with(&format!("  curl -d 1 {}/tracing/kept/enable\n", program.url)));
    for part in ["app::serve", "301 requests", "app::reconnect"] {
        assert!(ended.stdout.contains(part), "{ended:#?}");
    }
}

#[test]
fn any_capture_is_explained_and_flags_narrow_it() {
    let mut program = Program::start();
    write("current_tracer", "function_graph");
    serve_requests();
    program.ok(&["extract", "-o", "a.ftrace"]);
    program.go_away();
    let why = |flags: &[&str]| program.ok(&[&["why", "a.ftrace"], flags].concat());
    for flags in
        [&[][..], &["--since", "1H ago", "--root", "*::serve", "--min", "200 ms"], &["--json"]]
    {
        assert!(why(flags).contains("app::reconnect"), "{flags:?}: {}", why(flags));
    }
    for flags in [&["--failed"][..], &["--root", "other"], &["--min", "1h"], &["--until", "1h"]] {
        assert!(!why(flags).contains("app::reconnect"), "{flags:?}: {}", why(flags));
    }
    assert!(serde_json::from_str::<serde_json::Value>(&why(&["--json"])).unwrap().is_object());
    program.run(&["why", "a.ftrace", "--min", "20"]).failed(1, "--min needs a duration");
    program.run(&["why", "a.ftrace", "--tree", "kept/8f31"]).failed(1, "no kept request has");
    program.run(&["report", "a.ftrace", "--kept"]).failed(1, "holds no kept requests");
}
