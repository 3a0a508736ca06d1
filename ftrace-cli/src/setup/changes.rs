//! Changes to a program's settings, which are put back unless they are kept.

use anyhow::{Result, bail};

use super::{is_trigger, listed};
use crate::endpoint::{self, Endpoint, Error, Target};

pub struct Changes {
    endpoint: Endpoint,
    /// Oldest first.
    undo: Vec<Undo>,
}

enum Undo {
    Write { file: String, text: String },
    Triggers { file: String, lines: Vec<String> },
    RemoveInstance { path: String },
}

impl Changes {
    /// Makes the instance if there is none, and notes whether it is recording.
    pub fn begin(target: &Target) -> Result<Self> {
        let mut changes = Self { endpoint: target.connect_top()?, undo: Vec::new() };
        if let Some(path) = target.instance_path() {
            if !changes.endpoint.exists(&path)? {
                changes.endpoint.mkdir(&path)?;
                changes.undo.push(Undo::RemoveInstance { path: path.clone() });
            }
            changes.endpoint = changes.endpoint.within(&path);
        }
        let undo = changes.note("tracing_on")?;
        changes.undo.push(undo);
        Ok(changes)
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn set(&mut self, file: &str, text: &str) -> Result<()> {
        let undo = self.note(file)?;
        self.endpoint.write(file, text)?;
        if !self.undo.iter().any(|undo| matches!(undo, Undo::Write { file: f, .. } if f == file)) {
            self.undo.push(undo);
        }
        Ok(())
    }

    pub fn add_triggers(&mut self, file: &str, triggers: &[String]) -> Result<()> {
        if !triggers.is_empty() {
            let lines = self.triggers(file)?;
            self.undo.push(Undo::Triggers { file: file.to_owned(), lines });
        }
        Ok(triggers.iter().try_for_each(|trigger| self.endpoint.append(file, trigger))?)
    }

    pub fn resize(&mut self, size: &str) -> Result<()> {
        // The file lists X where the CPUs' rings differ in size.
        if self.endpoint.read("buffer_size_kb")?.trim() != "X" {
            return self.set("buffer_size_kb", size);
        }
        let cpus = self.endpoint.cpus()?;
        cpus.iter().try_for_each(|cpu| self.set(&format!("per_cpu/cpu{cpu}/buffer_size_kb"), size))
    }

    pub fn keep(mut self) {
        self.undo.clear();
    }

    /// Puts back as much as it can.
    pub fn put_back(&mut self) -> Result<()> {
        let mut failures = Vec::new();
        for undo in std::mem::take(&mut self.undo).iter().rev() {
            if let Err(error) = self.revert(undo) {
                failures.push(error.to_string());
                if matches!(error, Error::Failed(_)) {
                    break;
                }
            }
        }
        if !failures.is_empty() {
            bail!("cannot put the settings back: {}", failures.join("; "));
        }
        Ok(())
    }

    fn note(&self, file: &str) -> endpoint::Result<Undo> {
        let mut text = self.endpoint.read(file)?;
        if file == "set_ftrace_filter" {
            // Writing a trigger again would re-arm it.
            text = listed(&text).filter(|line| !is_trigger(line)).collect::<Vec<_>>().join("\n");
        }
        Ok(Undo::Write { file: file.to_owned(), text })
    }

    fn triggers(&self, file: &str) -> endpoint::Result<Vec<String>> {
        let text = self.endpoint.read(file)?;
        let lines = listed(&text).filter(|line| file != "set_ftrace_filter" || is_trigger(line));
        Ok(lines.map(str::to_owned).collect())
    }

    fn revert(&self, undo: &Undo) -> endpoint::Result<()> {
        match undo {
            Undo::Write { file, text } => self.endpoint.write(file, text),
            Undo::RemoveInstance { path } => self.endpoint.top().rmdir(path),
            Undo::Triggers { file, lines } => {
                // One removal can take a trigger's twin along, so look again after each.
                for line in self.triggers(file)?.iter().filter(|line| !lines.contains(line)) {
                    let key = without_count(line);
                    if self.triggers(file)?.iter().any(|left| without_count(left) == key) {
                        self.endpoint.append(file, format!("!{key}"))?;
                    }
                }
                let left = self.triggers(file)?;
                let mut gone = lines.iter().filter(|line| !left.contains(line));
                gone.try_for_each(|line| self.endpoint.append(file, line))
            }
        }
    }
}

/// A listed trigger without its count, which goes down as it fires.
fn without_count(line: &str) -> String {
    let (action, condition) = line.split_at(line.find(" if ").unwrap_or(line.len()));
    match action.rsplit_once(':') {
        Some((rest, count)) if count == "unlimited" || count.starts_with("count=") => {
            format!("{rest}{condition}")
        }
        _ => line.to_owned(),
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        if let Err(error) = self.put_back() {
            say!("{error}");
        }
    }
}
