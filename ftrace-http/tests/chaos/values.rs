//! What to write to a file: mostly something that it takes, and otherwise anything.

use fastrand::Rng;

const NUMBERS: &[&str] =
    &["0", "1", "1", "2", "7", "50", "1000", "20us", "-1", "99999999999999999"];
const SIZES: &[&str] = &["1", "8", "64", "256", "1408", "2M", "0", "99999999999999"];
const PATTERNS: &[&str] =
    &["", "*", "handle", "mix", "look*", "descend", "!mix", ":mod:service", "2"];
const FUNCTIONS: &[&str] = &["handle", "lookup", "mix", "hang", "*"];
const ACTIONS: &[&str] = &[
    "traceon",
    "traceon:5",
    "traceoff:1",
    "snapshot",
    "snapshot:3",
    "stacktrace:20",
    "enable_event:shop:answered",
    "disable_event:shop:answered:2",
];
const DUMPS: &[&str] = &["dump:1", "cpudump:1"];
const CALL_CONDITIONS: &[&str] = &["duration > 100us", "cancelled", "id > 10", "busy > 1us"];
const EVENT_CONDITIONS: &[&str] = &["0", "id & 1", "text ~ \"1*\" || id < 9", "common_pid != 0"];
const HISTOGRAMS: &[&str] = &[
    "hist:keys=id",
    "hist:keys=text:vals=id:sort=id",
    "hist:keys=common_pid.execname",
    "hist:keys=id.log2:size=128",
    "hist:keys=id:clear",
];

/// Lines and words that files have shown, which cover the files that the lists above do not.
#[derive(Default)]
pub struct Values {
    seen: Vec<String>,
    pub tracers: Vec<String>,
}

impl Values {
    pub fn learn(&mut self, rng: &mut Rng, text: &str) {
        let lines: Vec<_> = text.lines().take(100).collect();
        if let Some(line) = rng.choice(lines) {
            let word = rng.choice(line.split(' ').collect::<Vec<_>>()).unwrap_or(line);
            self.seen.extend([line.to_owned(), word.to_owned()]);
            self.seen.drain(..self.seen.len().saturating_sub(200));
        }
    }

    pub fn for_file(&self, rng: &mut Rng, path: &str) -> Vec<u8> {
        let name = path.rsplit('/').next().unwrap();
        // A stray number would be taken as a size, and the test would need that much memory.
        if name.starts_with("buffer_size") {
            return pick(rng, SIZES).into();
        }
        let mut value = match rng.u8(..10) {
            0 => rng.choice(&self.seen).cloned().unwrap_or_default(),
            1 => pick(rng, NUMBERS),
            _ => self.fitting(rng, name),
        }
        .into_bytes();
        if rng.u8(..10) == 0 {
            value.truncate(rng.usize(..=value.len()));
            value.insert(rng.usize(..=value.len()), rng.u8(..));
        }
        value
    }

    fn fitting(&self, rng: &mut Rng, name: &str) -> String {
        match name {
            "current_tracer" if rng.bool() => pick(rng, &["function", "function_graph"]),
            "current_tracer" => rng.choice(&self.tracers).unwrap().clone(),
            "tracing_on" | "ftrace_enabled" => pick(rng, &["1", "1", "1", "0"]),
            "trace_clock" => {
                pick(rng, &["local", "global", "counter", "mono", "uptime", "x86-tsc"])
            }
            "trace_options" => pick(rng, &["overwrite", "nooverwrite", "latency-format,sym-addr"]),
            "tracing_cpumask" => pick(rng, &["0", "1", "2", "3", "3"]),
            "set_event" => pick(rng, &["*:*", "shop:*", "!answered", ""]),
            "filter" => pick(rng, EVENT_CONDITIONS),
            "trigger" if rng.bool() => pick(rng, &["", "", "!"]) + &pick(rng, HISTOGRAMS),
            "trigger" => trigger(rng, "", EVENT_CONDITIONS),
            "set_ftrace_filter" if rng.bool() => {
                let function = pick(rng, FUNCTIONS) + ":";
                trigger(rng, &function, CALL_CONDITIONS)
            }
            _ if name.ends_with("_pid") => {
                pick(rng, &["", "", "1", &std::process::id().to_string()])
            }
            _ if name.starts_with("set_") || name.ends_with("_filter") => pick(rng, PATTERNS),
            _ if name.starts_with("trace_marker") => "é\n".repeat(rng.usize(..2000)),
            _ if rng.bool() => pick(rng, &["0", "1"]),
            _ => pick(rng, NUMBERS),
        }
    }
}

fn trigger(rng: &mut Rng, prefix: &str, conditions: &[&str]) -> String {
    let actions = if rng.u8(..20) == 0 { DUMPS } else { ACTIONS };
    let trigger = format!("{prefix}{}", pick(rng, actions));
    match rng.u8(..4) {
        0 => format!("!{trigger}"),
        1 => format!("{trigger} if {}", pick(rng, conditions)),
        _ => trigger,
    }
}

fn pick(rng: &mut Rng, values: &[&str]) -> String {
    values[rng.usize(..values.len())].to_owned()
}
