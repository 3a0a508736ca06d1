//! Sequences of operations on the control files, while the program works.
//!
//! Each line of an input is an operator, a path and a value: `>tracing_on 1`. `>` writes, `+`
//! appends, `<` reads, `/` makes a directory and `-` removes one. A path of `#` and one byte stands
//! for one of the writable files, and `;` in a value for a newline.

#![no_main]

use std::sync::LazyLock;

use ftrace_sdk::fs;

/// Files that take writes but read as records or measurements, and not as settings.
const READINGS: [&str; 6] =
    ["trace", "snapshot", "error_log", "stack_trace", "stack_max_size", "tracing_max_latency"];

/// The top instance's files that take writes.
static FILES: LazyLock<Vec<String>> = LazyLock::new(|| writable(""));

fn writable(directory: &str) -> Vec<String> {
    let within = |entry: fs::Entry| match format!("{directory}/{}", entry.name()) {
        path if entry.is_dir() => writable(&path),
        path => entry.is_writable().then_some(path).into_iter().collect(),
    };
    fs::list(directory).unwrap().into_iter().flat_map(within).collect()
}

/// The settings near `path`. Reading them all, twice for each write, would leave no time to fuzz.
fn settings(path: &str) -> Vec<Result<String, fs::Errno>> {
    let read = |path: &str| fs::read_to_string(path).map_err(|error| error.errno());
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let is_setting = !READINGS.contains(&name) && fs::entry(path).is_ok_and(|it| it.is_writable());
    let shared = [
        "current_tracer",
        "tracing_on",
        "trace_options",
        "set_event",
        "set_ftrace_filter",
        "dynamic_events",
        "buffer_total_size_kb",
    ];
    shared.into_iter().chain(is_setting.then_some(path)).map(read).collect()
}

fn apply(operator: u8, path: &str, value: &[u8]) {
    let write = |write: fn(&str, &[u8]) -> Result<(), fs::Error>| {
        let before = settings(path);
        match write(path, value) {
            Ok(()) => ftrace_fuzz::work(),
            Err(error) => assert_eq!(settings(path), before, "refused, yet changed: {error}"),
        }
    };
    match operator {
        b'>' => write(|path, value| fs::write(path, value)),
        b'+' => write(|path, value| fs::append(path, value)),
        b'/' => drop(fs::mkdir(path)),
        b'-' => drop(fs::rmdir(path)),
        _ => drop((fs::read(path), fs::list(path))),
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    fs::write("reset", "1").unwrap();
    let files = &*FILES;
    for line in input.split(|&byte| byte == b'\n').take(12) {
        let Some((&operator, rest)) = line.split_first() else { continue };
        let mut parts = rest.splitn(2, |&byte| byte == b' ');
        let path = match parts.next().unwrap_or_default() {
            &[b'#', number] => files[usize::from(number) % files.len()].clone(),
            path => String::from_utf8_lossy(path).into_owned(),
        };
        let value = parts.next().unwrap_or_default().iter();
        let value: Vec<_> = value.map(|&byte| if byte == b';' { b'\n' } else { byte }).collect();
        apply(operator, &path, &value);
    }
});
