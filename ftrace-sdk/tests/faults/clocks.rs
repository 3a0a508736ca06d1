//! A counter that jumps. The kernel traps this thread's reads of it, and a handler answers them.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ftrace_sdk::traced;

use crate::alone;
use crate::support::{cpus, get, needs, set};

/// What the thread reads; or, while [`RUNS`], what is added to the real counter.
static COUNTER: AtomicU64 = AtomicU64::new(0);
/// Whether the counter runs at its real rate. Otherwise each reading adds 100 to it.
static RUNS: AtomicBool = AtomicBool::new(false);
static VDSO: AtomicU64 = AtomicU64::new(0);

fn real_counter() -> u64 {
    // SAFETY: the calls only switch the trap, and the instruction has no preconditions.
    unsafe {
        libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_ENABLE);
        let now = std::arch::x86_64::_rdtsc();
        libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV);
        now
    }
}

extern "C" fn answer(_: i32, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the interrupted context.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let at = std::ptr::with_exposed_provenance::<[u8; 2]>(registers[libc::REG_RIP as usize] as _);
    // SAFETY: these are bytes of the instruction that trapped.
    let length = match unsafe { at.read() } {
        [0x0f, 0x31] => 2,
        [0x0f, 0x01] => 3,
        _ => panic!("neither rdtsc nor rdtscp"),
    };
    // The system's clocks stay right, as they do when the kernel sees the counter jump.
    let now = if (at.addr() as u64).wrapping_sub(VDSO.load(SeqCst)) < 16 << 10 {
        real_counter()
    } else if RUNS.load(SeqCst) {
        real_counter().wrapping_add(COUNTER.load(SeqCst))
    } else {
        COUNTER.fetch_add(100, SeqCst)
    };
    registers[libc::REG_RAX as usize] = (now & 0xffff_ffff) as i64;
    registers[libc::REG_RDX as usize] = (now >> 32) as i64;
    registers[libc::REG_RIP as usize] += length;
}

/// Runs `work` on a counter that [`jump`] moves.
fn on_own_counter(work: impl FnOnce()) {
    // SAFETY: zeros are a valid action, and `answer` suits its flags.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (answer as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGSEGV, &raw const action, std::ptr::null_mut());
        VDSO.store(libc::getauxval(libc::AT_SYSINFO_EHDR), SeqCst);
        COUNTER.store(if RUNS.load(SeqCst) { 0 } else { std::arch::x86_64::_rdtsc() }, SeqCst);
        assert_eq!(libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV), 0);
        work();
        libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_ENABLE);
    }
}

fn jump(ticks: i64) {
    COUNTER.fetch_add(ticks as u64, SeqCst);
}

#[traced]
fn plain(inside: impl FnOnce()) {
    inside();
}

#[traced]
fn watched(inside: impl FnOnce()) {
    inside();
}

#[traced]
async fn polled(inside: impl FnOnce()) {
    tokio::task::yield_now().await;
    inside();
}

/// Every duration in `trace`, in microseconds.
fn durations() -> Vec<f64> {
    let column = regex::Regex::new(r"([\d.]+) us").unwrap();
    column.captures_iter(&get("trace")).map(|found| found[1].parse().unwrap()).collect()
}

fn watch(condition: &str) {
    set("current_tracer", "function_graph");
    set("set_ftrace_filter", &format!("watched:traceoff if {condition}"));
    set("set_ftrace_filter", &format!("polled:traceoff if {condition}"));
    // The first record measures the counter's rate, which must be the real one's.
    plain(|| {});
    assert_eq!(durations().len(), 1);
}

