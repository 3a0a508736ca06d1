//! The endpoint and the program around it.

use std::net::TcpListener;

use ftrace_sdk::fs;

use crate::curl::{Follower, Instance, curl, root};

#[tokio::test(flavor = "current_thread")]
async fn it_answers_while_the_runtime_that_started_it_is_stuck() {
    let endpoint = ftrace_http::serve("127.0.0.1:0").unwrap();
    // Waiting for curl blocks this runtime's only thread.
    assert_eq!(curl(&[&(root(&endpoint) + "tracing_on")]).body, "1\n");
    endpoint.shutdown();
}

#[test]
fn shutdown_breaks_off_a_pipe_and_frees_it() {
    let endpoint = ftrace_http::serve("127.0.0.1:0").unwrap();
    let instance = Instance::new("shutdown");
    let mut follower = Follower::new(&(root(&endpoint) + &instance.path("trace_pipe")));
    instance.mark("hello");
    follower.read_through("hello");
    endpoint.shutdown();
    assert!(fs::open(&instance.path("trace_pipe")).is_ok());
    const PARTIAL_TRANSFER: i32 = 18;
    assert_eq!(follower.exit_code(), Some(PARTIAL_TRANSFER));
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let error = ftrace_http::serve(address).unwrap_err();
    assert!(error.to_string().contains(&address.to_string()), "{error}");
}

#[cfg(unix)]
#[test]
#[allow(unsafe_code)]
fn it_outlives_a_shortage_of_descriptors() {
    use std::io::{Read, Write};
    use std::time::Duration;

    use crate::support::{PATIENCE, child::passes_in_child};

    passes_in_child(&[], || {
        let endpoint = ftrace_http::serve("127.0.0.1:0").unwrap();
        let limit = libc::rlimit { rlim_cur: 64, rlim_max: 64 };
        // SAFETY: `limit` is a valid `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
        let client = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None);
        let mut client = client.unwrap();
        let hoard: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();

        client.connect(&endpoint.local_addr().into()).unwrap();
        client.write_all(b"GET /tracing/tracing_on HTTP/1.0\r\n\r\n").unwrap();
        client.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
        assert!(client.read(&mut [0]).is_err(), "answered without a descriptor");

        drop(hoard);
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut response = String::new();
        client.read_to_string(&mut response).unwrap();
        assert!(response.ends_with("\r\n\r\n1\n"), "{response}");
    });
}

/// Serves many clients at once, and checks that it takes at most `limit` threads. Each thread costs
/// the program a malloc arena, which counts against `ulimit -v`.
#[cfg(target_os = "linux")]
fn assert_threads_at_most(limit: usize) {
    use crate::support::{client::Tracing, wait_until};

    let threads = || {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap();
        let names = tasks.flat_map(|task| std::fs::read(task.unwrap().path().join("comm")));
        names.filter(|name| name == b"ftrace-http\n").count()
    };
    let endpoint = ftrace_http::serve("127.0.0.1:0").unwrap();
    let tracing = Tracing(endpoint.local_addr());
    let client = || {
        for _ in 0..10 {
            assert!(tracing.request("POST", "trace_marker", b"hello").is_success());
            assert!(tracing.read("trace").is_success());
        }
    };
    client();
    assert_eq!(threads(), 2);
    std::thread::scope(|scope| (0..16).for_each(|_| drop(scope.spawn(client))));
    assert!(threads() <= limit, "{} threads", threads());
    endpoint.shutdown();
    wait_until("the threads are gone", || threads() == 0);
}

#[cfg(target_os = "linux")]
#[test]
fn many_clients_need_few_threads_and_shutdown_ends_them() {
    crate::support::child::passes_in_child(&[], || assert_threads_at_most(4));
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
#[allow(unsafe_code)]
fn under_a_limit_on_address_space_reads_share_a_thread() {
    // The clients' threads are in this process too, and must not use up the limit.
    crate::support::child::passes_in_child(&[("MALLOC_ARENA_MAX", "1")], || {
        let limit = libc::rlimit { rlim_cur: 500 << 20, rlim_max: 500 << 20 };
        // SAFETY: `limit` is a valid `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
        assert_threads_at_most(3);
    });
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[test]
fn a_thread_that_cannot_start_is_a_refusal() {
    use hyper::service::Service;

    // No stack of this size can be mapped. The test harness then runs the test on its main thread.
    crate::support::child::passes_in_child(
        &[("RUST_MIN_STACK", &(1_u64 << 60).to_string())],
        || {
            let error = ftrace_http::serve("127.0.0.1:0").unwrap_err();
            assert!(error.to_string().contains("cannot start a thread"), "{error}");

            let app: axum::Router = ftrace_http::router(ftrace_http::Access::already_guarded());
            let request = axum::http::Request::get("/tracing/trace").body(String::new()).unwrap();
            let response = hyper_util::service::TowerToHyperService::new(app).call(request);
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
            let response = runtime.block_on(response).unwrap();
            assert_eq!(response.status(), 429);
            assert_eq!(response.headers()["ftrace-errno"], "EAGAIN");
        },
    );
}
