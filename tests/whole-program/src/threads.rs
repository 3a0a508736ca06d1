//! Threads that come and go, and threads that run while their code is patched.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;

use ftrace_sdk::fs;

use crate::calls::leaf;

static FAREWELLS: AtomicU64 = AtomicU64::new(0);

struct Farewell;

impl Drop for Farewell {
    fn drop(&mut self) {
        FAREWELLS.fetch_add(leaf(black_box(0)), Relaxed);
    }
}

thread_local!(static FAREWELL: Farewell = const { Farewell });

pub fn exits() {
    let run = |count| {
        for _ in 0..count {
            thread::spawn(|| FAREWELL.with(|_| ())).join().unwrap();
        }
        mapped_pages()
    };
    let (before, after) = (run(20), run(480));
    println!("{} farewells; memory is flat: {}", FAREWELLS.load(Relaxed), after < before + 480);
}

fn mapped_pages() -> u64 {
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
    sizes.split(' ').next().unwrap().parse().unwrap()
}

#[inline(never)]
fn fibonacci(n: u64) -> u64 {
    if n < 2 { n } else { black_box(fibonacci(n - 1)) + fibonacci(n - 2) }
}

pub fn switch_under_load() {
    let (done, rounds) = (AtomicBool::new(false), AtomicU64::new(0));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    assert_eq!(fibonacci(black_box(12)), 144);
                    rounds.fetch_add(1, Relaxed);
                }
            });
        }
        for tracer in ["function_graph", "nop", "function"].iter().cycle().take(30) {
            fs::write("current_tracer", tracer).unwrap();
            let seen = rounds.load(Relaxed);
            while rounds.load(Relaxed) < seen + 4 {
                thread::yield_now();
            }
        }
        done.store(true, Relaxed);
    });
    println!("every result was right");
}

/// Serves one request, with the tracer that it sets already on for the rest of its work.
#[cfg(feature = "endpoint")]
pub fn endpoint() {
    use std::io::{Read, Write};

    let endpoint = ftrace_http::serve("127.0.0.1:0").unwrap();
    for request in [
        "POST /tracing/current_tracer HTTP/1.0\r\nHost: localhost\r\nContent-Length: 8\r\n\r\nfunction",
        "GET /tracing/README HTTP/1.0\r\nHost: localhost\r\n\r\n",
    ] {
        let mut stream = std::net::TcpStream::connect(endpoint.local_addr()).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.0 2"), "{reply}");
    }
}
