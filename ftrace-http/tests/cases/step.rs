//! Carrying out one step, and judging the answer.

use regex::Regex;

use crate::cpus::Cpus;
use crate::fixture::EVENTS;
use crate::script::{Action, Check, Step};
use crate::support::client::{Reply, Tracing};

pub struct Runner {
    tracing: Tracing,
    cpus: Cpus,
    functions: String,
}

impl Runner {
    pub fn new(tracing: Tracing) -> Self {
        let cpus = Cpus(tracing.read("per_cpu").body.lines().count());
        Self { tracing, cpus, functions: tracing.read("available_filter_functions").body }
    }

    pub fn run(&self, Step { path, action, .. }: &Step) -> Result<(), String> {
        match action {
            Action::Change { method, body, errno } => {
                let body = self.cpus.written(path, self.expand(body));
                judge_change(&self.tracing.request(method, path, body.as_bytes()), errno.as_deref())
                    .map_err(|fault| format!("{method} {:?}: {fault}", format!("{body:.100}")))
            }
            Action::Read { check, lines } => {
                let expected = lines.iter().map(|line| self.cpus.expected(path, self.expand(line)));
                judge_read(*check, expected.collect(), self.read(path)?)
            }
        }
    }

    fn expand(&self, text: &str) -> String {
        // The main thread's id is the process's.
        let text = text.replace("$TID", &std::process::id().to_string());
        self.functions.lines().zip(1..).fold(text, |text, (function, index)| {
            text.replace(&format!("$INDEX({function})"), &index.to_string())
        })
    }

    fn read(&self, path: &str) -> Result<Vec<String>, String> {
        let reply = self.tracing.read(path);
        let text = self.cpus.read(path, &reply.body);
        if !reply.is_success() || !(text.is_empty() || text.ends_with('\n')) {
            return Err(format!("expected whole lines, got {} {text:?}", reply.status));
        }
        let lists_events = path.ends_with("available_events") || path.ends_with("set_event");
        let lines =
            text.split_terminator('\n').filter(|line| !lists_events || EVENTS.contains(line));
        Ok(lines.map(str::to_owned).collect())
    }
}

fn judge_change(reply: &Reply, errno: Option<&str>) -> Result<(), String> {
    let is_right = match errno {
        None => reply.is_success() && reply.body.is_empty(),
        Some(_) => reply.is_refusal() && reply.errno() == errno,
    };
    is_right.then_some(()).ok_or_else(|| {
        let [expected, got] = [errno, reply.errno()].map(|errno| errno.unwrap_or("success"));
        format!("expected {expected}, got {got} ({}) {:.300}", reply.status, reply.body)
    })
}

fn judge_read(check: Check, mut expected: Vec<String>, mut got: Vec<String>) -> Result<(), String> {
    if check == Check::AnyOrder {
        expected.sort();
        got.sort();
    }
    let matches = |pattern: &String| {
        let regex = Regex::new(pattern).unwrap();
        got.iter().any(|line| regex.is_match(line))
    };
    let fault = match check {
        Check::Exactly | Check::AnyOrder => {
            (got != expected).then(|| format!("expected {expected:#?}"))
        }
        Check::Matches => {
            expected.iter().find(|p| !matches(p)).map(|p| format!("no line matches {p}"))
        }
        Check::NeverMatches => {
            expected.iter().find(|p| matches(p)).map(|p| format!("a line matches {p}"))
        }
    };
    fault.map_or(Ok(()), |fault| Err(format!("{fault}; got {got:#?}")))
}
