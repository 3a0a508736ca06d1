//! `ftrace stat`: the current settings.

use std::io::{self, Write};

use anyhow::Result;

use crate::counts::Counts;
use crate::endpoint::Endpoint;
use crate::setup::listed;

/// Each file with its default text. It is shown only if it exists and differs from that.
const SETTINGS: &[(&str, &str)] = &[
    ("set_ftrace_filter", ""),
    ("set_ftrace_notrace", ""),
    ("set_graph_function", ""),
    ("set_graph_notrace", ""),
    ("set_root_function", ""),
    ("overhead_budget", "0"),
    ("max_graph_depth", "0"),
    ("tracing_thresh", "0"),
    ("set_ftrace_pid", "no pid"),
    ("set_ftrace_notrace_pid", "no pid"),
    ("set_event_pid", ""),
    ("set_event_notrace_pid", ""),
    ("ftrace_enabled", "1"),
    ("function_profile_enabled", "0"),
    ("stack_tracer_enabled", "0"),
];

pub fn run(endpoint: &Endpoint) -> Result<()> {
    let mut out = io::stdout().lock();
    let mut row = |label: &str, text: &str| -> io::Result<()> {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        labels.zip(text.lines()).try_for_each(|(label, line)| writeln!(out, "{label:<24} {line}"))
    };

    row("endpoint", &endpoint.url())?;
    row("tracer", &endpoint.read("current_tracer")?)?;
    row("recording", if endpoint.read("tracing_on")?.trim() == "0" { "off" } else { "on" })?;
    let Counts { entries, read, lost } = Counts::fetch(endpoint)?;
    row("records", &format!("{entries} in the buffer, {read} read, {lost} lost"))?;
    row("buffer", &format!("{} KiB in all", endpoint.read("buffer_total_size_kb")?.trim()))?;
    let clocks = endpoint.read("trace_clock")?;
    row("clock", clocks.split(['[', ']']).nth(1).unwrap_or(&clocks))?;

    let entries = endpoint.list("")?;
    let has = |file: &str| entries.iter().any(|entry| entry.name == file);
    for file in ["clock_mode", "ring_mode"].into_iter().filter(|file| has(file)) {
        row(file, &endpoint.read(file)?)?;
    }
    for &(file, unset) in SETTINGS.iter().filter(|(file, _)| has(file)) {
        let text = listed(&endpoint.read(file)?).collect::<Vec<_>>().join("\n");
        if text != unset {
            row(file, &text)?;
        }
    }
    if has("kept") && endpoint.read("kept/enable")?.trim() != "0" {
        row("keeping", &format!("on, in {} KiB", endpoint.read("kept/size_kb")?.trim()))?;
    }
    row("events", &events(endpoint)?.join("\n"))?;
    if has("instances") {
        let names: Vec<_> = endpoint.list("instances")?.into_iter().map(|e| e.name).collect();
        row("instances", &names.join(" "))?;
    }
    Ok(())
}

/// A line for each event that is on, and one for each trigger.
fn events(endpoint: &Endpoint) -> Result<Vec<String>> {
    let enabled = endpoint.read("set_event")?;
    let mut lines = Vec::new();
    for system in endpoint.list("events")?.iter().filter(|entry| entry.is_directory) {
        let directory = format!("events/{}", system.name);
        for event in endpoint.list(&directory)?.iter().filter(|entry| entry.is_directory) {
            let name = format!("{}:{}", system.name, event.name);
            let read = |file: &str| {
                match endpoint.read(&format!("{directory}/{}/{file}", event.name)) {
                    // The tracers' own events have only a format.
                    Err(error) if error.is("ENOENT") => Ok(String::new()),
                    text => text,
                }
            };
            if listed(&enabled).any(|line| line == name) {
                lines.push(match read("filter")?.trim() {
                    "" | "none" => name.clone(),
                    filter => format!("{name} if {filter}"),
                });
            }
            lines.extend(listed(&read("trigger")?).map(|line| format!("{name} triggers {line}")));
        }
    }
    Ok(lines)
}
