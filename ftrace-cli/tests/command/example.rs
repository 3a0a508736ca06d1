//! A capture of the example service under load reads exactly as the service's own files do.

use std::path::PathBuf;
use std::process::Command;

use crate::program::Program;
use crate::run::{Running, get, wait_for};

/// `cargo test --workspace` has built it already. A narrower command may not have.
fn example_service() -> PathBuf {
    let profile = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let path = profile.join("examples/service");
    if !path.exists() {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--workspace", "--example", "service"]);
        assert!(
            cargo
                .args(profile.ends_with("release").then_some("--release"))
                .status()
                .unwrap()
                .success()
        );
    }
    path
}

#[test]
fn every_report_equals_the_live_file() {
    let program = Program::start();
    let mut command = Command::new(example_service());
    command.arg("127.0.0.1:0").env_remove("FTRACE").env_remove("FTRACE_TOKEN");
    let service = Running::new(&mut command).until("endpoint: http");
    let printed = |label: &str| {
        wait_for("a whole line", || service.stdout().ends_with('\n'));
        service
            .stdout()
            .lines()
            .find_map(|line| line.strip_prefix(label))
            .unwrap()
            .trim()
            .to_owned()
    };
    let (url, shop) = (printed("endpoint:"), printed("service:"));
    let ftrace = |line: &str| {
        program.ok(&line.split_whitespace().chain(["--url", &url]).collect::<Vec<_>>())
    };
    let live = |suffix: &str| get(&format!("{url}snapshot{suffix}"));
    let assert_same = |flags: &str, output: &str, suffix: &str| {
        let report = || {
            ftrace(&format!("report a.ftrace {flags} -o {output}"));
            program.file(output)
        };
        let (mut ours, live) = (report(), live(suffix));
        // Trees show UTC, which the service corrects if its counter has drifted since the capture.
        if ours != live && suffix.starts_with("_calls") {
            let path = |name: &str| program.dir.path().join(name);
            std::fs::rename(path("a.ftrace"), path("first.ftrace")).unwrap();
            ftrace("extract -s -o a.ftrace");
            let readings = |name: &str| {
                let file = std::fs::File::open(path(name)).unwrap();
                ftrace_format::Trace::open(file).unwrap().header().wall_readings.clone()
            };
            if readings("a.ftrace") != readings("first.ftrace") {
                ours = report();
            }
            std::fs::rename(path("first.ftrace"), path("a.ftrace")).unwrap();
        }
        let report = ours;
        let lines = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let (ours, theirs) = (lines(&report), lines(&live));
        let difference = ours.lines().zip(theirs.lines()).find(|(ours, theirs)| ours != theirs);
        assert!(report == live, "snapshot{suffix} with {flags:?}: {difference:?}");
    };

    for (tracer, options) in [
        (
            "function_graph",
            [
                "funcgraph-proc,funcgraph-abstime,funcgraph-tail",
                "funcgraph-retval-hex,nofuncgraph-args,nofuncgraph-cpu",
            ],
        ),
        (
            "function",
            ["sym-offset,record-tgid,noirq-info", "latency-format,noprint-parent,sym-addr"],
        ),
    ] {
        ftrace("reset");
        ftrace(&format!("start -b 8M -p {tracer} -e db -l reconnect:stacktrace"));
        // This order reconnects, and so gives a message and a stack.
        get(&format!("{}/2000", shop.rsplit_once('/').unwrap().0));
        wait_for("the load", || ftrace("show").matches("query_done").count() > 20);
        ftrace("snapshot -s");
        ftrace("extract -s -o a.ftrace");

        let text = ftrace("report a.ftrace");
        for part in ["handle(id=2000)", "stale connection for order 2000", "table=items", " => "] {
            assert!(text.contains(part), "{part} is not in {text:.3000}");
        }
        assert_same("", "out.json", ".json");
        assert_same("", "out.dat", ".dat");
        assert_same("", "out.folded", ".folded");
        assert_same("--calls", "out.json", "_calls.json");
        assert_same("--profile", "out.txt", "_profile");
        assert_same("--profile", "out.json", "_profile.json");
        ftrace("report a.ftrace -o copy.ftrace");
        assert!(ftrace("report copy.ftrace") == text);

        let mut flags = String::new();
        for more in [""].into_iter().chain(options) {
            if !more.is_empty() {
                flags += &format!(" -O {more}");
                ftrace(&format!("start -O {}", more.replace(',', " -O ")));
                assert!(ftrace(&format!("report a.ftrace {flags}")) != text);
            }
            assert_same(&flags, "out.txt", "");
            assert_same(&format!("--calls {flags}"), "out.txt", "_calls");
        }
    }
}
