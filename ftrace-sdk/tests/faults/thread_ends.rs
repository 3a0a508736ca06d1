//! Recording while a thread is being taken down.

use std::ffi::c_void;
use std::ptr;
use std::sync::LazyLock;

use crate::memory::assert_flat;
use crate::support::set;
use crate::{alone, setups};

struct Recording;

impl Drop for Recording {
    fn drop(&mut self) {
        setups::visit();
    }
}

thread_local! {
    static EARLY: Recording = const { Recording };
    static LATE: Recording = const { Recording };
}

/// Has this thread record in every round of the C library's destructors. That is after the
/// tracer's own, whose key is older, and jemalloc stays to the last round in the same way.
fn record_to_the_very_end() {
    static KEY: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
        extern "C" fn ended(_: *mut c_void) {
            setups::visit();
            record_to_the_very_end();
        }
        let mut key = 0;
        // SAFETY: `key` is valid to write.
        assert_eq!(unsafe { libc::pthread_key_create(&raw mut key, Some(ended)) }, 0);
        key
    });
    // SAFETY: the key is never deleted, and its value never read.
    unsafe { libc::pthread_setspecific(*KEY, ptr::dangling()) };
}

#[test]
fn destructors_of_thread_locals_record() {
    alone(&[], || {
        setups::under_each(|| {
            let lives: [fn(); 3] = [
                || EARLY.with(|_| {}),
                || {
                    EARLY.with(|_| setups::visit());
                    LATE.with(|_| {});
                },
                record_to_the_very_end,
            ];
            lives.map(std::thread::spawn).into_iter().for_each(|life| life.join().unwrap());
        });
    });
}

#[test]
fn threads_that_record_after_their_last_destructor_leave_nothing_behind() {
    alone(&[], || {
        set("buffer_size_kb", "8");
        set("current_tracer", "function_graph");
        assert_flat(|| {
            (0..200).for_each(|_| std::thread::spawn(record_to_the_very_end).join().unwrap());
        });
    });
}
