//! Running a test again in a process of its own, where the tracer is fresh.

use std::env;
use std::ffi::OsString;
use std::process::Command;

const JOB: &str = "FTRACE_TEST_JOB";

/// What the parent asked for, if this process is such a child.
pub fn job() -> Option<String> {
    env::var(JOB).ok()
}

/// A command that runs the test named `test` alone, with [`job`] set.
pub fn command(test: &str, job: &str) -> Command {
    // Under an emulator, the child needs the runner that Cargo used for this process.
    let runner = env::var("FTRACE_TEST_RUNNER").unwrap_or_default();
    let mut words: Vec<OsString> = runner.split_whitespace().map(Into::into).collect();
    words.push(env::current_exe().unwrap().into());
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(["--exact", test, "--nocapture"]).env(JOB, job);
    command.env_remove("FTRACE").env_remove("FTRACE_TOKEN");
    command
}

/// Runs `command` to its end. The error is all that it printed.
pub fn run(command: &mut Command) -> Result<(), String> {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    if output.status.success() && printed.contains(" 1 passed") { Ok(()) } else { Err(printed) }
}

/// Runs `body` in a child with the variables `variables`. Call it from the test's own thread.
pub fn isolated(variables: &[(&str, &str)], body: impl FnOnce()) {
    if job().is_some() {
        return body();
    }
    let mut command = command(std::thread::current().name().unwrap(), "isolated");
    run(command.envs(variables.iter().copied())).unwrap_or_else(|printed| panic!("{printed}"));
}
