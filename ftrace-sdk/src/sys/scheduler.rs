//! Linux's scheduler, as it treats the calling thread.

use super::Policy;

/// Whether threads can be pinned, and their policies read.
pub const IS_SUPPORTED: bool = true;

pub fn policy() -> Policy {
    // SAFETY: the call touches no memory. It is made directly, as musl's wrapper only fails.
    let policy = super::keeping_errno(|| unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) });
    match policy as libc::c_int & !libc::SCHED_RESET_ON_FORK {
        libc::SCHED_DEADLINE => Policy::Deadline,
        libc::SCHED_FIFO | libc::SCHED_RR => Policy::RealTime,
        _ => Policy::Normal,
    }
}

fn no_cpus() -> libc::cpu_set_t {
    // SAFETY: zeros are the empty set.
    unsafe { std::mem::zeroed() }
}

/// The CPUs that the process's first thread may run on.
pub fn allowed_cpus() -> Vec<usize> {
    let mut set = no_cpus();
    // SAFETY: the set has the size given.
    unsafe {
        libc::sched_getaffinity(std::process::id() as libc::pid_t, size_of_val(&set), &raw mut set)
    };
    // SAFETY: each id is within the set.
    (0..size_of_val(&set) * 8).filter(|&cpu| unsafe { libc::CPU_ISSET(cpu, &set) }).collect()
}

/// For each of the first `count` CPUs, whether any thread of the process may run on it.
pub fn cpus_of_all_threads(count: usize) -> Option<Vec<bool>> {
    const BITS: usize = libc::c_ulong::BITS as usize;
    // Not a `cpu_set_t`, which the kernel refuses on a machine of more than 1024 CPUs.
    let mut mask = vec![0 as libc::c_ulong; count.max(1024).div_ceil(BITS)];
    let mut all = vec![0; mask.len()];
    let tasks = std::fs::read_dir("/proc/self/task").into_iter().flatten();
    let tids = tasks.filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok());
    // Zero is the calling thread, which is all that is known without /proc.
    for tid in tids.chain([0]) {
        // SAFETY: the mask has the size given. A call that fails leaves it as it was.
        unsafe { libc::sched_getaffinity(tid, size_of_val(&*mask), mask.as_mut_ptr().cast()) };
        all.iter_mut().zip(&mask).for_each(|(all, mask)| *all |= mask);
    }
    let cpus: Vec<bool> = (0..count).map(|cpu| all[cpu / BITS] >> (cpu % BITS) & 1 == 1).collect();
    cpus.contains(&true).then_some(cpus)
}

/// Keeps the thread on `cpu`. False if it may not run there.
pub fn pin(cpu: usize) -> bool {
    let mut set = no_cpus();
    // SAFETY: the id is within the set, which has the size given.
    cpu < size_of_val(&set) * 8
        && unsafe {
            libc::CPU_SET(cpu, &mut set);
            libc::sched_setaffinity(0, size_of_val(&set), &raw const set) == 0
        }
}

/// Gives the thread the lowest priority, also if it came from a real-time one.
pub fn yield_to_all() {
    let priority: libc::c_int = 0;
    // SAFETY: the kernel's `sched_param` is that one integer.
    unsafe {
        libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_OTHER, &raw const priority)
    };
    // SAFETY: the call touches no memory.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, super::thread_id(), 19) };
}

/// How often the scheduler has taken the CPU from the thread.
pub fn preemptions() -> u64 {
    // SAFETY: zeros are a valid `rusage`.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: `usage` is valid to write.
    unsafe { libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage) };
    usage.ru_nivcsw as u64
}
