//! Linux's CPU affinity and scheduling policies. The attribute `#[needs]` compiles this file too.

#![allow(unsafe_code)]

const MOST_CPUS: usize = libc::CPU_SETSIZE as usize;

/// The CPUs that the thread with this id may run on. The id 0 is the calling thread.
pub fn of_thread(thread: i32) -> Vec<usize> {
    // SAFETY: zeros are an empty set, and its size is passed with it.
    unsafe {
        let mut set = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(thread, size_of_val(&set), &raw mut set), 0);
        (0..MOST_CPUS).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

/// Keeps the thread with this id on `cpus`. The id 0 is the calling thread. False if it has ended.
pub fn move_thread(thread: i32, cpus: &[usize]) -> bool {
    // SAFETY: zeros are an empty set, and its size is passed with it.
    unsafe {
        let mut set = std::mem::zeroed();
        cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
        libc::sched_setaffinity(thread, size_of_val(&set), &raw const set) == 0
    }
}

/// The CPUs that a thread can be moved to. A container's cpuset limits them, but `taskset` does not.
pub fn reachable() -> Vec<usize> {
    let widened = || {
        move_thread(0, &Vec::from_iter(0..MOST_CPUS));
        of_thread(0)
    };
    std::thread::spawn(widened).join().unwrap()
}

/// Puts the calling thread under a policy such as `SCHED_FIFO`. False if that is not allowed.
pub fn set_policy(policy: i32) -> bool {
    // The deadline policy is refused to a thread that may not use every CPU.
    move_thread(0, &Vec::from_iter(0..MOST_CPUS));
    let priority = u64::from(policy == libc::SCHED_FIFO);
    let [runtime, period] =
        if policy == libc::SCHED_DEADLINE { [10_000_000, 100_000_000] } else { [0; 2] };
    // The kernel's `sched_attr`, on a little-endian machine.
    let attributes = [48 | (policy as u64) << 32, 0, priority << 32, runtime, period, period];
    // SAFETY: the attributes are valid to read, and say their own size.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, attributes.as_ptr(), 0) == 0 }
}
