//! A counter that jumps. The kernel traps this thread's reads of it, and a handler answers them.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use ftrace_sdk::traced;

use crate::alone;
use crate::support::{get, set};

static COUNTER: AtomicU64 = AtomicU64::new(0);

extern "C" fn answer(_: i32, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the interrupted context.
    let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let at = std::ptr::with_exposed_provenance::<[u8; 2]>(registers[libc::REG_RIP as usize] as _);
    // SAFETY: these are bytes of the instruction that trapped.
    assert_eq!(unsafe { at.read() }, [0x0f, 0x31], "not rdtsc");
    let now = COUNTER.fetch_add(100, SeqCst);
    registers[libc::REG_RAX as usize] = (now & 0xffff_ffff) as i64;
    registers[libc::REG_RDX as usize] = (now >> 32) as i64;
    registers[libc::REG_RIP as usize] += 2;
}

/// Runs `work` on a counter that [`jump`] moves. False where the tracer has no use for one.
fn on_own_counter(work: impl FnOnce()) -> bool {
    let source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    if !source.is_ok_and(|name| name == b"tsc\n") {
        return false;
    }
    // SAFETY: zeros are a valid action, and `answer` suits its flags.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (answer as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGSEGV, &raw const action, std::ptr::null_mut());
        COUNTER.store(std::arch::x86_64::_rdtsc(), SeqCst);
        let traps = libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV) == 0;
        traps.then(work);
        libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_ENABLE);
        traps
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

#[test]
fn a_call_that_moves_to_a_cpu_whose_counter_is_behind_took_no_time() {
    alone(&[], || {
        watch("duration > 1ms || busy > 1ms");
        let mut cpus = core_affinity::get_core_ids().unwrap().into_iter().cycle();
        let mut migrate = || {
            core_affinity::set_for_current(cpus.next().unwrap());
            jump(-(1 << 30));
        };
        let ran = on_own_counter(|| {
            plain(&mut migrate);
            watched(&mut migrate);
            let mut call = std::pin::pin!(polled(&mut migrate));
            let mut context = std::task::Context::from_waker(std::task::Waker::noop());
            while call.as_mut().poll(&mut context).is_pending() {}
        });
        if ran {
            let durations = durations();
            assert_eq!(get("tracing_on"), "1\n");
            assert!(durations.len() >= 5 && durations[1..].contains(&0.0), "{durations:?}");
            assert!(durations.iter().filter(|&&micros| micros > 1.0).count() <= 1, "{durations:?}");
            for format in ["trace_calls", "trace.json", "trace.folded", "trace.dat"] {
                assert!(!ftrace_sdk::fs::read(format).unwrap().is_empty());
            }
        }
    });
}

#[test]
fn a_call_of_hours_is_as_exact_as_one_of_seconds() {
    alone(&[], || {
        watch("duration > 3600s");
        let ran = on_own_counter(|| {
            // Less the step that each reading takes.
            let [seconds, hours] = [1 << 34, 1 << 46].map(|ticks: i64| move || jump(ticks - 100));
            plain(seconds);
            plain(hours);
            watched(hours);
        });
        if ran {
            let [_, seconds, hours, watched] = durations()[..] else { panic!("{}", get("trace")) };
            assert!((hours / seconds - 4096.0).abs() < 0.01, "{seconds} and {hours}");
            assert!((watched - hours).abs() <= 1.0, "{hours} and {watched}");
            assert_eq!(get("tracing_on"), "0\n");
        }
    });
}
