//! Once a thread has recorded, recording calls neither the allocator nor the kernel.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

use crate::support::{needs, set};
use crate::{allocator, alone, forked, setups};

#[test]
fn recording_never_allocates() {
    alone(&[], || {
        for setup in setups::all() {
            setup.apply();
            let on_a_new_thread = std::thread::spawn(|| {
                let before = allocator::calls();
                (0..500).for_each(|_| setups::visit());
                allocator::calls() - before
            });
            assert_eq!(on_a_new_thread.join().unwrap(), 0, "{}", setup.0);
        }
    });
}

/// Has the kernel kill this process at any system call but its exit. False if it cannot.
///
/// Where the C library cannot read the time or the CPU by itself, it asks the kernel for those.
fn forbid_system_calls() -> bool {
    let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for allowed in [libc::SYS_exit_group, libc::SYS_clock_gettime, libc::SYS_getcpu] {
        steps.push(step(BPF_JMP | BPF_JEQ | BPF_K, allowed as u32, 1));
        steps.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0));
    }
    steps.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_KILL_PROCESS, 0));
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.leak().as_mut_ptr() };
    // SAFETY: the program is valid to read. Not being dumpable spares a core file.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0);
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) == 0
    }
}

#[needs(seccomp)]
#[test]
fn recording_makes_no_system_call() {
    alone(&[], || {
        let status = forked(|| _ = forbid_system_calls().then(std::process::id));
        assert_eq!(libc::WTERMSIG(status), libc::SIGSYS);
        let calls_the_kernel = |setup: &setups::Setup| {
            setup.apply();
            // A new worst case wakes the thread that keeps it.
            set("tracing_max_latency", "1000s");
            0 != forked(|| {
                for round in 0..500 {
                    assert!(round != 4 || forbid_system_calls());
                    setups::visit();
                }
            })
        };
        let failed = setups::all().into_iter().filter(calls_the_kernel).map(|setup| setup.0);
        assert_eq!(failed.collect::<Vec<_>>(), [""; 0]);
    });
}
