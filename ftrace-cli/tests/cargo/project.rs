//! Copies of the sample project, and running commands in them.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::sync::Once;
use std::{env, fs};

const HERE: &str = env!("CARGO_MANIFEST_DIR");

fn scratch() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cargo-ftrace")
}

pub struct Project {
    pub root: PathBuf,
    /// Outside the repository, whose Cargo configuration must not apply.
    _copy: tempfile::TempDir,
}

impl Project {
    pub fn new() -> Self {
        let copy = tempfile::tempdir().unwrap();
        let root = copy.path().join("a project");
        succeed(Command::new("cp").arg("-r").arg(format!("{HERE}/tests/cargo/project")).arg(&root));
        Self { root, _copy: copy }
    }

    /// The program that depends on the SDK.
    pub fn with_sdk() -> Self {
        let mut project = Self::new();
        project.root.push("traced");
        let manifest = project.read("inner/Cargo.toml");
        let manifest = manifest.replace("SDK", &format!("{HERE}/../ftrace-sdk"));
        project.write("inner/Cargo.toml", &manifest);
        fs::copy(format!("{HERE}/../Cargo.lock"), project.root.join("Cargo.lock")).unwrap();
        project
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Writes a shell script. Another process does, since a file that a forked child of this one
    /// holds open cannot be run.
    pub fn script(&self, path: &str, body: &str) {
        self.write("script.txt", &format!("#!/bin/sh\n{body}\n"));
        succeed(self.command("install").args(["-D", "-m755", "script.txt", path]));
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        let is_ours = |name: &str| {
            name.starts_with("FTRACE")
                || name.contains("RUSTFLAGS")
                || name.contains("WRAPPER")
                || ["CARGO_TARGET_DIR", "RUSTC_BOOTSTRAP", "RUST_BACKTRACE"].contains(&name)
        };
        for (name, _) in env::vars_os().filter(|(name, _)| is_ours(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        let commands = Path::new(env!("CARGO_BIN_EXE_cargo-ftrace")).parent().unwrap();
        let path = env::var_os("PATH").unwrap();
        // Before Cargo's own directory, where an installed `cargo-ftrace` would be found first.
        let home = env::var_os("CARGO_HOME").map(|home| Path::new(&home).join("bin"));
        let path = [commands.to_owned()].into_iter().chain(env::split_paths(&path)).chain(home);
        command.current_dir(&self.root).env("PATH", env::join_paths(path).unwrap());
        command.env("XDG_CACHE_HOME", scratch().join("cache")).env("FTRACE_LISTEN", "off");
        command
    }

    /// Cargo, with the words of `line`.
    pub fn cargo(&self, line: &str) -> Command {
        let mut cargo = self.command(env!("CARGO"));
        cargo.args(line.split_whitespace()).env("CARGO_INCREMENTAL", "0");
        cargo
    }

    /// `cargo ftrace`, with the words of `line`. The first call builds the tracer.
    pub fn ftrace(&self, line: &str) -> Command {
        static TRACER: Once = Once::new();
        TRACER.call_once(|| {
            // This saves time, and leaves the hooks as users get them.
            let quick = "[profile.tracer.package]\nftrace-format.opt-level = 0\n";
            fs::create_dir_all(scratch().join(".cargo")).unwrap();
            fs::write(scratch().join(".cargo/config.toml"), quick).unwrap();
            succeed(&mut Self::new().cargo("ftrace build -p helper"));
        });
        self.cargo(&format!("ftrace {line}"))
    }

    /// The calls at and under `root` that `command` makes, as a graph without its columns.
    pub fn graph(&self, command: &mut Command, root: &str) -> String {
        let settings = format!(
            "ftrace=function_graph ftrace_graph_filter={root} ftrace_notrace=black_box \
             trace_output=trace.txt"
        );
        let _ = fs::remove_file(self.root.join("trace.txt"));
        succeed(command.env("FTRACE", settings));
        graph(&self.read("trace.txt"))
    }
}

pub fn graph(trace: &str) -> String {
    let records = trace.lines().filter(|line| !line.starts_with('#'));
    records.filter_map(|line| Some(line.split_once("|  ")?.1.to_owned() + "\n")).collect()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, text(&output.stderr));
    output
}

/// What `command` prints on standard error as it fails.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{command:?}: {}", text(&output.stderr));
    text(&output.stderr)
}

/// A program that answers each line of its input, with its endpoint on a free port.
pub struct Service {
    pub child: Child,
    pub url: String,
    answers: BufReader<ChildStdout>,
}

impl Service {
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.env("FTRACE_LISTEN", "0").spawn().unwrap();
        let mut said = String::new();
        let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let url = lines.find_map(|line| {
            said += &format!("{line}\n");
            line.strip_prefix("ftrace: serving ").map(str::to_owned)
        });
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self { child, url: url.unwrap_or_else(|| panic!("{said}")), answers }
    }

    pub fn ask(&mut self) -> String {
        writeln!(self.child.stdin.as_mut().unwrap()).unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        answer
    }

    /// What the `ftrace` command prints.
    pub fn ftrace(&self, line: &str) -> String {
        let mut ftrace = Command::new(env!("CARGO_BIN_EXE_ftrace"));
        ftrace.args(line.split(' ')).args(["--url", &self.url]).env_remove("FTRACE_TOKEN");
        text(&succeed(&mut ftrace).stdout)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
