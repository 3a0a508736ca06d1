//! Who is admitted.

use std::io::ErrorKind;

use ftrace_http::Builder;
use ftrace_sdk::fs;

use crate::curl::{Instance, assert_refused, curl, root, url};
use crate::support::child::passes_in_child;

#[test]
fn without_a_token_the_host_must_be_loopback() {
    let with_host = |host| curl(&["-H", &format!("Host: {host}"), &url("tracing_on")]);
    for host in ["localhost", "LocalHost.:7070", "127.0.0.1:1", "127.9.9.9", "[::1]:7070"] {
        assert_eq!(with_host(host).status, 200, "{host}");
    }
    for host in ["a.test", "localhost.a.test", "127.0.0.1.a.test", "0.0.0.0", "[::]", "a b"] {
        assert_refused(&with_host(host), 403, "EACCES");
    }
}

#[test]
fn requests_made_for_another_site_change_nothing() {
    let instance = Instance::new("sites");
    let url = instance.url("tracing_on");
    let own = format!("Origin: {}", url.split_once("/tracing").unwrap().0);
    let switch_off = |headers: [&str; 2]| curl(&["-H", headers[0], "-H", headers[1], "-d0", &url]);
    for headers in [
        ["Sec-Fetch-Site: cross-site", "Origin:"],
        ["Sec-Fetch-Site: same-site", &own],
        ["Sec-Fetch-Site:", "Origin: http://a.test"],
        ["Sec-Fetch-Site:", "Origin: http://127.0.0.1:1"],
        ["Sec-Fetch-Site:", "Origin: null"],
    ] {
        assert_refused(&switch_off(headers), 403, "EACCES");
    }
    assert_refused(&curl(&["-H", "Sec-Fetch-Site: cross-site", &url]), 403, "EACCES");
    assert_eq!(instance.read("tracing_on"), "1\n");

    for headers in [
        ["Sec-Fetch-Site: none", "Origin:"],
        ["Sec-Fetch-Site: same-origin", "Origin: https://proxy.test"],
        ["Sec-Fetch-Site:", &own],
    ] {
        assert!(switch_off(headers).is_success(), "{headers:?}");
    }
}

#[test]
fn a_token_is_taken_as_bearer_or_as_password() {
    let endpoint = Builder::new().token("se:cret\n").serve("127.0.0.1:0").unwrap();
    let url = root(&endpoint) + "tracing_on";
    for right in [
        ["-H", "Authorization: Bearer se:cret"],
        ["-H", "Authorization: bearer  se:cret"],
        ["-u", "anyone:se:cret"],
    ] {
        assert_eq!(curl(&[right[0], right[1], "-H", "Host: a.test", &url]).status, 200);
    }
    for wrong in [
        ["-H", "Authorization:"],
        ["-H", "Authorization: Bearer"],
        ["-H", "Authorization: Bearer se:cre"],
        ["-H", "Authorization: Bearer se:crets"],
        ["-H", "Authorization: Basic !"],
        ["-H", "Authorization: Other se:cret"],
        ["-u", "se:cret"],
    ] {
        let reply = curl(&[wrong[0], wrong[1], &url]);
        assert_refused(&reply, 401, "EACCES");
        assert!(reply.header("WWW-Authenticate").unwrap().starts_with("Basic "));
    }
    assert_refused(&curl(&[&(root(&endpoint) + "no_such_file")]), 401, "EACCES");
    // A browser adds the password that it remembers to another site's requests too.
    let cross_site = curl(&["-u", ":se:cret", "-H", "Sec-Fetch-Site: cross-site", &url]);
    assert_refused(&cross_site, 403, "EACCES");
    endpoint.shutdown();
}

#[test]
fn an_open_address_needs_a_token() {
    let error = ftrace_http::serve("0.0.0.0:0").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
    assert!(error.to_string().contains("FTRACE_TOKEN"), "{error}");
    let error = Builder::new().token(" \n").serve("127.0.0.1:0").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

#[test]
fn the_opt_out_admits_any_host_but_no_other_site() {
    let endpoint = Builder::new().already_guarded().serve("127.0.0.1:0").unwrap();
    let url = root(&endpoint);
    assert_eq!(curl(&["-H", "Host: a.test", &url]).status, 200);
    assert_refused(&curl(&["-H", "Origin: http://a.test", &url]), 403, "EACCES");
    endpoint.shutdown();
}

#[test]
fn the_variable_gives_the_token_unless_the_builder_does() {
    passes_in_child(&[("FTRACE_TOKEN", "variable")], || {
        for (builder, right, wrong) in [
            (Builder::new(), ":variable", ":"),
            (Builder::new().already_guarded(), ":variable", ":"),
            (Builder::new().token("builder"), ":builder", ":variable"),
        ] {
            let url = root(&builder.serve("127.0.0.1:0").unwrap());
            assert_eq!(curl(&["-u", right, &url]).status, 200);
            assert_refused(&curl(&["-u", wrong, &url]), 401, "EACCES");
        }
    });
}

#[test]
fn debug_output_leaves_the_token_out() {
    let printed =
        format!("{:?} {:?}", Builder::new().token("secret"), ftrace_http::Access::token("secret"));
    assert!(!printed.contains("secret"), "{printed}");
}

/// Over plain HTTP off loopback, a browser sends neither `Sec-Fetch-Site` nor `Origin` with a GET.
#[test]
fn a_browser_that_names_no_site_consumes_no_records() {
    const BROWSER: &str = "Mozilla/5.0 (X11; Linux x86_64)";
    let instance = Instance::new("unnamed");
    fs::write(&instance.path("snapshot"), "1").unwrap();
    instance.mark("kept");
    let get = |agent, header: &str, file: &str| {
        curl(&["-A", agent, "-H", header, &instance.url(&format!("{file}?nonblock"))])
    };
    let mut consuming = vec!["per_cpu/cpu0/snapshot_raw".to_owned(), "trace_pipe/".to_owned()];
    for directory in ["", "per_cpu/cpu0/"] {
        let entries = fs::list(&instance.path(directory)).unwrap();
        let files = entries.iter().map(|entry| format!("{directory}{}", entry.name()));
        consuming.extend(files.filter(|f| fs::open(&instance.path(f)).is_ok_and(|f| f.is_pipe())));
    }
    for file in &consuming {
        for referer in ["Referer:", "Referer: http://a.test/"] {
            assert_refused(&get(BROWSER, referer, file), 403, "EACCES");
        }
    }
    assert!(get(BROWSER, "Referer:", "trace").body.contains(": kept"));

    for (agent, header) in [
        (BROWSER, &*format!("Referer: {}", url(""))),
        (BROWSER, "Sec-Fetch-Site: none"),
        ("Mozilla/5.0 (Windows NT 10.0) PowerShell/7.4.0", "Referer:"),
    ] {
        instance.mark("taken");
        assert!(get(agent, header, "trace_pipe").body.contains(": taken"), "{agent} {header}");
    }
}
