//! Clients that close their sending side after the request, as `nc -N` does.

use std::io::Read;
use std::net::Shutdown;

use ftrace_sdk::fs;

use crate::curl::Instance;
use crate::support::client::{Reply, send};

#[test]
fn a_half_closed_client_gets_its_response() {
    let endpoint = ftrace_http::serve("127.0.0.1:0").unwrap();
    let instance = Instance::new("half");
    let request = |method, file, body: &str| {
        let target = format!("/tracing/{}", instance.path(file));
        let mut stream = send(endpoint.local_addr(), method, &target, body.as_bytes());
        stream.shutdown(Shutdown::Write).unwrap();
        let mut response = Vec::new();
        stream.read_to_end(&mut response).unwrap();
        Reply::parse(&response)
    };
    for _ in 0..100 {
        assert_eq!(request("POST", "trace_marker", &"x".repeat(2000)).status, 204);
    }
    assert!(request("POST", "tracing_on", "maybe").is_refusal());
    for file in ["trace", "trace_pipe?nonblock"] {
        assert_eq!(request("GET", file, "").body.matches(": xxx").count(), 100, "{file}");
    }
    // An endless pipe cannot tell this client from one that has left, so it ends and is freed.
    assert_eq!(request("GET", "trace_pipe", "").status, 200);
    endpoint.shutdown();
    assert!(fs::open(&instance.path("trace_pipe")).is_ok());
}
