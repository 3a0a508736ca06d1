//! The flags that say what to trace, shared by `start`, `stream` and `record`.

mod changes;
mod events;
mod variable;

use std::collections::HashSet;

use anyhow::{Result, ensure};

pub use self::changes::Changes;
use self::events::Events;
use crate::endpoint::{Endpoint, Target};
use crate::signals;

#[derive(clap::Args)]
#[command(next_help_heading = "What to trace")]
pub struct Setup {
    /// The tracer; -l and -n imply function, and -g and --max-graph-depth imply function_graph
    #[arg(short = 'p', long)]
    tracer: Option<String>,
    /// Trace only these functions; also takes a trigger, such as flush:traceoff
    #[arg(short = 'l', long = "function", value_name = "GLOB")]
    functions: Vec<String>,
    /// Never trace these functions
    #[arg(short = 'n', long, value_name = "GLOB")]
    notrace: Vec<String>,
    /// Graph only these functions and what they call
    #[arg(short = 'g', long, value_name = "GLOB")]
    graph: Vec<String>,
    /// Graph calls only this deep
    #[arg(long, value_name = "DEPTH")]
    max_graph_depth: Option<u32>,
    #[command(flatten)]
    events: Events,
    /// Trace only this thread
    #[arg(short = 'P', long = "pid", value_name = "TID")]
    pids: Vec<u32>,
    /// Turn an option on, or off as noOPTION
    #[arg(short = 'O', long = "option", value_name = "OPTION")]
    options: Vec<String>,
    /// The clock
    #[arg(short = 'C', long)]
    clock: Option<String>,
    /// The size of each CPU's ring, in KiB or as 8M
    #[arg(short = 'b', long, value_name = "SIZE")]
    buffer_size: Option<String>,
}

impl Setup {
    /// The tracer that the flags ask for. `None` if they choose nothing to trace.
    fn tracer(&self) -> Result<Option<&str>> {
        let graphs = !self.graph.is_empty() || self.max_graph_depth.is_some();
        let filters = !self.notrace.is_empty() || self.functions.iter().any(|f| !is_trigger(f));
        Ok(match self.tracer.as_deref() {
            Some(tracer) => {
                ensure!(
                    !graphs || !matches!(tracer, "nop" | "function"),
                    "-g and --max-graph-depth do nothing under -p {tracer}; use -p function_graph"
                );
                Some(tracer)
            }
            None if graphs => Some("function_graph"),
            None if filters => Some("function"),
            None => (!self.events.0.is_empty()).then_some("nop"),
        })
    }

    /// Whether no flag was given.
    pub fn is_empty(&self) -> bool {
        let lists = [&self.functions, &self.options];
        matches!(self.tracer(), Ok(None))
            && lists.iter().all(|list| list.is_empty())
            && self.pids.is_empty()
            && self.clock.is_none()
            && self.buffer_size.is_none()
    }

    /// `ftrace start`: keeps the changes, unless it was interrupted.
    pub fn start(&self, target: &Target) -> Result<()> {
        let changes = self.apply(target)?;
        if signals::received().is_none() {
            changes.keep();
        }
        Ok(())
    }

    /// Sets the program up and starts recording. If anything is refused, the old settings are restored.
    pub fn apply(&self, target: &Target) -> Result<Changes> {
        let tracer = self.tracer()?;
        let mut changes = Changes::begin(target)?;
        if !self.is_empty() {
            changes.endpoint().write("tracing_on", "0")?;
        }
        let (triggers, functions): (Vec<_>, Vec<_>) =
            self.functions.iter().cloned().partition(|function| is_trigger(function));
        let pids: Vec<_> = self.pids.iter().map(u32::to_string).collect();
        let depth: Vec<_> = self.max_graph_depth.iter().map(u32::to_string).collect();

        // A choice of what to trace replaces the whole earlier choice.
        for (file, words, unset) in [
            ("set_ftrace_filter", &functions, ""),
            ("set_ftrace_notrace", &self.notrace, ""),
            ("set_graph_function", &self.graph, ""),
            ("max_graph_depth", &depth, "0"),
            ("set_ftrace_pid", &pids, ""),
            ("set_event_pid", &pids, ""),
        ] {
            if !words.is_empty() {
                changes.set(file, &words.join("\n"))?;
            } else if tracer.is_some() {
                changes.set(file, unset)?;
            }
        }
        changes.add_triggers("set_ftrace_filter", &triggers)?;
        if tracer.is_some() {
            self.choose_events(&mut changes)?;
            warn_of_unmatched(changes.endpoint())?;
        }
        if !self.options.is_empty() {
            changes.set("trace_options", &self.options.join("\n"))?;
        }

        // These empty the buffer, so they come last, after the other flags have been accepted.
        if let Some(size) = &self.buffer_size {
            changes.resize(size)?;
        }
        if let Some(clock) = &self.clock {
            changes.set("trace_clock", clock)?;
        }
        if let Some(tracer) = tracer {
            changes.set("current_tracer", tracer)?;
            changes.endpoint().write("trace", "")?;
        }
        changes.endpoint().write("tracing_on", "1")?;
        Ok(changes)
    }

    fn choose_events(&self, changes: &mut Changes) -> Result<()> {
        for event in &self.events.0 {
            // Let the program expand the pattern, and read back the events that it matched.
            changes.set("set_event", &event.pattern)?;
            // The file also lists patterns, for the events of `tracing` that have not run yet.
            let (enabled, known) = (
                changes.endpoint().read("set_event")?,
                changes.endpoint().read("available_events")?,
            );
            let known: HashSet<_> = listed(&known).collect();
            let names: Vec<_> = listed(&enabled).filter(|name| known.contains(name)).collect();
            ensure!(
                !names.is_empty() || event.filter.is_none() && event.triggers.is_empty(),
                "no event matches {:?} yet; an event of `tracing` takes a filter or a trigger only after it has run",
                event.pattern
            );
            for name in names {
                let directory = format!("events/{}", name.replacen(':', "/", 1));
                changes
                    .set(&format!("{directory}/filter"), event.filter.as_deref().unwrap_or("0"))?;
                changes.add_triggers(&format!("{directory}/trigger"), &event.triggers)?;
            }
        }
        let patterns: Vec<_> = self.events.0.iter().map(|event| event.pattern.as_str()).collect();
        changes.set("set_event", &patterns.join("\n"))
    }
}

/// A program that bridges `tracing` accepts a pattern that matches nothing yet. It may be a typo.
fn warn_of_unmatched(endpoint: &Endpoint) -> Result<()> {
    for file in ["set_ftrace_filter", "set_ftrace_notrace", "set_graph_function", "set_event"] {
        let listing = endpoint.read(file)?;
        let notes = listing.lines().filter(|line| line.starts_with("# not run yet"));
        notes.for_each(|note| say!("{}", &note[2..]));
    }
    Ok(())
}

/// The lines of a listing, without blank lines and comments.
pub fn listed(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Whether a line of `set_ftrace_filter` is a trigger. `:mod:` only selects functions.
fn is_trigger(line: &str) -> bool {
    let line = line.replace("::", "..");
    line.split(':').nth(1).is_some_and(|command| !command.trim().eq_ignore_ascii_case("mod"))
}