#[needs(tsc)]
#[test]
fn a_call_that_moves_to_a_cpu_whose_counter_is_behind_took_no_time() {
    alone(&[], || {
        watch("duration > 1ms || busy > 1ms");
        let mut turns = cpus::allowed().into_iter().cycle();
        let mut migrate = || {
            cpus::pin(turns.next().unwrap());
            jump(-(1 << 30));
        };
        on_own_counter(|| {
            plain(&mut migrate);
            watched(&mut migrate);
            let mut call = std::pin::pin!(polled(&mut migrate));
            let mut context = std::task::Context::from_waker(std::task::Waker::noop());
            while call.as_mut().poll(&mut context).is_pending() {}
        });
        let durations = durations();
        assert_eq!(get("tracing_on"), "1\n");
        assert!(durations.len() >= 5 && durations[1..].contains(&0.0), "{durations:?}");
        assert!(durations.iter().filter(|&&micros| micros > 1.0).count() <= 1, "{durations:?}");
        for format in ["trace_calls", "trace.json", "trace.folded", "trace.dat"] {
            assert!(!ftrace_sdk::fs::read(format).unwrap().is_empty());
        }
    });
}

#[needs(tsc)]
#[test]
fn a_call_of_hours_is_as_exact_as_one_of_seconds() {
    alone(&[], || {
        watch("duration > 3600s");
        on_own_counter(|| {
            // Less the step that each reading takes.
            let [seconds, hours] = [1 << 34, 1 << 46].map(|ticks: i64| move || jump(ticks - 100));
            plain(seconds);
            plain(hours);
            watched(hours);
        });
        let [_, seconds, hours, watched] = durations()[..] else { panic!("{}", get("trace")) };
        assert!((hours / seconds - 4096.0).abs() < 0.01, "{seconds} and {hours}");
        assert!((watched - hours).abs() <= 1.0, "{hours} and {watched}");
        assert_eq!(get("tracing_on"), "0\n");
    });
}

/// Sets the running counter back to near zero, as a suspend does.
fn reset() {
    COUNTER.store(1000_u64.wrapping_sub(real_counter()), SeqCst);
}

/// Makes calls of 10 ms, of which the second and the fourth reset the counter. Checks each one's
/// stamp and duration in the file `path` against the monotonic clock.
fn check_calls_around_resets(path: &str) {
    RUNS.store(true, SeqCst);
    set("trace_options", "funcgraph-abstime");
    on_own_counter(|| {
        let origin = Instant::now();
        let call = |resets: bool| {
            let before = origin.elapsed().as_secs_f64();
            plain(|| {
                std::thread::sleep(Duration::from_millis(10));
                if resets {
                    reset();
                }
            });
            (before, origin.elapsed().as_secs_f64())
        };
        let mut calls = Vec::from([false, true, false].map(call));
        // A reset that takes the counter back by less than two seconds goes uncorrected.
        std::thread::sleep(Duration::from_millis(2100));
        calls.extend([true, false].map(call));

        let trace = get(path);
        let numbers = |pattern: &str| -> Vec<f64> {
            let pattern = regex::Regex::new(pattern).unwrap();
            pattern.captures_iter(&trace).map(|found| found[1].parse().unwrap()).collect()
        };
        let (starts, micros) = (numbers(r"([\d.]+) \|.*plain\(\)"), numbers(r"([\d.]+) us"));
        assert_eq!((starts.len(), micros.len()), (5, 5), "{trace}");
        // The rate may be measured through the trap, which is slow and so less exact.
        let is_within =
            |low: f64, value: f64, high: f64| (low * 0.98..=high * 1.02).contains(&value);
        for ((start, micros), (before, after)) in starts.iter().zip(micros).zip(&calls) {
            assert!(is_within(0.01, micros / 1e6, after - before), "{calls:?}\n{trace}");
            let (earliest, latest) = (before - calls[0].1, after - calls[0].0);
            assert!(is_within(earliest, start - starts[0], latest), "{calls:?}\n{trace}");
        }
    });
}

#[needs(tsc)]
#[test]
fn stamps_and_durations_stay_right_when_the_counter_is_reset() {
    alone(&[], || {
        watch("duration > 3600s");
        set("trace", "");
        check_calls_around_resets("trace");
    });
}

#[needs(tsc)]
#[test]
fn so_they_do_in_a_pipe_when_the_rate_is_not_yet_measured() {
    alone(&[], || {
        set("current_tracer", "function_graph");
        check_calls_around_resets("trace_pipe");
    });
}
