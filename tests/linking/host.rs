//! `host LIBRARY` closes the plugin while a thread that recorded in it lives on.

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::Barrier;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<extern "C" fn() -> usize>;
    fn dlclose(library: *mut c_void) -> c_int;
}

fn main() {
    const RTLD_NOW: c_int = 2;
    let path = CString::new(std::env::args().nth(1).unwrap()).unwrap();
    for _ in 0..2 {
        // SAFETY: the plugin runs nothing as it loads, and `record` has this type.
        let (library, record) = unsafe {
            let library = dlopen(path.as_ptr(), RTLD_NOW);
            assert!(!library.is_null());
            (library, dlsym(library, c"record".as_ptr()).unwrap())
        };
        let step = Barrier::new(2);
        std::thread::scope(|scope| {
            let thread = scope.spawn(|| {
                let calls = record();
                (step.wait(), step.wait());
                calls
            });
            step.wait();
            // SAFETY: nothing calls into the plugin from here on.
            assert_eq!(unsafe { dlclose(library) }, 0);
            step.wait();
            assert!(thread.join().unwrap() > 0);
        });
    }
}
