//! The flag that keeps the whole-program hook out of the SDK's own work.
//!
//! The compiler's flag instruments the SDK too, and the generic library code that it shares with
//! the program. While the flag is set, `mcount` records nothing. Without the feature `mcount` all
//! of this compiles to nothing.

/// Suppresses `mcount` on this thread until it is dropped.
#[must_use]
pub struct Suppressed(#[allow(dead_code)] flag::Raised);

/// Sets the flag. Every entry point of the SDK calls this first.
#[inline(always)]
pub fn suppress_mcount() -> Suppressed {
    Suppressed(flag::Raised::new())
}

/// As [`suppress_mcount`], for code that is inlined into the program and, once optimized, calls nothing.
#[cfg(debug_assertions)]
#[inline(always)]
pub fn suppress_mcount_in_debug() -> Suppressed {
    suppress_mcount()
}

#[cfg(not(debug_assertions))]
#[inline(always)]
pub fn suppress_mcount_in_debug() -> impl Sized {}

#[cfg(not(all(feature = "mcount", target_os = "linux", target_arch = "x86_64")))]
mod flag {
    pub struct Raised;

    impl Raised {
        #[inline(always)]
        pub fn new() -> Self {
            Self
        }
    }
}

/// In assembly, because any Rust that reached a thread-local could itself call `mcount`.
#[cfg(all(feature = "mcount", target_os = "linux", target_arch = "x86_64"))]
#[allow(unsafe_code)]
mod flag {
    use std::arch::{asm, global_asm};

    global_asm!(
        ".pushsection .tbss.__ftrace_suppressed, \"awT\", @nobits",
        ".globl __ftrace_suppressed",
        ".hidden __ftrace_suppressed",
        ".type __ftrace_suppressed, @object",
        "__ftrace_suppressed: .zero 1",
        ".size __ftrace_suppressed, 1",
        ".popsection",
    );

    /// Holds what the flag was before.
    pub struct Raised(u8);

    #[inline(always)]
    fn replace(new: u8) -> u8 {
        let old;
        // SAFETY: the byte is this thread's own, and only assembly touches it.
        unsafe {
            asm!(
                "mov {at}, qword ptr [rip + __ftrace_suppressed@GOTTPOFF]",
                "mov {old}, byte ptr fs:[{at}]",
                "mov byte ptr fs:[{at}], {new}",
                at = out(reg) _,
                old = out(reg_byte) old,
                new = in(reg_byte) new,
                options(nostack, preserves_flags),
            );
        }
        old
    }

    impl Raised {
        #[inline(always)]
        pub fn new() -> Self {
            Self(replace(1))
        }
    }

    impl Drop for Raised {
        #[inline(always)]
        fn drop(&mut self) {
            replace(self.0);
        }
    }
}
