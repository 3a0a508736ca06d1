//! Under `trace_clock=minstant`, every output has the times that the program gets from `minstant`.

use std::io::Cursor;
use std::time::{Duration, SystemTime};

use ftrace_format::Trace;
use ftrace_sdk::{fs, traced};

#[traced]
fn sleep() {
    std::thread::sleep(Duration::from_millis(20));
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

/// Nanoseconds by `minstant`, and since 1970.
fn now() -> (u64, u64) {
    let utc = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    (minstant::Instant::ZERO.elapsed().as_nanos() as u64, utc.as_nanos() as u64)
}

/// The first number on the line of `text` that has `word`, after `key`.
fn number(text: &str, word: &str, key: &str) -> f64 {
    let line = text.lines().find(|line| line.contains(word)).expect(text);
    let rest = line.split_once(key).expect(line).1.trim_start();
    rest.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap().parse().expect(line)
}

fn main() {
    let sources = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
    let sources = std::fs::read_to_string(sources).unwrap_or_default();
    let works = sources.split_whitespace().any(|it| it == "tsc");
    println!("clock_mode: {}", read("clock_mode").trim());
    assert_eq!(read("trace_clock").contains("minstant"), works);
    if !works {
        let refusal = fs::write("trace_clock", "minstant").unwrap_err().to_string();
        assert!(refusal.contains("offers the TSC"), "{refusal}");
        return println!("SKIPPING the times of minstant: this kernel offers no TSC.");
    }

    fs::write("trace_clock", "minstant").unwrap();
    fs::write("current_tracer", "function_graph").unwrap();
    fs::write("trace_options", "funcgraph-abstime").unwrap();
    let (before, utc_before) = now();
    sleep();
    let (after, utc_after) = now();

    let capture = Trace::open(Cursor::new(fs::read("trace.ftrace").unwrap())).unwrap();
    let mut times = Vec::new();
    capture.records(|record| times.push(record.time)).unwrap();
    let [entry, exit] = times[..] else { panic!("{times:?}") };
    assert!(
        [before, entry, entry + 19_900_000, exit, after].is_sorted(),
        "{before} {times:?} {after}"
    );

    // UTC is kept right to within half a millisecond.
    let utc = capture.utc_nanos(entry).unwrap();
    assert!((utc_before - 1_000_000..utc_after - 19_000_000).contains(&utc));

    let (text, json) = (read("trace"), read("trace.json"));
    assert!((number(&text, "sleep", "") * 1e9 - entry as f64).abs() <= 1000.0, "{entry}\n{text}");
    // A timeline starts a call at the earlier of the times that its entry and its exit give.
    let [start, length] = ["\"ts\":", "\"dur\":"].map(|key| number(&json, "sleep", key) * 1e3);
    assert!((start - (exit as f64 - length).min(entry as f64)).abs() <= 2.0, "{times:?}\n{json}");
    // Durations are in ticks, whose rate is measured apart from minstant's.
    let lengths = 19.9e6..=(after - before) as f64 * 1.001;
    assert!(lengths.contains(&length), "{json}");
    let calls = capture.calls().unwrap();
    assert!(lengths.contains(&(calls.trees().next().unwrap().wall_nanos() as f64)));
}
