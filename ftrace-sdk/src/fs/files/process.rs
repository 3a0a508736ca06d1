//! Files about the whole process.

use ftrace_format::render::escape;

use crate::control::ErrorLog;
use crate::error::{Error, Result};
use crate::fs::file::File;
use crate::fs::row::{Row, lines};
use crate::read::dump::oops;
use crate::state::thread::names;

pub fn rows() -> Vec<Row> {
    vec![
        Row::top("README", "This list.").text(|_| readme()),
        Row::new("error_log", "The last refused writes, each with a caret at the fault. Write anything to clear it.")
            .text(|at| at.instance().errors.text())
            .acts(|at, input| {
                if !input.append {
                    at.instance_mut().errors = ErrorLog::default();
                }
                Ok(())
            }),
        Row::top("reset", "Write 1 to restore every default, remove the instances and free the memory.").acts(|at, input| {
            if input.bit()? {
                at.control.reset();
            }
            Ok(())
        }),
        Row::top("ftrace_enabled", "0 turns all function hooks off, and keeps their settings.")
            .line(|at| u8::from(at.control.ftrace_enabled))
            .sets(|at, input| input.switch().map(|on| at.control.ftrace_enabled = on)),
        Row::top("ftrace_dump_on_oops", "On a panic or a crash, 1 writes the trace to standard error; 2 (`orig_cpu`), one CPU's part.")
            .line(|_| oops::setting())
            .acts(|_, input| match input.value("0, 1 or 2")? {
                value if value.eq_ignore_ascii_case("orig_cpu") => oops::set(2),
                _ => oops::set(input.number_up_to(2)? as u8),
            }),
        Row::top("dyn_ftrace_total_info", "How many functions the compiler instrumented, and what keeps any from being traced.")
            .text(|_| crate::mcount::status().to_string()),
        Row::top("ring_mode", "How records are written: `rseq`, or the portable `atomic`.").line(|_| ftrace_ring::mode()),
        Row::top("clock_mode", "What the default clock reads, and why: the processor's `tsc` or `cntvct`, or the slower `mono`.")
            .line(|_| crate::sys::tick_source::get()),
        Row::top("saved_cmdlines", "The ids and names of threads that the tracer has seen.").opens(|_| Ok(saved_cmdlines)),
        Row::top("saved_cmdlines_size", "How many names of ended threads are kept.").line(|_| names::size()).acts(|_, input| {
            match input.number_up_to(names::MAX_SIZE as u64)? {
                0 => return Err(Error::invalid("at least one name must be kept")),
                size => names::resize(size as usize),
            }
            Ok(())
        }),
        Row::top("saved_tgids", "The ids of threads that the tracer has seen, each with the process's id.")
            .opens(|_| Ok(saved_tgids)),
    ]
}

fn saved_cmdlines() -> Result<File> {
    names::refresh();
    Ok(File::listing(names::all().into_iter().map(|(tid, name)| {
        let mut line = format!("{tid} ");
        let _ = escape::bytes(name.as_bytes(), &mut line);
        line
    })))
}

fn saved_tgids() -> Result<File> {
    let process = std::process::id();
    Ok(File::listing(names::all().into_iter().map(move |(tid, _)| format!("{tid} {process}"))))
}

fn readme() -> String {
    let rows = super::table().iter().map(|row| {
        let access = ["--", "-w", "r-", "rw"]
            [usize::from(row.read.is_some()) * 2 + usize::from(row.write.is_some())];
        format!(
            "{access} {} {:<34} {}",
            if row.is_top_only { ' ' } else { 'i' },
            row.shown_path(),
            row.help
        )
    });
    let introduction = "\
        ftrace for this process. Read and write these files as in /sys/kernel/tracing:\n\n  \
        echo function_graph > current_tracer\n  \
        echo 'db::*' > set_ftrace_filter\n  \
        cat trace\n\n\
        Under always_on, kept/summary says which requests were slow or failed, and why.\n\n\
        r: can be read. w: can be written. i: each directory made in instances/ has its own.\n\n";
    let unnamed = crate::sys::stack::WHY_UNNAMED.map(|why| format!("\n{why}"));
    introduction.to_owned() + &lines(rows.chain(unnamed))
}
