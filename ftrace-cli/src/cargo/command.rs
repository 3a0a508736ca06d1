//! The command as the user runs it.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::arguments::Arguments;
use crate::process::{cargo, hand_over};
use crate::project::Project;
use crate::settings::Settings;
use crate::tracer;

/// Where a program listens unless `FTRACE_LISTEN` is set.
const DEFAULT_ADDRESS: &str = "127.0.0.1:7070";

/// Build a program so that every function of it and its dependencies can be traced, with no change
/// to its source or manifest
#[derive(Parser)]
#[command(name = "cargo-ftrace", bin_name = "cargo ftrace", version, max_term_width = 100)]
#[command(override_usage = "cargo ftrace <COMMAND> [CARGO'S OPTIONS] [-- ARGUMENTS]")]
#[command(after_help = AFTER_HELP, disable_help_subcommand = true)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

const AFTER_HELP: &str = "\
Each command takes the options of Cargo's command of that name, and builds in target/ftrace.
The program records nothing until you choose a tracer. It needs Linux on x86-64.

Variables, which the program reads as it starts:
  FTRACE          what to trace from the start, and where to write the trace at exit
  FTRACE_LISTEN   where it serves curl, `ftrace` and the viewer: a port, an address, or off
                  [default: 127.0.0.1:7070]

Trace a service while it runs:
  cargo ftrace run --release
  ftrace start -p function_graph -g handle      # in another terminal
  ftrace show --calls

Trace a short program, or a test:
  FTRACE=\"ftrace=function_graph trace_buf_size=64M trace_output=trace.txt\" cargo ftrace run
  FTRACE=\"ftrace=function_graph ftrace_graph_filter=parse trace_output=run.ftrace\" \\
      cargo ftrace test --lib parses_headers";

#[derive(Clone, Copy, PartialEq, Subcommand)]
enum Verb {
    /// Build a binary or an example, and run it
    #[command(alias = "r")]
    Run,
    /// Build, and run nothing
    #[command(alias = "b")]
    Build,
    /// Build the tests, and run them
    #[command(alias = "t")]
    Test,
    /// Build the benchmarks, and run them
    Bench,
}

pub fn run(words: &[OsString]) -> Result<ExitCode> {
    // Only the first word is ours. Cargo must get the rest untouched, `--` included.
    let parse =
        |word: Option<OsString>| Cli::parse_from(["cargo-ftrace".into()].into_iter().chain(word));
    let first =
        words.first().map(|word| if word == "help" { "--help".into() } else { word.clone() });
    let verb = parse(first).verb;
    let arguments = Arguments::parse(&words[1..], verb == Verb::Run);
    if arguments.wants_help {
        parse(Some("--help".into()));
    }

    let project = Project::find(&arguments)?;
    let settings = Settings {
        tracer: tracer::directory(&project),
        output: project.output.clone(),
        wrapper: project.wrapper.clone(),
        default_target: project.default_target.clone(),
        stamp: tracer::stamp(),
    };
    tracer::build(&project, &settings, &arguments)?;
    if !arguments.is_quiet && std::env::var_os("FTRACE_LISTEN").is_none() {
        if std::net::TcpListener::bind(DEFAULT_ADDRESS).is_ok() {
            say!(
                "programs serve the tracer at http://{DEFAULT_ADDRESS}/tracing/, unless \
                 FTRACE_LISTEN gives another port or says off"
            );
        } else {
            say!(
                "{DEFAULT_ADDRESS} is in use, so programs will have no endpoint; FTRACE_LISTEN \
                 gives another port"
            );
        }
    }

    let mut cargo = cargo();
    cargo.arg(match verb {
        Verb::Run => "run",
        Verb::Build => "build",
        Verb::Test => "test",
        Verb::Bench => "bench",
    });
    // Options, and not variables, which a test that runs Cargo would inherit. The last one wins.
    cargo.args(arguments.config_options()).args(tracer::directory_options(&settings.output));
    cargo.args(&arguments.passed_on);
    settings.apply(&mut cargo)?;
    hand_over(cargo)
}
