//! A bare HTTP client, for tests that make too many requests to start curl for each.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::PATIENCE;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Reply {
    /// Parses a response whose body is not chunked.
    pub fn parse(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim_start_matches("HTTP/1.1 100 Continue\r\n\r\n");
        let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("got {text:?}"));
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Self { status, head: head.to_owned(), body: body.to_owned() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn errno(&self) -> Option<&str> {
        self.header("Ftrace-Errno")
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Whether it has all that a refusal must: a 4xx status, an errno and a sentence.
    pub fn is_refusal(&self) -> bool {
        (400..500).contains(&self.status) && self.errno().is_some() && self.body.contains(' ')
    }
}

/// Sends a request in HTTP/1.0, so that the response is simply all that follows.
pub fn send(server: SocketAddr, method: &str, target: &str, body: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(server).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!("{method} {target} HTTP/1.0\r\nContent-Length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    stream
}

pub fn request(server: SocketAddr, method: &str, target: &str, body: &[u8]) -> Reply {
    let mut bytes = Vec::new();
    let read = send(server, method, target, body).read_to_end(&mut bytes);
    read.unwrap_or_else(|error| panic!("no answer to {method} {target}: {error}"));
    Reply::parse(&bytes)
}

/// The tracing directory of an endpoint.
#[derive(Clone, Copy)]
pub struct Tracing(pub SocketAddr);

impl Tracing {
    pub fn request(self, method: &str, path: &str, body: &[u8]) -> Reply {
        request(self.0, method, &format!("/tracing/{path}"), body)
    }

    /// Reads a file, or a pipe until it is empty.
    pub fn read(self, path: &str) -> Reply {
        self.request("GET", &format!("{path}?nonblock"), b"")
    }
}
