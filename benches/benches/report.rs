//! The time and memory that `ftrace report` needs, for captures of two sizes. Linux only.
//!
//! `cargo bench --package ftrace-benches --bench report`

use std::fs::File;
use std::hint::black_box;
use std::io::Write;
use std::path::Path;
use std::pin::pin;
use std::process::Command;
use std::task::{Context, Poll, Waker};

use ftrace_format::{Format, Trace};
use ftrace_sdk::fs::{self, Chunk};
use ftrace_sdk::{Event, trace_event, traced};

const RECORDS: [u64; 2] = [1_000_000, 10_000_000];
const FORMATS: [Format; 4] = [Format::Calls, Format::Profile, Format::Text, Format::Json];
const ROUNDS: usize = 3;

/// Its name, the records that one request makes, and what makes so many requests.
type Workload = (&'static str, u64, fn(u64));
const WORKLOADS: [Workload; 4] = [
    ("plain calls", 20, |requests| (0..requests).for_each(|_| request())),
    ("async requests", 21, |requests| (0..requests).for_each(|id| block_on(handle(id)))),
    ("a tree for each call", 2, |requests| (0..requests).for_each(|_| lookup())),
    ("one tree", 20, main_loop),
];

#[traced]
fn main_loop(requests: u64) {
    (0..requests).for_each(|_| request());
}

#[traced]
fn request() {
    (0..3).for_each(|_| query());
}

#[traced]
fn query() {
    (0..2).for_each(|_| lookup());
}

#[traced]
fn lookup() {
    black_box(());
}

#[derive(Event)]
#[event(system = "db")]
struct Fetched<'a> {
    table: &'a str,
    rows: u64,
}

#[traced(args(id))]
async fn handle(id: u64) {
    fetch("items", id).await;
    (0..3).for_each(|item| _ = price(id + item));
}

#[traced(args(table))]
async fn fetch(table: &str, id: u64) {
    let mut is_ready = false;
    let mut poll = || std::mem::replace(&mut is_ready, true);
    std::future::poll_fn(|_| if poll() { Poll::Ready(()) } else { Poll::Pending }).await;
    query();
    trace_event!(Fetched { table, rows: id % 3 });
}

#[traced(args(item), ret)]
fn price(item: u64) -> u64 {
    199 + item % 40 * 50
}

fn block_on(future: impl Future) {
    let mut future = pin!(future);
    while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
}

/// Records about so many records into a capture at `path`, in equal parts on up to two CPUs.
fn record((_, records_each, run): Workload, records: u64, path: &Path) {
    let mut cpus = core_affinity::get_core_ids().unwrap();
    cpus.truncate(2);
    let records = records / cpus.len() as u64;
    fs::write("reset", "1").unwrap();
    fs::write("buffer_size_kb", (records * 32 / 1024).to_string()).unwrap();
    fs::write("current_tracer", "function_graph").unwrap();
    std::thread::scope(|scope| {
        for cpu in cpus {
            scope.spawn(move || {
                core_affinity::set_for_current(cpu);
                run(records / records_each);
            });
        }
    });
    let (mut capture, mut file) = (fs::open("trace.ftrace").unwrap(), File::create(path).unwrap());
    while let Chunk::Data(chunk) = capture.next_chunk() {
        file.write_all(&chunk).unwrap();
    }
}

/// Does what `ftrace report` does. Prints this process's CPU time and peak resident size.
fn report(suffix: &str, path: &str) {
    let trace = Trace::open(File::open(path).unwrap()).unwrap();
    trace.render(Format::of_file_name(suffix), std::io::sink()).unwrap();
    // This makes the kernel bring the thread's CPU time up to date.
    std::thread::yield_now();
    let first_number = |file: &str, key: &str| -> u64 {
        let text = std::fs::read_to_string(format!("/proc/self/{file}")).unwrap();
        text.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    println!("{} {}", first_number("schedstat", ""), first_number("status", "VmHWM:") << 10);
}

/// The nanoseconds of CPU time and the bytes of memory that a new process takes for a report.
fn measure(format: Format, path: &Path) -> [f64; 2] {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--report", format.suffix()]).arg(path).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let mut numbers = text.split_whitespace().map(|number| number.parse().unwrap());
    std::array::from_fn(|_| numbers.next().unwrap())
}

fn main() {
    if let [_, flag, suffix, path] = &std::env::args().collect::<Vec<_>>()[..]
        && flag == "--report"
    {
        return report(suffix, path);
    }
    let name = |records| format!("ftrace-bench-{}-{records}.ftrace", std::process::id());
    let paths = RECORDS.map(|records| std::env::temp_dir().join(name(records)));

    println!(
        "By CPU time, the least of {ROUNDS} rounds. Pairs are the small and the large file.\n"
    );
    println!(
        "| workload | files, MB | format | million records a second | large ÷ small time \
         | peak MB | peak ÷ large file |\n|{}",
        "---|".repeat(7)
    );
    for workload in WORKLOADS {
        let [(small_count, small_size), (count, size)] = [0, 1].map(|index| {
            record(workload, RECORDS[index], &paths[index]);
            let file = File::open(&paths[index]).unwrap();
            let size = file.metadata().unwrap().len();
            (Trace::open(file).unwrap().record_count() as f64, size as f64)
        });
        for format in FORMATS {
            let mut least = [[f64::MAX; 2]; 2];
            for _ in 0..ROUNDS {
                for (least, path) in least.iter_mut().zip(&paths) {
                    let [nanos, peak] = measure(format, path);
                    *least = [least[0].min(nanos), least[1].min(peak)];
                }
            }
            let [[small_nanos, small_peak], [nanos, peak]] = least;
            println!(
                "| {} | {:.0}; {:.0} | {format:?} | {:.1}; {:.1} | {:.1} | {:.1}; {:.1} | {:.2} |",
                workload.0,
                small_size / 1e6,
                size / 1e6,
                small_count * 1e3 / small_nanos,
                count * 1e3 / nanos,
                nanos / small_nanos,
                small_peak / 1e6,
                peak / 1e6,
                peak / size,
            );
        }
    }
    paths.iter().for_each(|path| std::fs::remove_file(path).unwrap());
}
