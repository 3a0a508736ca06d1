//! The endpoint of a program that `cargo ftrace` has built, and the variable `FTRACE_LISTEN`.

use std::io::{self, IsTerminal, Write};

const DEFAULT: &str = "127.0.0.1:7070";

/// Serves where `FTRACE_LISTEN` says to, or else, with `by_default`, on the usual port. The program
/// runs on whatever happens.
pub fn serve_before_main(by_default: bool) {
    let variable = std::env::var_os("FTRACE_LISTEN").unwrap_or_default();
    let variable = variable.to_string_lossy();
    let is_asked = !variable.trim().is_empty();
    let address =
        if is_asked { address(&variable) } else { by_default.then(|| DEFAULT.to_owned()) };
    let Some(address) = address else { return };
    let message = match crate::serve(&address) {
        Ok(endpoint) if address.ends_with(":0") => {
            format!("serving http://{}/tracing/", endpoint.local_addr())
        }
        // Where nobody has asked, a program's output is not changed: it may be the child of a test
        // that holds the port and checks that output.
        Err(error) if is_asked || io::stderr().is_terminal() => format!(
            "no endpoint at {address}: {error}; FTRACE_LISTEN takes a port, HOST:PORT or off"
        ),
        _ => return,
    };
    // `eprintln!` would panic if standard error were closed.
    let _ = io::stderr().write_all(format!("ftrace: {message}\n").as_bytes());
}

/// The address that a value of the variable stands for, or `None` for off.
fn address(value: &str) -> Option<String> {
    let value = value.trim().to_ascii_lowercase();
    let value = value.trim_start_matches("http://").trim_end_matches('/');
    match value.trim_end_matches("/tracing").trim_start_matches(':') {
        "off" | "no" | "none" | "false" => None,
        "on" | "yes" | "true" => Some(DEFAULT.to_owned()),
        port if port.parse::<u16>().is_ok() => Some(format!("127.0.0.1:{port}")),
        address => Some(address.to_owned()),
    }
}

#[test]
fn addresses_are_taken_as_people_type_them() {
    for value in ["7071", " :7071\r\n", "127.0.0.1:7071", "HTTP://127.0.0.1:7071/tracing/"] {
        assert_eq!(address(value).as_deref(), Some("127.0.0.1:7071"), "{value}");
    }
    assert_eq!(address("[::1]:0").as_deref(), Some("[::1]:0"));
    assert_eq!(address("Off "), None);
}
