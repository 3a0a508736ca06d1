//! A thread-local flag that the assembly of `mcount` reads. Without that hook it is empty.

pub use flag::Raised;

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
