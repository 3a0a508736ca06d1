//! Times one workload in this build, and prints `NAME NANOSECONDS` for one run of it.

use std::hint::black_box;
use std::time::{Duration, Instant};

use ftrace_sdk::fs;

const CALLS: u32 = 20_000;

#[inline(never)]
fn empty() {
    black_box(());
}

/// What any tracer must do at least: read the clock twice.
#[inline(never)]
#[allow(unsafe_code)]
fn floor() {
    // SAFETY: every x86-64 processor has the instruction.
    #[cfg(target_arch = "x86_64")]
    black_box(unsafe { std::arch::x86_64::_rdtsc() ^ std::arch::x86_64::_rdtsc() });
}

/// About 22 KB of Markdown, the same in every run, with each common kind of block and inline markup.
fn document() -> String {
    let section = |n: usize| {
        let prose =
            "Plain words fill most of a page, and a sentence may run\nover two lines. ".repeat(4);
        let row =
            format!("| `file_{n}` | What it holds, and [where to read more](#section-{n}). |\n");
        let item = format!("- An item with **strong** words and `code({n})`.\n");
        format!(
            "## Section {n}\n\n{prose}It has *emphasis* & a [link](page-{n}.md).\n\n\
             | File | Meaning |\n|---|---|\n{}\n{}\n```sh\ncurl localhost/{n} > out\n```\n\n",
            row.repeat(5),
            item.repeat(3),
        )
    };
    (0..25).map(section).collect()
}

fn render(document: &str) {
    let parser = pulldown_cmark::Parser::new_ext(document, pulldown_cmark::Options::all());
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, parser);
    black_box(html);
}

fn best(name: &str, repeats: u32, work: impl Fn()) {
    let batch = |_| {
        let start = Instant::now();
        (0..repeats).for_each(|_| work());
        start.elapsed()
    };
    let best = (0..50).map(batch).min().unwrap_or_default();
    println!("{name} {:.2}", best.as_nanos() as f64 / f64::from(repeats));
}

/// The CPU time of all threads so far, in nanoseconds.
fn cpu_nanos() -> Result<u64, Box<dyn std::error::Error>> {
    // Sleeping brings this thread's count up to date.
    std::thread::sleep(Duration::from_micros(1));
    std::fs::read_dir("/proc/self/task")?.try_fold(0, |sum, task| {
        let counts = std::fs::read_to_string(task?.path().join("schedstat"))?;
        Ok(sum + counts.split(' ').next().unwrap_or_default().parse::<u64>()?)
    })
}

/// The mean over a second. The best batch would miss the governor's rotation and its own thread.
fn mean_cpu(name: &str, work: impl Fn()) -> Result<(), Box<dyn std::error::Error>> {
    let (before, start, mut runs) = (cpu_nanos()?, Instant::now(), 0);
    while start.elapsed().as_secs() < 1 {
        (0..10).for_each(|_| work());
        runs += 10;
    }
    println!("{name} {:.2}", (cpu_nanos()? - before) as f64 / f64::from(runs));
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let document = document();
    let markdown = || render(&document);
    let name = std::env::args().nth(1).unwrap_or_default();
    match name.as_str() {
        "uftrace" => best(&name, CALLS, empty),
        "markdown_plain" | "markdown_off" => {
            ftrace_sdk::init();
            best(&name, 10, markdown);
        }
        "markdown_mean" => mean_cpu(&name, markdown)?,
        "markdown_graph" => {
            fs::write("current_tracer", "function_graph")?;
            best(&name, 2, markdown);
        }
        "markdown_governed" => {
            fs::write("overhead_budget", "3")?;
            fs::write("current_tracer", "function_graph")?;
            let start = Instant::now();
            while start.elapsed().as_secs() < 1 {
                markdown();
            }
            mean_cpu(&name, markdown)?;
            if std::env::args().any(|argument| argument == "--verbose") {
                eprint!("{}", fs::read_to_string("muted_functions")?);
            }
        }
        _ => {
            fs::write("set_ftrace_filter", "calls::empty")?;
            best("floor", CALLS, floor);
            for tracer in ["nop", "function", "function_graph"] {
                fs::write("current_tracer", tracer)?;
                best(tracer, CALLS, empty);
            }
            assert!(fs::read_to_string("trace")?.contains("calls::empty();"));
        }
    }
    Ok(())
}
