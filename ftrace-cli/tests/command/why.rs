//! `why`, on a running program and on a capture.

use std::time::Duration;

use ftrace_sdk::traced;

use crate::program::{Program, query, read, write};
use crate::run::{Running, get, wait_for};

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
    for flags in [
        &[][..],
        &["--since", "1H ago", "--root", "*::serve", "--min", "200 ms"],
        &["--since", "-10m", "--root", "serve"],
        &["--json"],
    ] {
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

#[test]
fn kept_requests_are_explained_after_the_buffer_has_lost_them() {
    let program = Program::start();
    write("current_tracer", "function_graph");
    write("kept/enable", "1");
    assert!(program.run(&["why"]).succeeded().stderr.contains("there is no root"));
    write("set_root_function", "serve");
    let stat = program.ok(&["stat"]).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(stat.contains("set_root_function app::serve keeping on"), "{stat}");
    serve_requests();
    wait_for("the slow request", || read("kept/calls").contains("app::reconnect"));
    write("trace", "");
    let ended = program.run(&["why", "--since", "10m"]).succeeded();
    assert!(ended.stderr.is_empty() && ended.stdout.contains("app::serve"), "{ended:#?}");

    write("kept/enable", "0");
    let kept = |file: &str| get(&format!("{}/tracing/kept/{file}", program.url));
    std::fs::write(program.dir.path().join("a.ftrace"), kept("calls.ftrace")).unwrap();
    assert_eq!(program.ok(&["report", "a.ftrace", "--kept"]).as_bytes(), kept("calls"));
    assert_eq!(program.ok(&["report", "a.ftrace", "--calls"]).as_bytes(), kept("calls"));
    assert!(program.ok(&["report", "a.ftrace", "--profile"]).contains("app::reconnect"));
    assert!(program.ok(&["diff", "a.ftrace", "a.ftrace"]).contains("\napp::serve   "));
    for output in ["a.txt", "a.json", "a.folded", "a.dat"] {
        let ended = program.run(&["report", "a.ftrace", "-o", output]).succeeded();
        let bytes = std::fs::read(program.dir.path().join(output)).unwrap();
        assert!(ended.stderr.contains("only kept requests"), "{ended:#?}");
        assert!(String::from_utf8_lossy(&bytes).contains("app::reconnect"), "{output}");
    }
    let view = Running::new(&mut program.command(&["view", "a.ftrace"])).until("Ctrl-C");
    let shown = |file: &str| String::from_utf8(get(&(view.stdout().trim().to_owned() + file)));
    for file in ["trace.json", "trace_calls.json", "trace_profile.json"] {
        assert!(shown(file).unwrap().contains("app::reconnect"), "{file}");
    }
    let live = String::from_utf8(kept("summary?root=*%3A%3Aserve&limit=1&nonblock")).unwrap();
    let local = program.ok(&["why", "a.ftrace", "--root", "*::serve", "--limit", "1"]);
    // The first line has the time of the read.
    assert_eq!(local.split_once('\n').unwrap().1, live.split_once('\n').unwrap().1);
    assert!(local.contains("301 requests") && local.contains("app::reconnect"), "{local}");

    let trees: serde_json::Value = serde_json::from_slice(&kept("calls.json?limit=1")).unwrap();
    assert_eq!(trees["trees"].as_array().unwrap().len(), 1);
    let id = trees["trees"][0]["id"].as_str().unwrap();
    let ended = program.run(&["why", "--tree", &format!("kept/{id}")]).succeeded();
    assert!(ended.stderr.contains("recent requests are missing"), "{ended:#?}");
    assert_eq!(ended.stdout.as_bytes(), kept(id));
}
