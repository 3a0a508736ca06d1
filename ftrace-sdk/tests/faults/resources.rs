//! Under resource limits, `mlockall` and a narrow affinity, the worst that happens is a refusal.

use ftrace_sdk::fs::{self, Errno};
use ftrace_sdk::traced;
use ftrace_test_support::{cpus, needs, status_kib};

use crate::support::{get, set, stat};
use crate::{alone, forked};

const MIB: u64 = 1 << 20;

#[traced]
fn work() {}

/// Runs `body` in a process of one thread, on one CPU, before the tracer has started. It is given
/// that CPU. An emulator does not apply limits on memory, so each test here needs to run without.
#[track_caller]
fn confined(body: impl FnOnce(usize)) {
    alone(&[], || {
        let first = cpus::pin_to_first();
        assert_eq!(forked(|| body(first)), 0);
    });
}

/// As `ulimit -d`.
fn limit_data(bytes: u64) {
    let limit = libc::rlimit { rlim_cur: bytes as _, rlim_max: bytes as _ };
    // SAFETY: `limit` is valid to read.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &raw const limit) }, 0);
}

/// Has the program map all but `bytes` of a limit on its data of `limit`.
fn use_all_but(bytes: u64, limit: u64) -> Vec<u8> {
    let used = status_kib("VmData") as u64 * 1024;
    std::hint::black_box(Vec::with_capacity((limit - used - bytes) as usize))
}

/// Fills the buffer with `size` of a graph's records.
fn fill(size: &str) {
    set("buffer_size_kb", size);
    set("current_tracer", "function_graph");
    while stat("", "overrun") == 0 {
        (0..20_000).for_each(|_| work());
    }
    set("tracing_on", "0");
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, fs::Error>, errno: Errno, words: &str) {
    let error = result.unwrap_err();
    assert!(error.errno() == errno && error.to_string().contains(words), "{error:?}");
}

#[inline(never)]
fn read_a_stack() -> String {
    set("set_ftrace_filter", "work:stacktrace:1");
    work();
    get("trace")
}

#[needs(no_emulator)]
#[test]
fn a_stack_is_named_though_the_debug_information_does_not_fit() {
    confined(|_| {
        limit_data(48 * MIB);
        assert!(read_a_stack().contains(" => faults::resources::read_a_stack\n"));
    });
}

#[needs(no_emulator)]
#[test]
fn a_stack_is_named_though_the_program_is_close_to_its_limit() {
    confined(|_| {
        limit_data(1024 * MIB);
        ftrace_sdk::init();
        let _ballast = use_all_but(6 * MIB, 1024 * MIB);
        assert!(read_a_stack().contains(" => faults::resources::read_a_stack\n"));
    });
}

#[needs(no_emulator)]
#[test]
fn readers_share_an_allowance() {
    confined(|_| {
        // The share is 12 MiB.
        limit_data(96 * MIB);
        fill("4M");
        assert_refused(fs::open("trace_calls"), Errno::ENOMEM, "the limit is 24576 KiB");
        let lone = fs::open("trace.folded").unwrap();
        assert_refused(fs::open("trace"), Errno::EBUSY, "other open files");
        assert_eq!(get("tracing_on"), "0\n", "a small file is never refused");
        drop(lone);

        let mut three = Vec::from([(); 3].map(|()| fs::open("trace").unwrap()));
        assert_refused(fs::open("trace.json"), Errno::EBUSY, "other open files");
        three.pop();
        three.push(fs::open("trace.json").unwrap());

        // A child does not wait for its parent's files, nor count them when it closes them.
        let in_child = || {
            let own = [(); 3].map(|()| fs::open("trace").unwrap());
            drop(three);
            assert_refused(fs::open("trace"), Errno::EBUSY, "other open files");
            drop(own);
        };
        assert_eq!(forked(in_child), 0);
    });
}

