//! The attribute `#[needs]`, which `ftrace-test-support` re-exports.

#[cfg(target_os = "linux")]
mod probes;
#[cfg(target_os = "linux")]
#[path = "../../src/cpus/scheduler.rs"]
mod scheduler;

use proc_macro::{TokenStream, TokenTree};

/// Marks a test as ignored if the machine lacks something: `#[needs(two_cpus, no_emulator)]`.
/// `probes.rs` lists what can be named. Put the attribute above `#[test]`.
///
/// Rust's test harness cannot ignore a test once it runs, so the machine is examined when the test
/// is compiled. If the machine has lost something since, the test fails until it is built again.
#[proc_macro_attribute]
pub fn needs(names: TokenStream, test: TokenStream) -> TokenStream {
    let mut lacking = Vec::new();
    for name in names.into_iter().filter(|token| !matches!(token, TokenTree::Punct(_))) {
        match probe(&name.to_string()) {
            Some((_, true)) => {}
            Some((description, false)) => lacking.push(description),
            None => return format!("compile_error!(\"unknown need: {name}\");").parse().unwrap(),
        }
    }
    if lacking.is_empty() {
        return test;
    }
    let reason = format!("needs {}", lacking.join(" and "));
    let ignore: TokenStream = format!("#[ignore = {reason:?}]").parse().unwrap();
    ignore.into_iter().chain(test).collect()
}

#[cfg(target_os = "linux")]
use probes::probe;

#[cfg(not(target_os = "linux"))]
fn probe(_: &str) -> Option<(&'static str, bool)> {
    Some(("Linux", false))
}
