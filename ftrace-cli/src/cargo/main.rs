//! `cargo ftrace`: builds a program so that all its functions can be traced, with no change to it.
//!
//! The command builds the [`tracer`], and then becomes Cargo. Cargo runs this same program in place of
//! each `rustc`, as the [`wrapper`], which adds the flags and links the tracer in.

/// Prints a line on standard error. Unlike `eprintln!`, it does not panic if that is closed.
macro_rules! say {
    ($($text:tt)*) => {{
        let line = format!("cargo ftrace: {}\n", format_args!($($text)*));
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }};
}

mod arguments;
mod command;
mod process;
mod project;
mod settings;
mod tracer;
mod wrapper;

use std::process::ExitCode;

use settings::Settings;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    // Cargo gives a subcommand its own name first, and a wrapper the compiler's.
    let is_subcommand = arguments.first().is_some_and(|first| first == "ftrace");
    let result = match Settings::from_environment() {
        Some(settings) if !is_subcommand => wrapper::run(&settings, &arguments),
        _ => command::run(&arguments[usize::from(is_subcommand)..]),
    };
    result.unwrap_or_else(|error| {
        say!("error: {error:#}");
        ExitCode::FAILURE
    })
}
