//! Instances record side by side, each by its own settings.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ftrace_sdk::fs::{self, Chunk, Errno};

use crate::support::{fresh, get, records, set, stat, wait_until};
use crate::{OUTER, graph, outer};

#[test]
fn each_instance_has_its_own_tracer_filter_and_triggers() {
    let _turn = fresh();
    for (name, file, value) in [
        ("a", "current_tracer", "function_graph"),
        ("a", "set_ftrace_filter", "middle leaf"),
        ("b", "current_tracer", "function"),
        ("b", "set_ftrace_filter", "leaf:traceoff"),
    ] {
        let _ = fs::mkdir(&format!("instances/{name}"));
        set(&format!("instances/{name}/{file}"), value);
    }
    set("current_tracer", "function_graph");
    outer();
    assert_eq!(graph("trace"), OUTER);
    assert_eq!(graph("instances/a/trace"), ["middle() {", "  leaf();", "}", "leaf();"]);
    assert_eq!(records("instances/b/trace"), ["outer <-?", "middle <-outer", "leaf <-middle"]);
}

#[test]
fn an_instance_removed_under_load_leaves_nothing_to_the_next() {
    let _turn = fresh();
    let done = AtomicBool::new(false);
    let left: Vec<_> = std::thread::scope(|scope| {
        (0..2).for_each(|_| {
            drop(scope.spawn(|| {
                while !done.load(Relaxed) {
                    outer()
                }
            }))
        });
        let cycle = |_| {
            fs::mkdir("instances/a").unwrap();
            let left = stat("instances/a/", "entries");
            set("instances/a/current_tracer", "function_graph");
            wait_until("it records", || stat("instances/a/", "entries") > 0);
            fs::rmdir("instances/a").unwrap();
            left
        };
        let left = (0..20).map(cycle).collect();
        done.store(true, Relaxed);
        left
    });
    assert_eq!(left, [0; 20]);
}

#[test]
fn an_open_pipe_holds_its_instance_until_a_reset() {
    let _turn = fresh();
    fs::mkdir("instances/a").unwrap();
    let mut pipe = fs::open("instances/a/trace_pipe").unwrap();
    assert_eq!(fs::rmdir("instances/a").unwrap_err().errno(), Errno::EBUSY);
    set("reset", "1");
    fs::mkdir("instances/a").unwrap();
    set("instances/a/trace_marker", "new");
    assert_eq!(pipe.next_chunk(), Chunk::End);
    assert!(get("instances/a/trace_pipe").ends_with(": new\n"));
}

#[test]
fn the_number_of_instances_is_limited() {
    let _turn = fresh();
    let made = |number: &usize| {
        fs::mkdir(&format!("instances/{number}"))
            .and_then(|()| fs::write(&format!("instances/{number}/buffer_size_kb"), "8"))
            .is_ok()
    };
    assert_eq!((0..40).take_while(made).count(), 31);
    assert_eq!(fs::mkdir("instances/more").unwrap_err().errno(), Errno::ENOSPC);
    set("instances/30/current_tracer", "function_graph");
    outer();
    assert_eq!(graph("instances/30/trace"), OUTER);
}

#[test]
fn reset_restores_every_file() {
    let _turn = fresh();
    let settings = || {
        let files = fs::list("")
            .unwrap()
            .into_iter()
            .filter(|file| file.is_readable() && file.is_writable())
            .filter(|file| file.name() != "trace_pipe.ftrace");
        files.map(|file| (file.name().to_owned(), get(file.name()))).collect::<Vec<_>>()
    };
    let defaults = settings();
    fs::mkdir("instances/a").unwrap();
    for (file, _) in &defaults {
        let takes = |value: &&str| {
            fs::write(file, value).is_ok() && !defaults.contains(&(file.clone(), get(file)))
        };
        ["1", "0", "function", "mono", "nooverwrite", "leaf"].iter().any(takes);
    }
    assert!(settings().iter().filter(|setting| !defaults.contains(setting)).count() > 15);
    set("reset", "1");
    assert_eq!(settings(), defaults);
    assert_eq!(fs::list("instances").unwrap(), []);
}
