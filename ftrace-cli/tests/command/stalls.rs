//! Commands whose program, reader or disk has stopped working.

use std::io::{self, BufRead, BufReader};
use std::process::Command;

use nix::sys::signal::Signal::{SIGCONT, SIGINT, SIGSTOP, SIGTERM};

use crate::program::{Program, query, read, settings, stat, write};
use crate::run::{Running, wait_for};

/// A traced program in a process of its own, so that it can be stopped. Returns its URL too.
fn start_service() -> (Running, String) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "stalls::record_saves_and_restores_if_the_program_is_stopped"]);
    command.arg("--nocapture").env("BE_THE_SERVICE", "1").env_remove("FTRACE");
    let service = Running::new(command.env("FTRACE_TOKEN", "secret")).until(" is served");
    let url = service.stderr().split(' ').next().unwrap().to_owned();
    (service, url)
}

fn be_the_service() {
    let endpoint = ftrace_http::serve("127.0.0.1:0").unwrap();
    eprintln!("{} is served", endpoint.local_addr());
    for _ in 0..30_000 {
        query(5);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

#[test]
fn record_saves_and_restores_if_the_program_is_stopped() {
    if std::env::var_os("BE_THE_SERVICE").is_some() {
        return be_the_service();
    }
    let program = Program::start();
    let (mut service, url) = start_service();
    let spawn = |arguments: &str| {
        let mut command = program.command(&arguments.split(' ').collect::<Vec<_>>());
        Running::new(command.env("FTRACE_URL", &url).env("FTRACE_TOKEN", "secret"))
    };
    let settings = || {
        let stat = spawn("stat").wait().succeeded().stdout;
        stat.lines().filter(|line| !line.contains("lost")).collect::<Vec<_>>().join("\n")
    };
    let before = settings();
    let mut dat = spawn("record -l query -l handle:traceoff:2 -e db -R stacktrace").until("Ctrl-C");
    wait_for("a record on disk", || program.has_spooled("big users"));
    let mut stream = spawn("stream -B side -e db").until("rows=5");
    assert_ne!(settings(), before);

    service.send(SIGSTOP);
    let mut extract = spawn("extract -o extracted");
    let mut start = spawn("start -p function_graph");
    dat.send(SIGINT);
    stream.send(SIGTERM);
    dat.wait().failed(1, "the old settings were sent anyway");
    // These two have probably set their handlers by now. They must end the same way if not.
    extract.send(SIGINT);
    start.send(SIGTERM);
    stream.wait().failed(1, "is the program stopped?");
    assert_eq!([extract.wait().code, start.wait().code], [None, None]);
    assert_eq!(program.files(), ["trace.dat"]);
    assert!(program.file("trace.dat").windows(9).any(|bytes| bytes == b"big users"));

    service.send(SIGCONT);
    wait_for("the old settings", || settings() == before);
}

#[test]
fn a_stalled_reader_does_not_keep_a_command_from_ending() {
    let program = Program::start();
    let before = settings();
    for (arguments, signal) in [(&["stream"][..], SIGINT), (&["record", "-o", "-"], SIGTERM)] {
        let (_reader, writer) = io::pipe().unwrap();
        let mut command = program.command(&[arguments, &["-e", "db"]].concat());
        let running = Running::writing_to(&mut command, writer);
        wait_for("the start", || !read("set_event").is_empty() && read("tracing_on") == "1\n");
        // As text, far more than a pipe holds.
        (0..5000).for_each(query);
        wait_for("a read", || stat("read events") > 0);
        running.signal(signal).failed(1, "standard output: nothing is reading it");
        assert_eq!(settings(), before);
    }
}

#[test]
fn a_closed_pipe_ends_a_command_though_no_record_follows() {
    let program = Program::start();
    let before = settings();
    for arguments in [&["stream"][..], &["record", "-o", "-"]] {
        let (reader, writer) = io::pipe().unwrap();
        let running =
            Running::writing_to(&mut program.command(&[arguments, &["-e", "db"]].concat()), writer);
        wait_for("the start", || !read("set_event").is_empty() && read("tracing_on") == "1\n");
        query(5);
        assert!(BufReader::new(reader).lines().next().unwrap().unwrap().ends_with("rows=5"));
        running.wait().succeeded();
        assert_eq!(settings(), before);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_ends_a_recording() {
    let program = Program::start();
    let before = settings();
    let recording = program.spawn(&["record", "-e", "db", "-o", "/dev/full"]).until("Ctrl-C");
    query(5);
    recording.wait().failed(1, "cannot write /dev/full: No space left");
    assert_eq!(settings(), before);
}

#[test]
fn a_limit_on_file_size_ends_a_recording_and_keeps_what_fitted() {
    let program = Program::start();
    let before = settings();
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -f 8; exec "$0" record -e db -o a"#, env!("CARGO_BIN_EXE_ftrace")]);
    shell.current_dir(&program.dir).env("FTRACE_URL", &program.url).env_remove("FTRACE_TOKEN");
    let recording = Running::new(&mut shell).until("Ctrl-C");
    (0..1000).for_each(query);
    recording.wait().failed(1, "the last ones may be missing");
    assert!(program.text("a").contains("big users"));
    assert_eq!(settings(), before);
}

#[test]
fn a_recording_that_has_no_room_to_be_converted_is_kept_as_a_capture() {
    let program = Program::start();
    let before = settings();
    std::fs::write(program.dir.path().join("a.ftrace"), "old").unwrap();
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        r#"ulimit -f 64; exec "$0" record -e db -o a.json"#,
        env!("CARGO_BIN_EXE_ftrace"),
    ]);
    shell.current_dir(&program.dir).env("FTRACE_URL", &program.url).env_remove("FTRACE_TOKEN");
    let recording = Running::new(&mut shell).until("Ctrl-C");
    (0..10_000).for_each(query);
    recording.wait().failed(1, "a.1.ftrace -o a.json`");
    assert_eq!(settings(), before);
    assert_eq!((program.text("a.ftrace"), program.files().len()), ("old".to_owned(), 2));
    assert!(program.ok(&["report", "a.1.ftrace"]).matches("big users").count() > 100);
}

#[test]
fn a_links_target_is_replaced_only_once_there_is_a_trace() {
    let program = Program::start();
    std::fs::write(program.dir.path().join("target"), "old ".repeat(1000)).unwrap();
    std::os::unix::fs::symlink("target", program.dir.path().join("link")).unwrap();
    program.run(&["record", "-o", "link", "-l", "hadnle"]).failed(1, "hadnle");
    assert!(program.text("target").starts_with("old"));
    write("trace_marker", "new");
    program.ok(&["record", "-o", "link", "--duration", "0"]);
    assert!(program.text("target").ends_with(": new\n"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_stopped_command_is_continued_to_take_the_signal() {
    let program = Program::start();
    let running =
        program.spawn(&["record", "--", "sh", "-c", "echo $$; kill -STOP $$"]).until("\n");
    let status = format!("/proc/{}/status", running.stdout().trim());
    wait_for("the stop", || std::fs::read_to_string(&status).unwrap().contains("(stopped)"));
    running.signal(SIGTERM).failed(128 + SIGTERM as i32, "it was killed");
}
