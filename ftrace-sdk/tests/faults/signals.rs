//! A handler that records, and interrupts both hooks and the control path.

use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::SeqCst};
use std::time::Instant;
use std::{mem, ptr};

use crate::support::get;
use crate::{alone, setups};

static TIMER: AtomicPtr<libc::c_void> = AtomicPtr::new(ptr::null_mut());
static HANDLED: AtomicU64 = AtomicU64::new(0);

fn arm(nanos: u128) {
    // SAFETY: zeros are valid times, and the timer is never deleted.
    unsafe {
        let mut times: libc::itimerspec = mem::zeroed();
        times.it_value.tv_nsec = nanos.min(2_000_000) as _;
        libc::timer_settime(TIMER.load(SeqCst), 0, &raw const times, ptr::null_mut());
    }
}

extern "C" fn handle(_: i32) {
    let began = Instant::now();
    let errno = || std::io::Error::last_os_error().raw_os_error();
    let before = errno();
    setups::visit();
    assert_eq!(errno(), before);
    // However slow the handler is, the code that it interrupts gets on.
    arm(2 * began.elapsed().as_nanos() + 30_000 + u128::from(HANDLED.fetch_add(1, SeqCst) % 997));
}

fn interrupt_every_setup() {
    // SAFETY: zeros are valid in the event, and every pointer is to a local.
    unsafe {
        libc::signal(libc::SIGUSR1, handle as *const () as libc::sighandler_t);
        let (mut event, mut timer): (libc::sigevent, _) = (mem::zeroed(), ptr::null_mut());
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = libc::SIGUSR1;
        event.sigev_notify_thread_id = libc::gettid();
        assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &raw mut event, &raw mut timer), 0);
        TIMER.store(timer, SeqCst);
    }
    arm(1);
    setups::under_each(|| {
        let enough = HANDLED.load(SeqCst) + 200;
        while HANDLED.load(SeqCst) < enough {
            setups::visit();
        }
    });
}

#[test]
fn a_handler_records_on_a_fast_timer() {
    alone(&[], interrupt_every_setup);
}

#[test]
fn so_it_does_without_restartable_sequences() {
    alone(&[("GLIBC_TUNABLES", "glibc.pthread.rseq=0")], || {
        assert_eq!(get("ring_mode"), "atomic\n");
        interrupt_every_setup();
    });
}
