//! Traces pulldown-cmark, which knows nothing of tracing, as it renders Markdown: the file that is
//! named, or else a short sample.
//!
//! ```sh
//! RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Z instrument-mcount" \
//!     cargo run --release --example markdown --features mcount
//! ```

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;

use ftrace_sdk::fs;

const SAMPLE: &str = "# A title\n\nSome *emphasis* and a [link](page.html).\n\n- one\n- `two`\n";

#[inline(never)]
fn render(markdown: &str) -> String {
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, pulldown_cmark::Parser::new(markdown));
    html
}

fn run() -> Result<(), Box<dyn Error>> {
    let markdown = match std::env::args().nth(1) {
        Some(path) => std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?,
        None => SAMPLE.to_owned(),
    };

    fs::write("buffer_size_kb", "8M")?;
    fs::write("set_graph_function", "markdown::render")?;
    fs::write("current_tracer", "function_graph")?;
    let html = render(&markdown);
    ftrace_sdk::tracing_off();

    std::io::stdout().write_all(&fs::read("trace")?)?;
    eprintln!("{} bytes of Markdown became {} of HTML", markdown.len(), html.len());
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("markdown: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
