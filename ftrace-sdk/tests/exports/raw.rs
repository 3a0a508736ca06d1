use ftrace_sdk::fs::{self, Chunk, Errno, File};

use crate::page_reader::Dat;
use crate::support;
use crate::workload::*;

/// What `file` gives on each CPU, under the header of a later `trace.dat`.
pub fn drained(file: &str) -> Dat {
    let cpus =
        cpus().iter().map(|cpu| fs::read(&format!("per_cpu/{cpu}/{file}")).unwrap()).collect();
    Dat { cpus, ..Dat::read("trace.dat") }
}

fn pipes() -> Vec<File> {
    cpus().iter().map(|cpu| fs::open(&format!("per_cpu/{cpu}/trace_pipe_raw")).unwrap()).collect()
}

fn any_wakes(pipes: &mut [File]) -> bool {
    pipes.iter_mut().any(|pipe| pipe.next_chunk() != Chunk::Pending)
}

#[test]
fn the_pipes_consume_what_trace_dat_holds() {
    let _tracer = support::fresh();
    start("function_graph");
    forest(5, 30);
    let before = Dat::read("trace.dat").records();
    assert!(before.len() > 1000 && drained("trace_pipe_raw").records() == before);
    assert_eq!(entries(), 0);
}

#[test]
fn snapshot_raw_consumes_the_snapshot_and_ends() {
    let _tracer = support::fresh();
    assert_eq!(fs::open("per_cpu/cpu0/snapshot_raw").unwrap().next_chunk(), Chunk::End);
    start("function_graph");
    request(1, "/");
    set("snapshot", "1");
    leaf();
    let before = Dat::read("snapshot.dat").records();
    assert!(before.len() == 10 && drained("snapshot_raw").records() == before);
    assert_eq!((Dat::read("snapshot.dat").records().len(), entries()), (0, 2));
}

#[test]
fn a_later_header_names_the_callers_that_a_pipe_gave_out() {
    let _tracer = support::fresh();
    set("set_ftrace_filter", "leaf");
    start("function");
    set("options/func_stack_trace", "1");
    leaf();
    let records = drained("trace_pipe_raw").records();
    assert!(records[1].fields["caller"].contains("raw::a_later_header_names"), "{records:?}");
}

#[test]
fn a_pipe_waits_for_buffer_percent() {
    let _tracer = support::fresh();
    start("function_graph");
    let mut pipes = pipes();
    leaf();
    assert!(!any_wakes(&mut pipes));
    set("buffer_percent", "0");
    assert!(any_wakes(&mut pipes));
}

#[test]
fn a_pipe_wakes_at_any_percentage_before_records_are_lost() {
    let _tracer = support::fresh();
    start("function_graph");
    for (size, percent) in [(64, 50), (64, 100), (8, 100), (256, 100)] {
        set("buffer_size_kb", &size.to_string());
        set("buffer_percent", &percent.to_string());
        set("trace", "");
        let (mut pipes, mut bytes) = (pipes(), 0);
        while !any_wakes(&mut pipes) {
            (0..16).for_each(|_| leaf());
            bytes += 16 * 32;
            assert_eq!(lost_records(), 0, "{percent}% of {size} KiB");
        }
        assert!(bytes >= size * 1024 * percent / 100 / 3, "{bytes} at {percent}% of {size} KiB");
    }
}

#[test]
fn buffer_percent_is_checked_and_belongs_to_its_instance() {
    let _tracer = support::fresh();
    set("buffer_percent", "100");
    for bad in ["101", "-1", "half"] {
        assert_eq!(fs::write("buffer_percent", bad).unwrap_err().errno(), Errno::EINVAL);
    }
    fs::mkdir("instances/a").unwrap();
    assert_eq!(fs::read_to_string("buffer_percent").unwrap(), "100\n");
    assert_eq!(fs::read_to_string("instances/a/buffer_percent").unwrap(), "50\n");
}

#[test]
fn a_cpu_has_one_consuming_reader() {
    let _tracer = support::fresh();
    let _raw = fs::open("per_cpu/cpu0/trace_pipe_raw").unwrap();
    for path in ["per_cpu/cpu0/trace_pipe_raw", "trace_pipe"] {
        assert_eq!(fs::open(path).unwrap_err().errno(), Errno::EBUSY);
    }
}
