//! Runs the steps that its arguments name, and prints a form feed after each.
//!
//! `FILE=TEXT` writes a file of the tracer and `FILE` prints one. `FILE/` makes an instance.
//! `FILE>PATH` saves one. `@NAME` runs a scenario, which prints what it has computed.

#![allow(unsafe_code)]

mod attributes;
mod calls;
mod entry_points;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod machine;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod sandbox;
mod threads;
mod unwinding;

use ftrace_sdk::fs;

fn main() {
    for step in std::env::args().skip(1) {
        if let Err(error) = take(&step) {
            println!("{}: {error}", error.errno());
        }
        print!("\x0c");
    }
}

fn take(step: &str) -> Result<(), fs::Error> {
    if let Some(name) = step.strip_prefix('@') {
        scenario(name)();
    } else if let Some((file, text)) = step.split_once('=') {
        fs::write(file, text)?;
    } else if let Some((file, path)) = step.split_once('>') {
        std::fs::write(path, fs::read(file)?).expect("cannot save a file");
    } else if let Some(directory) = step.strip_suffix('/') {
        fs::mkdir(directory)?;
    } else {
        print!("{}", fs::read_to_string(step)?);
    }
    Ok(())
}

fn scenario(name: &str) -> fn() {
    match name {
        "tree" => calls::tree,
        "overspend" => calls::overspend,
        "kinds" => calls::kinds,
        "recursion" => calls::recursion,
        "dropped" => dropped,
        "attributes" => attributes::run,
        "entry_points" => entry_points::run,
        "caught" => unwinding::caught,
        "tasks" => unwinding::tasks,
        "backtrace" => unwinding::backtrace,
        "thread_exit" => threads::exits,
        "load" => threads::switch_under_load,
        #[cfg(feature = "endpoint")]
        "endpoint" => threads::endpoint,
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        _ => match name {
            "registers" => machine::registers,
            "profiled_c" => machine::profiled_c,
            "signals" => machine::signals,
            "signals_inside" => machine::signals_inside_the_sdk,
            "coroutine" => machine::coroutine,
            "fork" => machine::fork,
            "deny_mprotect" => sandbox::deny_writable_code,
            "deny_pwrite" => sandbox::deny_pwrite,
            _ => panic!("no scenario {name}"),
        },
        #[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
        _ => panic!("no scenario {name}"),
    }
}

/// Prints how many records were dropped, on all CPUs together.
fn dropped() {
    let of_cpu = |cpu: &fs::Entry| {
        let stats = fs::read_to_string(&format!("per_cpu/{}/stats", cpu.name())).unwrap();
        let count = stats.lines().find_map(|line| line.strip_prefix("dropped events: "));
        count.unwrap().parse::<u64>().unwrap()
    };
    println!("{}", fs::list("per_cpu").unwrap().iter().map(of_cpu).sum::<u64>());
}
