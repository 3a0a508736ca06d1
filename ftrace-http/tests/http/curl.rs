//! Running curl, and an endpoint to run it against.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use ftrace_sdk::fs;

use crate::support::PATIENCE;
use crate::support::client::Reply;

/// The URL of `path` on the endpoint that most tests share.
pub fn url(path: &str) -> String {
    static ROOT: LazyLock<String> =
        LazyLock::new(|| root(&ftrace_http::serve("127.0.0.1:0").unwrap()));
    format!("{}{path}", *ROOT)
}

pub fn root(endpoint: &ftrace_http::Endpoint) -> String {
    format!("http://127.0.0.1:{}/tracing/", endpoint.local_addr().port())
}

/// An instance for one test, so that tests can share the process.
pub struct Instance(String);

impl Instance {
    pub fn new(name: &str) -> Self {
        let path = format!("instances/{name}");
        fs::mkdir(&path).unwrap();
        Self(path)
    }

    pub fn path(&self, file: &str) -> String {
        format!("{}/{file}", self.0)
    }

    pub fn url(&self, file: &str) -> String {
        url(&self.path(file))
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(&self.path(file)).unwrap()
    }

    pub fn mark(&self, text: &str) {
        fs::write(&self.path("trace_marker"), text).unwrap();
    }
}

fn spawn(arguments: &[&str]) -> Child {
    Command::new("curl")
        .args(["--disable", "--silent", "--show-error", "--noproxy", "*"])
        .args(["--max-time", &PATIENCE.as_secs().to_string()])
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("these tests need curl")
}

pub fn curl(arguments: &[&str]) -> Reply {
    curl_with_input(b"", arguments)
}

pub fn curl_with_input(input: &[u8], arguments: &[&str]) -> Reply {
    let mut curl = spawn(&[&["--include"], arguments].concat());
    // curl stops reading once the request is refused.
    let _ = curl.stdin.take().unwrap().write_all(input);
    let output = curl.wait_with_output().unwrap();
    assert!(output.status.success(), "curl {arguments:?}: {}", output.status);
    Reply::parse(&output.stdout)
}

#[track_caller]
pub fn assert_refused(reply: &Reply, status: u16, errno: &str) {
    assert_eq!((reply.status, reply.errno()), (status, Some(errno)), "{reply:?}");
    assert!(reply.is_refusal(), "{reply:?}");
}

/// `curl -N`, which is killed when this is dropped.
pub struct Follower {
    curl: Child,
    output: BufReader<ChildStdout>,
}

impl Follower {
    pub fn new(url: &str) -> Self {
        Self::with(&[], url)
    }

    pub fn with(arguments: &[&str], url: &str) -> Self {
        let mut curl = spawn(&[arguments, &["--no-buffer", "--fail", url]].concat());
        let output = BufReader::new(curl.stdout.take().unwrap());
        Self { curl, output }
    }

    /// Reads up to the first line that holds `text`, and returns all that it read.
    pub fn read_through(&mut self, text: &str) -> String {
        let mut read = String::new();
        loop {
            let start = read.len();
            assert_ne!(self.output.read_line(&mut read).unwrap(), 0, "ended before {text:?}");
            if read[start..].contains(text) {
                return read;
            }
        }
    }

    pub fn exit_code(mut self) -> Option<i32> {
        self.curl.wait().unwrap().code()
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let _ = self.curl.kill();
        let _ = self.curl.wait();
    }
}
