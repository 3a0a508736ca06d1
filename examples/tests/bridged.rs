//! The example of the bridge prints what it promises.

#[test]
fn tower_https_span_and_events_surround_the_handler() {
    let test = std::env::current_exe().unwrap();
    let example = test.ancestors().nth(2).unwrap().join("examples/bridged");
    let output = std::process::Command::new(example).env_remove("FTRACE").output().unwrap();
    let trace = String::from_utf8(output.stdout).unwrap();
    let parts = [
        "::request(method=GET, uri=/hello",
        "level=DEBUG message=started processing request",
        "bridged::hello()",
        "status=200",
    ];
    let places = parts.map(|part| trace.find(part).unwrap_or_else(|| panic!("{part} in {trace}")));
    assert!(places.is_sorted(), "{trace}");
}
