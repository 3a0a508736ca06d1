//! The flags as the variable `FTRACE`, for a program that `record` starts.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::Setup;

/// Nothing drains the buffer while the program runs, so it gets more than the usual size.
const BUFFER_SIZE: &str = "16M";

impl Setup {
    /// The settings in `inherited` are kept, unless a flag overrides them.
    pub fn variable(&self, output: &Path, inherited: &str) -> Result<String> {
        ensure!(self.pids.is_empty(), "-P names a running thread, so it cannot go with a command");
        let output = output.to_str().context("the output's path is not UTF-8")?;
        let tracer = self.tracer()?;

        let mut words = vec![setting("trace_output", output)?];
        if self.buffer_size.is_none() {
            words.push(setting("buffer_size_kb", BUFFER_SIZE)?);
        }
        if !inherited.trim().is_empty() {
            words.push(inherited.trim().to_owned());
        } else if tracer.is_none() {
            words.push(setting("ftrace", "function_graph")?);
        }

        let depth = self.max_graph_depth.map(|depth| depth.to_string());
        for (name, values) in [
            ("buffer_size_kb", self.buffer_size.as_slice()),
            ("trace_clock", self.clock.as_slice()),
            ("trace_options", &self.options),
            ("ftrace_filter", &self.functions),
            ("ftrace_notrace", &self.notrace),
            ("ftrace_graph_filter", &self.graph),
            ("max_graph_depth", depth.as_slice()),
        ] {
            for value in values {
                words.push(setting(name, value)?);
            }
        }
        for event in &self.events.0 {
            let filter = event.filter.iter().map(|filter| ("filter", filter));
            for (file, value) in filter.chain(event.triggers.iter().map(|t| ("trigger", t))) {
                words.push(setting(&format!("{}/{file}", directory(&event.pattern)?), value)?);
            }
            words.push(setting("trace_event", &event.pattern)?);
        }
        if let Some(tracer) = tracer {
            words.push(setting("ftrace", tracer)?);
        }
        Ok(words.join(" "))
    }
}

/// An event's directory. Globs are refused, since there is no program yet to expand them.
fn directory(pattern: &str) -> Result<String> {
    let is_name = |name: &str| {
        !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || "*?[,:/=!".contains(c))
    };
    match pattern.split_once(':') {
        Some((system, event)) if is_name(system) && is_name(event) => {
            Ok(format!("events/{system}/{event}"))
        }
        _ => bail!("with a command, -f and -R need -e as system:event, not {pattern:?}"),
    }
}

fn setting(name: &str, value: &str) -> Result<String> {
    // `FTRACE` has no escapes: a value ends at the first unpaired quote that a blank follows.
    // So use the kind of quote for which no such place is inside the value.
    let encloses = |quote: &char| {
        let parts: Vec<&str> = value.split(*quote).collect();
        parts.len() % 2 == 1
            && !parts.iter().skip(1).step_by(2).any(|part| part.starts_with(char::is_whitespace))
    };
    match ['"', '\''].into_iter().find(encloses) {
        Some(quote) => Ok(format!("{name}={quote}{value}{quote}")),
        None => bail!("{value:?} cannot be passed to a command; use one kind of quote in it"),
    }
}

#[cfg(test)]
mod tests {
    use super::setting;

    #[test]
    fn a_value_gets_quotes_that_it_does_not_close() {
        assert_eq!(setting("f", r#"a == "x" && b"#).unwrap(), r#"f="a == "x" && b""#);
        assert_eq!(setting("f", r#"a == " x""#).unwrap(), r#"f='a == " x"'"#);
        assert!(setting("f", r#"" '"#).is_err());
    }
}
