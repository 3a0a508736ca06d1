//! Thread ids, and a timer that interrupts one thread with signals.

use std::time::Duration;
use std::{mem, ptr};

pub fn thread_id() -> i32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::gettid() }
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
