//! CPUs, signals and processes, as the tests need them.

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;
use std::{env, mem, ptr};

/// The CPUs of the main thread, which no test pins.
pub fn allowed_cpus() -> Vec<usize> {
    // SAFETY: zeros are an empty set, and its size is passed with it.
    unsafe {
        let mut set = mem::zeroed();
        assert_eq!(libc::sched_getaffinity(libc::getpid(), size_of_val(&set), &mut set), 0);
        (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

pub fn thread_id() -> i32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::gettid() }
}

/// False if the thread has ended.
pub fn move_thread(thread: i32, cpus: &[usize]) -> bool {
    // SAFETY: zeros are an empty set, and its size is passed with it.
    unsafe {
        let mut set = mem::zeroed();
        cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
        libc::sched_setaffinity(thread, size_of_val(&set), &set) == 0
    }
}

pub fn run_on(cpus: &[usize]) {
    assert!(move_thread(0, cpus));
}

/// Interrupts the thread that made it, until it is dropped.
pub struct SignalTimer(libc::timer_t);

impl SignalTimer {
    pub fn new(period: Duration, handler: extern "C" fn(i32)) -> Self {
        // SAFETY: zeros are valid in these structures, and every pointer is to a local.
        unsafe {
            libc::signal(libc::SIGALRM, handler as libc::sighandler_t);
            let mut event: libc::sigevent = mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = libc::SIGALRM;
            event.sigev_notify_thread_id = thread_id();
            let mut timer = mem::zeroed();
            assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
            let mut times: libc::itimerspec = mem::zeroed();
            times.it_value.tv_nsec = period.subsec_nanos().into();
            times.it_interval = times.it_value;
            assert_eq!(libc::timer_settime(timer, 0, &times, ptr::null_mut()), 0);
            Self(timer)
        }
    }
}

impl Drop for SignalTimer {
    fn drop(&mut self) {
        // SAFETY: the timer is this value's own.
        unsafe { libc::timer_delete(self.0) };
    }
}

/// Runs `check` in a forked child, which is killed if it hangs. Returns its wait status.
pub fn in_child(check: impl FnOnce() -> bool) -> i32 {
    // SAFETY: the child leaves by `_exit`, and the pointer is to a local.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::signal(libc::SIGALRM, libc::SIG_DFL);
            libc::alarm(60);
            let passed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
            libc::_exit(i32::from(!passed.unwrap_or(false)));
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        status
    }
}

/// Runs this test program again with one more environment variable.
pub fn rerun(args: &[&str], (name, value): (&str, &str)) {
    // Under an emulator, the child needs the runner that Cargo used for this process.
    let runner = env::var("FTRACE_TEST_RUNNER").unwrap_or_default();
    let mut words: Vec<OsString> = runner.split_whitespace().map(Into::into).collect();
    words.push(env::current_exe().unwrap().into());
    let mut command = Command::new(&words[0]);
    let output = command.args(&words[1..]).args(args).env(name, value).output().unwrap();
    let (out, err) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && !out.contains("ok. 0 passed"), "{out}{err}");
}

/// Runs the calling test's `body` in a process that runs nothing else.
pub fn alone(test: &str, body: impl FnOnce()) {
    match env::var_os("FTRACE_RING_ALONE") {
        Some(_) => body(),
        None => rerun(&["--exact", test], ("FTRACE_RING_ALONE", "1")),
    }
}

/// A line of `/proc/self/status`, in KiB.
pub fn memory_kib(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let rest = status.split_once(field).unwrap().1;
    rest.split_whitespace().next().unwrap().parse().unwrap()
}
