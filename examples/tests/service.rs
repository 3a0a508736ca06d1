//! Starts the example and types the README's commands at it, through a shell and real curl.

#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Cargo builds the examples along with the tests, unless it is told to build one test alone.
fn example() -> PathBuf {
    let path =
        std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples/service");
    assert!(path.exists(), "run `cargo test -p ftrace-examples`, which builds {}", path.display());
    path
}

struct Service {
    process: Child,
    /// All that it printed when it started.
    tour: String,
}

impl Service {
    fn start(arguments: &[&str]) -> Self {
        let mut command = Command::new(example());
        command.arg("127.0.0.1:0").args(arguments).env_remove("FTRACE").env_remove("FTRACE_TOKEN");
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(process.stdout.take().unwrap());
        let mut service = Self { process, tour: String::new() };
        while !service.tour.contains("\nendpoint: ") {
            assert_ne!(output.read_line(&mut service.tour).unwrap(), 0, "{}", service.tour);
        }
        service
    }

    fn url(&self, label: &str) -> &str {
        self.tour.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim()
    }

    /// Runs a command line, in which `localhost:7070/tracing/` stands for the real endpoint.
    fn shell(&self, line: &str) -> String {
        let line = line.replace("localhost:7070/tracing/", self.url("endpoint:"));
        let line = line.replace("curl ", "curl --disable --noproxy '*' --max-time 60 --silent ");
        String::from_utf8(Command::new("sh").args(["-c", &line]).output().unwrap().stdout).unwrap()
    }

    /// Runs the command of the tour that holds `part`.
    fn suggested(&self, part: &str) -> String {
        self.shell(
            self.tour.lines().find(|line| line.contains("curl ") && line.contains(part)).unwrap(),
        )
    }

    fn wait_for(&self, file: &str, text: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let read = self.shell(&format!("curl localhost:7070/tracing/{file}"));
            if read.contains(text) {
                return read;
            }
            assert!(Instant::now() < deadline, "{file} never held {text:?}:\n{read:.2000}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn it_prints_a_real_call_graph() {
    let service = Service::start(&["--no-load"]);
    for part in ["# tracer: function_graph", "service::handle(", "service::db::query(", " us "] {
        assert!(service.tour.contains(part), "{part} in {}", service.tour);
    }
    let answer = service.shell(&format!("curl {}", service.url("service:")));
    assert_eq!(answer, "order 1: 2 items, 3464 cents\n");
    let trace = service.shell("curl localhost:7070/tracing/trace");
    assert_eq!(trace.matches("service::foo(").count(), 2, "{trace}");
}

#[test]
fn the_pipe_streams_and_a_trigger_stops_the_trace_at_foo() {
    let service = Service::start(&[]);
    let streamed = service.shell("curl localhost:7070/tracing/trace_pipe | head -n 300");
    assert_eq!(streamed.lines().count(), 300);
    assert!(streamed.matches("service::foo(").count() > 2, "{streamed}");
    service.wait_for("trace_pipe?nonblock", "service::");

    let trigger = "echo foo:traceoff | curl -d @- localhost:7070/tracing/set_ftrace_filter";
    assert_eq!(service.shell(trigger), "");
    service.wait_for("tracing_on", "0");
    // Another thread may have been in the middle of a record.
    let trace = service.suggested("| tail");
    assert!(trace.lines().rev().take(5).any(|line| line.contains("service::foo(")), "{trace}");

    assert_eq!(service.suggested("!foo:traceoff"), "");
    assert_eq!(service.suggested("tracing_on"), "");
    service.shell("curl -d '' localhost:7070/tracing/trace");
    service.wait_for("trace", "service::render(");
}

#[test]
fn a_typo_is_answered_with_the_closest_name() {
    let service = Service::start(&["--no-load"]);
    let refusal =
        service.shell("echo hadnle | curl -d @- localhost:7070/tracing/set_ftrace_filter");
    assert!(refusal.contains("hadnle") && refusal.contains("service::handle"), "{refusal}");
}
