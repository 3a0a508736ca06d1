//! Child processes, whose output can be watched while they run.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ftrace_test_support::holds_within;
pub use ftrace_test_support::wait_until as wait_for;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn new(command: &mut Command) -> Self {
        Self::start(command, None)
    }

    pub fn writing_to(command: &mut Command, stdout: impl Into<Stdio>) -> Self {
        Self::start(command, Some(stdout.into()))
    }

    fn start(command: &mut Command, output: Option<Stdio>) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stderr(stderr.reopen().unwrap());
        command.stdout(output.unwrap_or_else(|| stdout.reopen().unwrap().into()));
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        std::fs::read_to_string(&self.stderr).unwrap()
    }

    /// Waits until `text` is on either output.
    #[track_caller]
    pub fn until(mut self, text: &str) -> Self {
        wait_for(text, || {
            let ended = self.child.try_wait().unwrap().is_some();
            let found = self.stdout().contains(text) || self.stderr().contains(text);
            assert!(found || !ended, "ended without {text:?}: {}", self.stderr());
            found
        });
        self
    }

    #[track_caller]
    pub fn signal(mut self, signal: Signal) -> Ended {
        self.send(signal);
        self.wait()
    }

    pub fn send(&mut self, signal: Signal) {
        if self.child.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
        }
    }

    #[track_caller]
    pub fn wait(mut self) -> Ended {
        wait_for("the end of a process", || self.child.try_wait().unwrap().is_some());
        let code = self.child.wait().unwrap().code();
        Ended { code, stdout: self.stdout(), stderr: self.stderr() }
    }
}

/// After a failed test, a mount still has to be undone, so ask before killing.
impl Drop for Running {
    fn drop(&mut self) {
        self.send(Signal::SIGCONT);
        self.send(Signal::SIGTERM);
        holds_within(Duration::from_secs(5), || self.child.try_wait().is_ok_and(|s| s.is_some()));
        let _ = self.child.kill();
    }
}

impl Ended {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn failed(self, code: i32, sentence: &str) {
        assert!(self.code == Some(code) && self.stderr.contains(sentence), "{self:#?}");
    }
}

/// The body of a response that has to succeed.
#[track_caller]
pub fn get(url: &str) -> Vec<u8> {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    agent.get(url).call().unwrap().into_body().with_config().read_to_vec().unwrap()
}
