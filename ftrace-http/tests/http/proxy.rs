//! The manual's nginx configuration, in real nginx.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};

use ftrace_sdk::fs;
use tempfile::TempDir;

use crate::curl::{Follower, Instance, assert_refused, curl, curl_with_input};
use crate::support::wait_until;

/// Listens on a Unix socket, so that no port has to be chosen.
struct Nginx {
    process: Child,
    socket: String,
    _directory: TempDir,
}

impl Nginx {
    fn start(locations: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let socket = format!("{}/socket", directory.path().display());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let configuration = format!(
            "daemon off; master_process off; pid pid; error_log stderr; events {{}}
            http {{ access_log off; {temporary} server {{ listen unix:{socket}; {locations} }} }}"
        );
        std::fs::write(directory.path().join("nginx.conf"), configuration).unwrap();
        let mut command = Command::new("nginx");
        let process = command.arg("-p").arg(directory.path()).args(["-c", "nginx.conf"]).spawn();
        let nginx = Self { process: process.unwrap(), socket, _directory: directory };
        wait_until("nginx listens", || UnixStream::connect(&nginx.socket).is_ok());
        nginx
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs nginx"]
fn the_manuals_configuration_works() {
    let endpoint = ftrace_http::Builder::new().token("secret").serve("127.0.0.1:0").unwrap();
    let address = endpoint.local_addr().to_string();
    let manual = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/http.md");
    let manual = std::fs::read_to_string(manual).unwrap();
    let (recipe, _) = manual.split_once("```nginx").unwrap().1.split_once("```").unwrap();
    let recipe = recipe.replace("127.0.0.1:7070", &address);
    let nginx = Nginx::start(&format!(
        "{recipe} location /default/ {{ proxy_pass http://{address}/tracing/; }}"
    ));

    let instance = Instance::new("proxied");
    let root = "http://proxy.test:8080/debug/tracing/";
    let url = |file| format!("{root}{}", instance.path(file));
    let via = ["--unix-socket", &nginx.socket, "-u", ":secret"];
    let request = |arguments: &[&str]| curl(&[&via, arguments].concat());
    let own = "Origin: http://proxy.test:8080";

    assert_refused(&curl(&[via[0], via[1], root]), 401, "EACCES");
    assert!(request(&["-H", "Accept: text/html", root]).body.starts_with("<!doctype html>"));
    assert!(request(&["-H", own, &format!("{root}_viewer/main.js")]).body.contains("import "));

    let mut follower = Follower::with(&via, &url("trace_pipe"));
    assert_eq!(request(&["-H", own, "-d", "hello", &url("trace_marker")]).status, 204);
    follower.read_through("hello");
    drop(follower);
    wait_until("the pipe is free", || fs::open(&instance.path("trace_pipe")).is_ok());

    let upload = ["--data-binary", "@-", &url("set_event")];
    let largest = vec![b' '; fs::MAX_WRITE];
    assert_eq!(curl_with_input(&largest, &[&via[..], &upload].concat()).status, 204);

    let cross_site = request(&["-H", "Origin: http://a.test", "-d0", &url("tracing_on")]);
    assert_refused(&cross_site, 403, "EACCES");
    let default = url("tracing_on").replace("/debug/tracing/", "/default/");
    assert!(request(&["-H", own, "-d0", &default]).body.contains("proxy_set_header Host"));
    assert_eq!(instance.read("tracing_on"), "1\n");
    endpoint.shutdown();
}
