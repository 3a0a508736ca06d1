//! The routes inside a program's own app.

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use ftrace_http::{Access, router};
use tokio::runtime::Runtime;

use crate::curl::{Follower, Instance, assert_refused, curl};

fn host(app: Router) -> (Runtime, String) {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, app).into_future());
    (runtime, url)
}

#[test]
fn merged_it_guards_its_own_routes_alone() {
    let app = Router::new()
        .route("/", get(async |State(greeting): State<&'static str>| greeting))
        .fallback(async || "the app's fallback")
        .merge(router(Access::token("secret")))
        .with_state("hello");
    let (_runtime, url) = host(app);
    assert_eq!(curl(&[&url]).body, "hello");
    assert_eq!(curl(&[&format!("{url}/tracings")]).body, "the app's fallback");
    let file = format!("{url}/tracing/tracing_on");
    assert_refused(&curl(&[&file]), 401, "EACCES");
    assert_eq!(curl(&["-u", ":secret", &file]).body, "1\n");
}

#[test]
fn nested_it_serves_under_the_prefix() {
    let app = Router::new().nest("/{tenant}/debug", router(Access::already_guarded()));
    let (_runtime, url) = host(app);
    let root = format!("{url}/tracing/debug/tracing");
    for root in [root.clone(), format!("{root}/")] {
        assert!(curl(&["-H", "Host: a.test", &root]).body.contains("\ntrace_pipe\n"));
    }
    assert!(curl(&[&format!("{root}/_viewer/main.js")]).body.contains("import "));
    let instance = Instance::new("nested");
    let mut follower = Follower::new(&format!("{root}/{}", instance.path("trace_pipe")));
    assert!(
        curl(&["-d", "hello", &format!("{root}/{}", instance.path("trace_marker"))]).is_success()
    );
    follower.read_through("hello");
}

#[test]
fn an_empty_token_admits_nobody() {
    let (_runtime, url) = host(router(Access::token("")));
    assert_refused(&curl(&["-u", ":", &format!("{url}/tracing/")]), 401, "EACCES");
}
