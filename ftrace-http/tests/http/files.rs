//! Reading, writing and listing, and how each is refused.

use ftrace_sdk::{fs, traced};

use crate::curl::{Instance, assert_refused, curl, curl_with_input, url};

#[traced(name = "first")]
fn first() {}

#[traced(name = "second")]
fn second() {}

#[test]
fn a_directory_is_one_name_a_line() {
    let root = url("");
    let listing = curl(&[&root]).body;
    for name in ["README", "instances/", "per_cpu/", "trace"] {
        assert!(listing.lines().any(|line| line == name), "{name} in {listing}");
    }
    assert_eq!(curl(&[root.trim_end_matches('/')]).body, listing);
    assert_eq!(curl(&[&url("per_cpu")]).body, curl(&[&url("per_cpu/")]).body);
}

#[test]
fn post_and_put_replace_and_patch_appends() {
    let _ = (first, second);
    let instance = Instance::new("methods");
    let filter = instance.url("set_ftrace_filter");
    for (method, query, body, expected) in [
        ("POST", "", "first", "first\n"),
        ("PUT", "", "second", "second\n"),
        ("PATCH", "", "first", "first\nsecond\n"),
        ("POST", "?append", "!second", "first\n"),
        ("PUT", "", "", "#### all functions enabled ####\n"),
    ] {
        let reply = curl(&["-X", method, "-d", body, &format!("{filter}{query}")]);
        assert_eq!((reply.status, &*reply.body), (204, ""));
        assert_eq!(curl(&[&filter]).body, expected, "after {method} {body}");
    }
}

#[test]
fn a_listing_that_curl_joined_into_one_comment_is_refused() {
    let instance = Instance::new("joined");
    let filter = instance.url("set_ftrace_filter");
    let listing = b"#### all functions enabled ####\nfirst:traceoff:unlimited\n";
    let reply = curl_with_input(listing, &["-d", "@-", &filter]);
    assert_refused(&reply, 400, "EINVAL");
    assert!(reply.body.contains("--data-binary"), "{reply:?}");

    let reply = curl_with_input(b"first\nsecond\n", &["-d", "@-", &filter]);
    assert!(reply.body.contains("--data-binary"), "{reply:?}");

    assert!(curl_with_input(listing, &["--data-binary", "@-", &filter]).is_success());
    assert_eq!(instance.read("set_ftrace_filter").as_bytes(), listing);
}

#[test]
fn a_body_is_never_form_decoded_and_stays_text() {
    let instance = Instance::new("raw");
    let text = "<script>a+b%20c&d=é</script>";
    assert!(curl(&["-d", text, &instance.url("trace_marker")]).is_success());
    let reply = curl(&["-H", "Accept: text/html", &instance.url("trace")]);
    assert!(reply.body.contains(text), "{reply:?}");
    assert_eq!(reply.header("Content-Type"), Some("text/plain; charset=utf-8"));
}

#[test]
fn no_response_may_be_sniffed_or_kept() {
    for url in [url(""), url("tracing_on"), url("no_such_file"), url("../elsewhere")] {
        let reply = curl(&[&url]);
        assert_eq!(reply.header("X-Content-Type-Options"), Some("nosniff"), "{url}");
        assert_eq!(reply.header("Cache-Control"), Some("no-store"), "{url}");
    }
}

#[test]
fn put_and_delete_make_and_remove_instances() {
    let made = url("instances/made");
    assert_eq!(curl(&["-X", "PUT", &made]).status, 204);
    assert_refused(&curl(&["-X", "PUT", &made]), 409, "EEXIST");
    assert_eq!(curl(&[&url("instances/%6dade%2Fcurrent_tracer")]).body, "nop\n");
    assert_eq!(curl(&["-X", "DELETE", &format!("{made}/")]).status, 204);
    assert_refused(&curl(&["-X", "DELETE", &made]), 404, "ENOENT");
    assert_refused(&curl(&["-X", "PUT", "-d1", &made]), 404, "ENOENT");
}

#[test]
fn head_gives_the_mode() {
    for (path, mode) in [
        ("", "dir"),
        ("per_cpu", "dir"),
        ("available_tracers", "r"),
        ("trace_marker", "w"),
        ("tracing_on", "rw"),
    ] {
        let reply = curl(&["--head", &url(path)]);
        assert_eq!((reply.status, reply.header("Ftrace-Mode")), (200, Some(mode)), "{path}");
        assert_eq!(reply.header("Content-Length"), None, "{path}");
    }
    let missing = curl(&["--head", &url("no_such_file")]);
    assert_eq!((missing.status, missing.errno()), (404, Some("ENOENT")));
}

#[test]
fn each_refusal_has_a_status_an_errno_and_a_sentence() {
    let instance = Instance::new("refusals");
    for (method, path, status, errno) in [
        ("GET", "no_such_file", 404, "ENOENT"),
        ("GET", "../../../Cargo.toml", 404, "ENOENT"),
        ("GET", "%0d%0aInjected:%20yes", 404, "ENOENT"),
        ("GET", "%ff", 400, "EINVAL"),
        ("GET", "trace_marker", 403, "EACCES"),
        ("GET", "trace?append", 400, "EINVAL"),
        ("POST", "trace_pipe", 403, "EACCES"),
        ("POST", "per_cpu", 400, "EISDIR"),
        ("POST", "current_tracer", 400, "EINVAL"),
        ("POST", "trace?apend", 400, "EINVAL"),
        ("DELETE", "per_cpu", 403, "EPERM"),
        ("OPTIONS", "trace", 405, "EINVAL"),
    ] {
        let reply = curl(&["--path-as-is", "-X", method, &instance.url(path)]);
        assert_refused(&reply, status, errno);
        assert_eq!(reply.header("Injected"), None);
    }
    let elsewhere = curl(&[&url("../trace")]);
    assert_refused(&elsewhere, 404, "ENOENT");
    assert!(elsewhere.body.contains("/tracing/"));
}

#[test]
fn a_body_may_reach_the_limit_but_not_pass_it() {
    let instance = Instance::new("body");
    let filter = instance.url("set_ftrace_filter");
    let mut body = b"first".to_vec();
    body.resize(fs::MAX_WRITE + 1, b' ');
    for framing in ["Transfer-Encoding:", "Transfer-Encoding: chunked"] {
        let reply = curl_with_input(&body, &["-H", framing, "--data-binary", "@-", &filter]);
        assert_refused(&reply, 413, "E2BIG");
    }
    assert_eq!(instance.read("set_ftrace_filter"), "#### all functions enabled ####\n");
    body.pop();
    assert!(curl_with_input(&body, &["--data-binary", "@-", &filter]).is_success());
    assert_eq!(instance.read("set_ftrace_filter"), "first\n");
}

#[test]
fn headers_have_a_limit() {
    let header = format!("Padding: {}", "x".repeat(200 << 10));
    assert_eq!(curl_with_input(header.as_bytes(), &["-H", "@-", &url("")]).status, 431);
}

#[test]
fn a_large_file_streams_whole() {
    let instance = Instance::new("large");
    (0..5000).for_each(|number| instance.mark(&format!("{number:0100}")));
    let reply = curl(&[&instance.url("trace")]);
    assert_eq!(reply.header("Transfer-Encoding"), Some("chunked"));
    assert_eq!(reply.body.matches("tracing_mark_write").count(), 5000);
    assert!(reply.body == instance.read("trace"));
}
