//! Times one workload in this build, and prints `NAME NANOSECONDS` for the best of its batches.

use std::hint::black_box;
use std::time::Instant;

use ftrace_sdk::fs;

const CALLS: u32 = 20_000;
/// From the top of the repository, where the script `run` starts this program.
const DOCUMENTS: [&str; 3] = ["docs/architecture.md", "docs/ring.md", "docs/whole-program.md"];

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

fn render(documents: &[String]) {
    for document in documents {
        let parser = pulldown_cmark::Parser::new_ext(document, pulldown_cmark::Options::all());
        let mut html = String::new();
        pulldown_cmark::html::push_html(&mut html, parser);
        black_box(html);
    }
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

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let documents: Vec<String> =
        DOCUMENTS.iter().map(std::fs::read_to_string).collect::<Result<_, _>>()?;
    let markdown = || render(&documents);
    let name = std::env::args().nth(1).unwrap_or_default();
    match name.as_str() {
        "uftrace" => best(&name, CALLS, empty),
        "markdown_plain" | "markdown_off" => {
            ftrace_sdk::init();
            best(&name, 10, markdown);
        }
        "markdown_graph" => {
            fs::write("current_tracer", "function_graph")?;
            best(&name, 2, markdown);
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
