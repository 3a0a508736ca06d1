//! A client of the endpoint that acts at random. It knows only the files that it finds listed.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use fastrand::Rng;

use crate::support::client::{Reply, Tracing, send};
use crate::values::Values;

/// The files that decide most of what is recorded get a larger share of the writes.
const FAVOURITES: &[&str] = &[
    "current_tracer",
    "tracing_on",
    "set_ftrace_filter",
    "buffer_size_kb",
    "snapshot",
    "events/shop/answered/enable",
    "events/shop/answered/trigger",
];
const INSTANCES: [&str; 3] = ["instances/a/", "instances/b/", "instances/c/"];

#[derive(Debug, Default)]
pub struct Tally {
    pub accepted: u64,
    pub refused: u64,
}

impl Tally {
    pub fn plus(self, other: Self) -> Self {
        Self { accepted: self.accepted + other.accepted, refused: self.refused + other.refused }
    }
}

pub struct Operator {
    tracing: Tracing,
    rng: Rng,
    files: Vec<String>,
    values: Values,
    stalled: Vec<TcpStream>,
    tally: Tally,
}

impl Operator {
    pub fn new(tracing: Tracing, rng: Rng) -> Self {
        let mut values = Values::default();
        values.tracers =
            tracing.read("available_tracers").body.split_whitespace().map(Into::into).collect();
        let files = files_under(tracing, "");
        Self { tracing, rng, files, values, stalled: Vec::new(), tally: Tally::default() }
    }

    /// Writes to its share of the files, however long that takes, then acts at random until `end`.
    pub fn run(mut self, number: usize, operators: usize, end: Instant) -> Tally {
        for path in self.files.clone().iter().skip(number).step_by(operators) {
            self.write(path);
        }
        while Instant::now() < end {
            self.act();
        }
        self.tally
    }

    fn act(&mut self) {
        let instance = INSTANCES[self.rng.usize(..INSTANCES.len())];
        let directory = if self.rng.u8(..3) == 0 { instance } else { "" };
        let any = format!("{directory}{}", self.rng.choice(&self.files).unwrap());
        let favourite = format!("{directory}{}", self.rng.choice(FAVOURITES).unwrap());
        let outputs =
            self.files.iter().filter(|f| f.starts_with("trace") || f.starts_with("snapshot"));
        let output =
            format!("{directory}{}", self.rng.choice(outputs.collect::<Vec<_>>()).unwrap());
        match self.rng.u8(..100) {
            0..30 => self.write(&any),
            30..60 => self.write(&favourite),
            60..80 => self.read(&any),
            80..83 => self.read(&output),
            83..88 => self.change("PUT", instance, b""),
            88..90 => self.change("DELETE", instance, b""),
            90..93 => self.stall(&output),
            93..95 => self.stall(&format!("{directory}trace_pipe")),
            95..97 => self.stalled.clear(),
            _ => self.leave_early(&favourite),
        }
    }

    fn write(&mut self, path: &str) {
        let value = self.values.for_file(&mut self.rng, path);
        let method = if self.rng.bool() { "POST" } else { "PATCH" };
        self.change(method, path, &value);
    }

    fn change(&mut self, method: &str, path: &str, body: &[u8]) {
        let reply = self.tracing.request(method, path, body);
        self.judge(path, &reply);
    }

    fn read(&mut self, path: &str) {
        let reply = self.tracing.read(path);
        self.judge(path, &reply);
        self.values.learn(&mut self.rng, &reply.body);
    }

    /// Takes the response's first byte, and leaves the rest waiting.
    fn stall(&mut self, path: &str) {
        let mut stream = send(self.tracing.0, "GET", &format!("/tracing/{path}"), b"");
        stream.read_exact(&mut [0]).unwrap_or_else(|error| panic!("no answer for {path}: {error}"));
        self.stalled.push(stream);
        self.stalled.drain(..self.stalled.len().saturating_sub(3));
    }

    /// Disconnects somewhere inside a request, or right after it.
    fn leave_early(&mut self, path: &str) {
        let request = format!("POST /tracing/{path} HTTP/1.1\r\nContent-Length: 1\r\n\r\n1");
        let sent = if self.rng.bool() { request.len() } else { self.rng.usize(..request.len()) };
        TcpStream::connect(self.tracing.0).unwrap().write_all(&request.as_bytes()[..sent]).unwrap();
    }

    fn judge(&mut self, path: &str, reply: &Reply) {
        if reply.is_success() {
            self.tally.accepted += 1;
        } else {
            assert!(reply.is_refusal(), "{path}: {reply:?}");
            self.tally.refused += 1;
        }
    }
}

/// Of each run of names that differ only in a number, as CPUs' do, it takes the first two.
fn files_under(tracing: Tracing, directory: &str) -> Vec<String> {
    let listing = tracing.read(directory);
    assert!(listing.is_success(), "{directory}: {listing:?}");
    let number = |name: &str| name.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0);
    let names = listing.body.lines().filter(|name| number(name) < 2 && *name != "instances/");
    let paths = names.map(|name| format!("{directory}{name}"));
    paths
        .flat_map(|path| if path.ends_with('/') { files_under(tracing, &path) } else { vec![path] })
        .collect()
}