#[needs(no_emulator)]
#[test]
fn a_program_close_to_its_limit_keeps_what_is_left() {
    confined(|_| {
        limit_data(1024 * MIB);
        fill("4M");
        let ballast = use_all_but(6 * MIB, 1024 * MIB);
        assert_refused(fs::open("trace"), Errno::ENOMEM, "still allow");
        assert_refused(fs::write("snapshot", "1"), Errno::ENOMEM, "still allow");
        drop(ballast);
        fs::open("trace").unwrap();
    });
}

#[needs(no_emulator)]
#[test]
fn a_resize_counts_all_that_it_maps_since_the_old_rings_stay_mapped() {
    confined(|cpu| {
        limit_data(1024 * MIB);
        let file = format!("per_cpu/cpu{cpu}/buffer_size_kb");
        set(&file, "1M");
        set(&file, "8M");
        let mapped = if get("ring_mode") == "rseq\n" { 16 * MIB } else { 8 * MIB };
        for (size, left) in [("16M", mapped * 5 / 2), ("4M", mapped * 3 / 4)] {
            let _ballast = use_all_but(left, 1024 * MIB);
            assert_refused(fs::write(&file, size), Errno::ENOMEM, "still allow");
        }
        // Rings of this size are mapped already.
        let _ballast = use_all_but(MIB, 1024 * MIB);
        set(&file, "1M");
    });
}

#[needs(no_emulator)]
#[test]
fn buffers_count_what_they_map() {
    confined(|_| {
        limit_data(96 * MIB);
        assert_refused(fs::write("buffer_size_kb", "9M"), Errno::ENOMEM, "limit is 12288 KiB");
    });
}

#[needs(no_emulator)]
#[test]
fn threads_count_their_stacks() {
    confined(|_| {
        limit_data(96 * MIB);
        assert_eq!([2, 8].map(ftrace_sdk::__private::affordable_threads), [2, 6]);
        limit_data(8 * MIB);
        assert_eq!(ftrace_sdk::__private::affordable_threads(8), 1);
    });
}

#[needs(no_emulator, two_cpus)]
#[test]
fn the_share_goes_to_the_cpus_that_can_record_and_another_loses_nothing_uncounted() {
    let reachable = cpus::reachable();
    confined(|first| {
        let second = *reachable.iter().find(|&&cpu| cpu != first).unwrap();
        let size_of = |cpu| get(&format!("per_cpu/cpu{cpu}/buffer_size_kb")).trim().parse::<u32>();
        // The share is 64 MiB. A CPU of this size maps more than half of it.
        limit_data(512 * MIB);
        let large = if get("ring_mode") == "rseq\n" { 16384 } else { 32768 };
        set("buffer_size_kb", &large.to_string());
        assert_eq!((get("buffer_size_kb"), size_of(first)), (format!("{large}\n"), Ok(large)));
        assert!(size_of(second).unwrap() < 4096);

        set("buffer_size_kb", "4096");
        set("current_tracer", "function");
        cpus::pin(second);
        (0..400_000).for_each(|_| work());
        let (entries, overrun) = (stat("", "entries"), stat("", "overrun"));
        assert!(entries > 0 && overrun > 0 && entries + overrun == 400_000);

        // The next change of settings finds the CPU in use.
        set("set_ftrace_filter", "work");
        assert_eq!((size_of(second), stat("", "entries")), (Ok(4096), entries));
    });
}

#[needs(no_emulator, locked_memory)]
#[test]
fn mlockall_commits_no_ring() {
    confined(|_| {
        // SAFETY: the call changes no contents.
        assert_eq!(unsafe { libc::mlockall(libc::MCL_FUTURE) }, 0);
        let before = status_kib("RssAnon");
        set("buffer_size_kb", "16M");
        set("current_tracer", "function");
        work();
        assert_eq!(stat("", "entries"), 1);
        let grown = status_kib("RssAnon").saturating_sub(before);
        assert!(grown < 4096, "{grown} KiB");
    });
}
