//! `ftrace list`: the available tracers, events, functions, options and clocks.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use regex_lite::{Regex, RegexBuilder};

use crate::endpoint::Endpoint;

#[derive(clap::Args)]
pub struct List {
    /// The tracers
    #[arg(short, long, short_alias = 'p')]
    tracers: bool,
    /// The events, or those that match a regular expression
    #[arg(short, long, value_name = "REGEX", value_parser = regex)]
    #[arg(num_args = 0..=1, default_missing_value = "")]
    events: Option<Regex>,
    /// With -e, each event's fields as well
    #[arg(short = 'F', long, requires = "events")]
    fields: bool,
    /// The functions, or those that match a regular expression
    #[arg(short, long, value_name = "REGEX", value_parser = regex)]
    #[arg(num_args = 0..=1, default_missing_value = "")]
    functions: Option<Regex>,
    /// The options
    #[arg(short, long)]
    options: bool,
    /// The clocks
    #[arg(short = 'C', long)]
    clocks: bool,
}

fn regex(text: &str) -> Result<Regex> {
    ensure!(!text.starts_with('*'), "this is a regular expression, not a glob; leave out the *");
    Ok(RegexBuilder::new(text).case_insensitive(true).build()?)
}

impl List {
    pub fn run(&self, endpoint: &Endpoint) -> Result<()> {
        let mut sections = [
            (self.tracers, "tracers", "available_tracers", None),
            (self.events.is_some(), "events", "available_events", self.events.as_ref()),
            (
                self.functions.is_some(),
                "functions",
                "available_filter_functions",
                self.functions.as_ref(),
            ),
            (self.options, "options", "trace_options", None),
            (self.clocks, "clocks", "trace_clock", None),
        ]
        .to_vec();
        if sections.iter().any(|section| section.0) {
            sections.retain(|section| section.0);
        } else {
            sections.truncate(3);
        }

        let top = endpoint.top();
        let mut out = io::BufWriter::new(io::stdout().lock());
        let indent = if sections.len() > 1 { "  " } else { "" };
        for (_, title, file, regex) in sections {
            if !indent.is_empty() {
                writeln!(out, "{title}:")?;
            }
            let directory = if file.starts_with("available_") { &top } else { endpoint };
            let source = directory.read(file)?;
            let found: Vec<&str> =
                source.lines().filter(|line| regex.is_none_or(|r| r.is_match(line))).collect();
            if let Some(regex) = regex.filter(|regex| !regex.as_str().is_empty()) {
                ensure!(!found.is_empty(), "no {title} match {:?}", regex.as_str());
            }
            for line in found {
                writeln!(out, "{indent}{line}")?;
                if self.fields && title == "events" {
                    for field in fields(endpoint, line)? {
                        writeln!(out, "{indent}    {field}")?;
                    }
                }
            }
        }
        Ok(out.flush()?)
    }
}

/// The declarations of an event's fields, without the common ones.
fn fields(endpoint: &Endpoint, event: &str) -> Result<Vec<String>> {
    let format = endpoint.read(&format!("events/{}/format", event.replacen(':', "/", 1)))?;
    Ok(format
        .lines()
        .filter_map(|line| line.trim().strip_prefix("field:")?.split(';').next())
        .filter(|field| !field.contains(" common_"))
        .map(str::to_owned)
        .collect())
}
