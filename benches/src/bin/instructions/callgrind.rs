//! Runs this program again under callgrind, which counts only inside [`counted_batch`].

use std::hint::black_box;
use std::process::Command;

use ftrace_benches::cases::{Case, Mode, select};
use ftrace_sdk::fs;

use crate::counts::Count;
use crate::{Result, rseq};

/// The first argument of the process under callgrind. The names of the cases follow it.
pub const INSIDE: &str = "--inside-callgrind";

const CALLS: u64 = 4000;
/// A pause, or the clock's periodic check, can add work to a batch. So the least of these counts.
const BATCHES: usize = 5;
/// A small ring, and enough calls to fill it: the counted calls overwrite, as they usually do.
const RING_KB: &str = "64";
const WARM_UP: u64 = 10_000;

#[inline(never)]
fn counted_batch(case: &Case) {
    (case.run)(CALLS);
    // Without this the call above would be a jump, and callgrind could miss the return.
    black_box(());
}

/// The part that runs under callgrind. The cases must all have one mode.
pub fn run_inside(names: &[String]) -> Result<()> {
    let cases = select(names)?;
    let is_portable = cases.iter().all(|case| case.mode == Mode::Portable);
    let cpu = core_affinity::get_core_ids().and_then(|cpus| cpus.first().copied());
    let cpu =
        cpu.filter(|&cpu| core_affinity::set_for_current(cpu)).ok_or("cannot pin a thread")?;
    let pretend = |cpu| if is_portable { Ok(()) } else { rseq::pretend_registered(cpu) };
    pretend(cpu.id)?;
    let writer = fs::read_to_string("ring_mode")?;
    if writer.trim() != if is_portable { "atomic" } else { "rseq" } {
        return Err(format!("the wrong writer would be counted: {writer}").into());
    }
    for case in cases {
        pretend(rseq::UNREGISTERED)?;
        case.prepare();
        pretend(cpu.id)?;
        fs::write("buffer_size_kb", RING_KB)?;
        let instances = case.settings.iter().filter(|(path, _)| path.ends_with('/'));
        for (instance, _) in instances {
            fs::write(&format!("{instance}buffer_size_kb"), RING_KB)?;
        }
        (case.run)(WARM_UP);
        (0..BATCHES).for_each(|_| counted_batch(case));
        let stats = fs::read_to_string(&format!("per_cpu/cpu{}/stats", cpu.id))?;
        if !stats.lines().any(|line| line == "dropped events: 0") {
            return Err(format!("{}: records were dropped, not written\n{stats}", case.name).into());
        }
    }
    Ok(())
}

/// The count for one call of each of the cases `names`, which are in the order of the table.
/// Callgrind's files stay beside this program, for `callgrind_annotate`.
pub fn count(names: &[&str]) -> Result<Vec<(String, Count)>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let program = std::env::current_exe()?;
    let directory = program.with_file_name("callgrind");
    std::fs::create_dir_all(&directory)?;
    let prefix = directory.join(format!("batch-{}", std::process::id())).display().to_string();
    let function = std::any::type_name_of_val(&counted_batch);
    let output = Command::new("valgrind")
        .args(["--tool=callgrind", "--cache-sim=yes", "--dump-instr=yes", "--collect-atstart=no"])
        .arg(format!("--toggle-collect={function}"))
        .arg(format!("--dump-after={function}"))
        .arg(format!("--callgrind-out-file={}", prefix.replace('%', "%%")))
        .arg(&program)
        .arg(INSIDE)
        .args(names)
        .env("GLIBC_TUNABLES", "glibc.pthread.rseq=0")
        .env_remove("FTRACE")
        .output()
        .map_err(|error| format!("cannot run valgrind: {error}"))?;
    if !output.status.success() {
        return Err(
            format!("callgrind failed:\n{}", String::from_utf8_lossy(&output.stderr)).into()
        );
    }
    std::fs::remove_file(&prefix)?;

    let row = |(index, name): (usize, &&str)| {
        let mut batches = Vec::new();
        for batch in 1..=BATCHES {
            let path = format!("{prefix}.{}", index * BATCHES + batch);
            let text =
                std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
            let count = for_each_call(&text).ok_or_else(|| format!("{path} has no counts"))?;
            std::fs::remove_file(&path)?;
            batches.push((count, text));
        }
        batches.sort_by(|a, b| a.0.instructions.total_cmp(&b.0.instructions));
        let (count, text) = batches.swap_remove(0);
        std::fs::write(directory.join(name.replace(", ", "-").replace(' ', "-")), text)?;
        Ok(((*name).to_owned(), count))
    };
    names.iter().enumerate().map(row).collect()
}

/// Reads the totals of a batch from callgrind's file.
fn for_each_call(text: &str) -> Option<Count> {
    let words =
        |key| Some(text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace());
    let total = |event| {
        let column = words("events:")?.position(|name| name == event)?;
        // Zeros at the end of the line are left out.
        let total: f64 = words("totals:")?.nth(column).unwrap_or("0").parse().ok()?;
        Some(total / CALLS as f64)
    };
    let count = Count { instructions: total("Ir")?, stores: total("Dw")? };
    (count.instructions >= 1.0).then_some(count)
}
