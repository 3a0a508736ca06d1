//! Start-up: the variable `FTRACE`, which takes the kernel's boot parameters.

pub mod always_on;
pub mod refused;
mod split;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};

use self::split::split;
use super::input::mangled;
use super::{Chunk, operations};
use crate::control::control;
use crate::error::{Error, Quoted, Result};
use crate::hook::tracer;
use crate::sys;
use crate::trigger::expr::number;

/// Parameters that are not named after their files. Any other name is taken as a file's path.
const PARAMETERS: [(&str, &str); 10] = [
    ("ftrace", "current_tracer"),
    ("ftrace_filter", "set_ftrace_filter"),
    ("ftrace_notrace", "set_ftrace_notrace"),
    ("ftrace_graph_filter", "set_graph_function"),
    ("ftrace_graph_notrace", "set_graph_notrace"),
    ("ftrace_graph_max_depth", "max_graph_depth"),
    ("trace_buf_size", "buffer_size_kb"),
    ("trace_event", "set_event"),
    ("stacktrace", "stack_tracer_enabled"),
    ("stacktrace_filter", "stack_trace_filter"),
];

/// Where the trace goes at exit, and the process that is to write it: not a forked child.
static OUTPUT: OnceLock<(PathBuf, u32)> = OnceLock::new();

pub fn init() {
    let _suppressed = crate::state::thread::suppress_mcount();
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        drop(control());
        match std::env::var("FTRACE") {
            Ok(variable) => apply_all(&variable),
            Err(std::env::VarError::NotUnicode(_)) => {
                complain("FTRACE", &"the variable is not UTF-8 text")
            }
            Err(std::env::VarError::NotPresent) => {}
        }
    });
}

fn complain(what: &str, why: &dyn std::fmt::Display) {
    // `eprintln!` would panic if standard error were closed.
    let _ = std::io::stderr().write_all(format!("ftrace: {what}: {why}\n").as_bytes());
}

/// Applies the settings in a value of `FTRACE`.
pub fn apply_all(variable: &str) {
    let mut settings = split(variable);
    // The tracer starts last, so that it never runs without its filters. `always_on` comes after
    // even that, since it sets only what the others have left alone.
    settings.sort_by_key(|setting| {
        let name = setting.as_ref().map_or("", |(name, _)| name).to_ascii_lowercase();
        (name == "always_on", file_of(&name) == "current_tracer")
    });
    for setting in settings {
        match setting {
            Ok((name, value)) => apply(name, value).unwrap_or_else(|error| {
                let what = format!("ignoring {} in FTRACE", Quoted(name));
                if refused::keep(name.to_owned(), value.map(str::to_owned), &error) {
                    let what = what.replacen("ignoring", "postponing", 1);
                    complain(
                        &what,
                        &error.hint("it will apply if such an event of `tracing` runs"),
                    );
                } else {
                    complain(&what, &error);
                }
            }),
            Err(error) => complain("ignoring the end of FTRACE", &error),
        }
    }
}

/// The path of the file that a setting's name stands for.
fn file_of(name: &str) -> &str {
    let parameter = PARAMETERS.iter().find(|(parameter, _)| parameter.eq_ignore_ascii_case(name));
    parameter.map_or(name, |(_, file)| file)
}

fn apply(name: &str, value: Option<&str>) -> Result<()> {
    let keyword = name.to_ascii_lowercase();
    let file = file_of(name);
    always_on::leave_alone(file);
    match (keyword.as_str(), value) {
        ("always_on", value) => always_on::set(value),
        ("trace_output", _) if crate::sys::is_privileged() => Err(Error::invalid(
            "a program that is setuid or has file capabilities writes to no path from its environment",
        )),
        ("trace_output", Some(path)) if !path.is_empty() => set_output(path),
        ("ftrace_dump_on_oops" | "stacktrace", None) => operations::write(file, b"1", true),
        ("alloc_snapshot", None) => operations::write("snapshot", b"1", true),
        // As in the kernel, this size is in bytes unless it has a unit.
        ("trace_buf_size", Some(value)) => {
            let kib = number::bytes(value, 1)?.div_ceil(1024);
            operations::write(file, kib.to_string().as_bytes(), true)
        }
        (_, None) if tracer::available().any(|tracer| tracer.name == keyword) => {
            Err(Error::invalid(format!("it is a tracer; write ftrace={keyword}")))
        }
        _ if keyword != "trace_output"
            && operations::entry(file).is_err()
            && !name.contains('/') =>
        {
            let known = PARAMETERS.iter().map(|(parameter, _)| *parameter);
            let others = [
                "always_on",
                "trace_output",
                "trace_options",
                "trace_clock",
                "ftrace_dump_on_oops",
            ];
            let error = Error::invalid("it is neither a parameter nor a control file");
            Err(mangled::explain(error.suggest(name, known.chain(others)), name.as_bytes()))
        }
        (_, Some(value)) if !value.is_empty() => {
            operations::write(file, format!("{value}\n").as_bytes(), true)
        }
        _ => Err(Error::invalid(format!("it needs a value, as in {name}=VALUE"))),
    }
}

fn set_output(path: &str) -> Result<()> {
    // The program may change its directory before it exits.
    let path = std::path::absolute(path).map_err(|error| Error::invalid(error.to_string()))?;
    if path.is_dir() || !path.parent().is_some_and(Path::is_dir) {
        return Err(Error::invalid(format!(
            "{} is not a file in a directory that exists",
            Quoted(&path.to_string_lossy())
        )));
    }
    OUTPUT.set((path, std::process::id())).map_err(|_| Error::invalid("it is given twice"))?;
    sys::at_exit(write_output);
    Ok(())
}

/// Reports lost records on standard error, since not every format shows them and `stats` cannot be
/// read after the exit.
fn report_losses() {
    let stats = (0..ftrace_ring::cpus())
        .map(|cpu| crate::state::buffer::top().ring.stats(ftrace_ring::Side::Live, cpu));
    let lost: u64 = stats.map(|stats| stats.overrun + stats.dropped).sum();
    if lost > 0 {
        complain(
            &format!("{lost} records were lost"),
            &"enlarge the buffer, as with trace_buf_size=64M, or trace less",
        );
    }
}

extern "C" fn write_output() {
    let _suppressed = crate::state::thread::suppress_mcount();
    let Some((path, _)) = OUTPUT.get().filter(|(_, pid)| *pid == std::process::id()) else {
        return;
    };
    let write = || -> std::result::Result<(), Box<dyn std::error::Error>> {
        let suffix = ftrace_format::Format::of_file_name(&path.to_string_lossy()).suffix();
        let mut trace = operations::open(&format!("trace{suffix}"))?;
        let mut output = std::fs::File::create(path)?;
        while let Chunk::Data(bytes) = trace.next_chunk() {
            output.write_all(&bytes)?;
        }
        report_losses();
        Ok(())
    };
    // A panic here would abort the process, and so change its exit status.
    if let Ok(Err(error)) = std::panic::catch_unwind(write) {
        complain(&format!("cannot write the trace to {}", path.display()), &error);
    }
}
