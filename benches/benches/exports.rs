//! How long reading takes: each format at three buffer sizes, beside `trace-cmd report`.
//!
//! `cargo bench --package ftrace-benches --bench exports`

use std::hint::black_box;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ftrace_sdk::fs::{self, Chunk};
use ftrace_sdk::traced;

const SIZES_KB: [usize; 3] = [1024, 4096, 16384];
const FILES: [&str; 4] = ["trace", "trace.json", "trace.dat", "trace.folded"];
const ROUNDS: usize = 3;

#[traced]
#[inline(never)]
fn request() {
    (0..3).for_each(|_| query());
}

#[traced]
#[inline(never)]
fn query() {
    (0..2).for_each(|_| lookup());
}

#[traced]
#[inline(never)]
fn lookup() {
    black_box(());
}

/// Wraps one CPU's ring, and tells how many records it then holds.
fn fill(tracer: &str, size_kb: usize) -> usize {
    fs::write("reset", "1").unwrap();
    fs::write("buffer_size_kb", size_kb.to_string()).unwrap();
    fs::write("current_tracer", tracer).unwrap();
    let record = move || {
        core_affinity::set_for_current(core_affinity::get_core_ids().unwrap()[0]);
        (0..size_kb * 8).for_each(|_| request());
    };
    std::thread::spawn(record).join().unwrap();
    fs::write("tracing_on", "0").unwrap();
    let entries = |cpu: &fs::Entry| {
        let stats = fs::read_to_string(&format!("per_cpu/{}/stats", cpu.name())).unwrap();
        stats.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };
    fs::list("per_cpu").unwrap().iter().map(entries).sum()
}

fn read(path: &str) {
    let mut file = fs::open(path).unwrap();
    while let Chunk::Data(chunk) = file.next_chunk() {
        black_box(chunk);
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let start = Instant::now();
    let result = work();
    (start.elapsed(), result)
}

fn main() {
    let dat = std::env::temp_dir().join(format!("ftrace-bench-{}.dat", std::process::id()));
    let mut report = Command::new("trace-cmd");
    report.args(["report", "-i"]).arg(&dat).stdout(Stdio::null());

    println!("Nanoseconds a record, the least of {ROUNDS} interleaved rounds.\n");
    println!(
        "| tracer | buffer | records | {} | trace-cmd report | report / trace |",
        FILES.join(" | ")
    );
    println!("|{}", "---|".repeat(FILES.len() + 5));
    let rows = SIZES_KB.map(|size| ("function_graph", size));
    for (tracer, size_kb) in rows.into_iter().chain([("function", SIZES_KB[1])]) {
        let records = fill(tracer, size_kb);
        std::fs::write(&dat, fs::read("trace.dat").unwrap()).unwrap();
        let (mut ours, mut theirs) = ([Duration::MAX; FILES.len()], Vec::new());
        for _ in 0..ROUNDS {
            for (least, path) in ours.iter_mut().zip(FILES) {
                *least = timed(|| read(path)).0.min(*least);
            }
            if let (time, Ok(status)) = timed(|| report.status()) {
                assert!(status.success(), "trace-cmd report: {status}");
                theirs.push(time);
            }
        }
        let each = |time: Duration| format!("{:.0}", time.as_nanos() as f64 / records as f64);
        let compared = theirs.into_iter().min().map_or("not installed |".into(), |time| {
            format!("{} | {:.1}", each(time), time.div_duration_f64(ours[0]))
        });
        let (size, ours) = (size_kb >> 10, ours.map(each).join(" | "));
        println!("| {tracer} | {size} MiB | {records} | {ours} | {compared} |");
    }
    std::fs::remove_file(dat).unwrap();
}
