//! What programs do once `cargo ftrace` has built them.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::TREE;
use crate::project::{Project, Service, graph, succeed, text};

/// The function tracer, the graph's leaf path, and its general path.
const SETTINGS: [&str; 4] =
    ["", "ftrace=function", "ftrace=function_graph", "ftrace=function_graph max_graph_depth=999"];

#[test]
#[ignore = "builds the tracer"]
fn a_program_is_traced_and_does_as_it_does_untraced() {
    let project = Project::new();
    let scenarios = ["tree", "registers", "caught", "backtrace", "flags", "panic"];
    for (profile, directory) in [("dev", "debug"), ("release", "release")] {
        let build = format!("--bin app --profile {profile}");
        succeed(
            project.cargo(&format!("build {build}")).env("CARGO_PROFILE_RELEASE_STRIP", "none"),
        );
        let lock = project.read("Cargo.lock");
        let mut run = project.ftrace(&format!("run --locked {build} tree"));
        assert_eq!(project.graph(&mut run, "app::root"), TREE);
        assert_eq!(project.read("Cargo.lock"), lock);

        let outcome = |directory: String, settings: &str| {
            let mut app = project.command(project.root.join(directory).join("app"));
            let output = app.args(scenarios).env("FTRACE", settings).output().unwrap();
            // The message of a panic may have the thread's id.
            let panics = text(&output.stderr).replace(|c: char| c.is_ascii_digit(), "");
            (output.status.code(), text(&output.stdout), panics)
        };
        let untraced = outcome(format!("target/{directory}"), "");
        assert!(untraced.0 == Some(101) && untraced.1.contains("\"app::frames\", \"app::main\""));
        for settings in SETTINGS {
            assert_eq!(outcome(format!("target/ftrace/{directory}"), settings), untraced);
        }
    }
    let caught = project.graph(&mut project.ftrace("run --release caught"), "app::passes_on");
    assert!(caught.ends_with("} /* app::passes_on (panicked) */\n"), "{caught}");
}

#[test]
#[ignore = "builds the tracer"]
fn lto_and_aborting_panics_keep_every_function() {
    let project = Project::new();
    assert_eq!(project.graph(&mut project.ftrace("run --profile fat tree"), "app::root"), TREE);
}

#[test]
#[ignore = "builds the tracer"]
fn tests_and_benchmarks_are_traced() {
    let project = Project::new();
    assert_eq!(project.graph(&mut project.ftrace("test --bin app sums"), "app::root"), TREE);
    let mut bench = project.ftrace("bench --bench plain --profile dev");
    assert_eq!(project.graph(&mut bench, "helper::leaf"), "helper::leaf();\n");
}

#[test]
#[ignore = "builds the tracer"]
fn the_endpoint_serves_and_the_programs_end_is_the_commands() {
    let project = Project::new();
    let mut service = Service::start(&mut project.ftrace("run serve"));
    let functions = service.ftrace("list -f");
    assert!(functions.contains("helper::leaf\n"), "{functions}");
    assert!(!functions.contains("ftrace") && !functions.contains("tokio"), "{functions}");
    service.ftrace("start -p function_graph -g app::root -n black_box");
    assert_eq!(service.ask(), "89\n");
    assert_eq!(graph(&service.ftrace("show")), TREE);

    let mut second = project.ftrace("run -q -- --config --help exit");
    let second = second.env("FTRACE_LISTEN", &service.url).output().unwrap();
    assert_eq!((second.status.code(), &*text(&second.stdout)), (Some(42), "--config\n--help\n"));
    assert!(text(&second.stderr).starts_with("ftrace: no endpoint at 127.0.0.1:"));

    kill(Pid::from_raw(service.child.id() as i32), Signal::SIGTERM).unwrap();
    // Not `wait` at once, which would close the program's input.
    let input = service.child.stdin.take();
    assert_eq!(service.child.wait().unwrap().signal(), Some(Signal::SIGTERM as i32));
    drop(input);
}

#[test]
#[ignore = "builds the tracer"]
fn a_program_that_has_the_sdk_has_one_tracer() {
    let project = Project::with_sdk();
    let mut service = Service::start(&mut project.ftrace("run"));
    service.ftrace("start -p function_graph -g traced::root");
    assert_eq!(service.ask(), "2 function_graph\n");
    let expected = "traced::root() {\n  inner::marked(n=1) {\n    inner::plain();\n  }\n}\n";
    assert_eq!(graph(&service.ftrace("show")), expected);
    let tested = succeed(&mut project.ftrace("test --doc -p inner"));
    assert!(text(&tested.stdout).contains("1 passed"));
}
