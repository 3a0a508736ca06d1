//! Makes the ring use its rseq writer under valgrind, which refuses restartable sequences.
//!
//! glibc then still gives each thread its `struct rseq`, but the kernel knows nothing of it and never
//! restarts a sequence. That is harmless while one thread, pinned to its CPU, is the only writer.

#![allow(unsafe_code)]

use crate::Result;

/// The CPU of a thread whose area is not registered.
pub const UNREGISTERED: usize = u32::MAX as usize;

/// Tells this process that glibc has registered the area, and that this thread runs on `cpu`. The
/// first call must come before the tracer is used. glibc aborts if it starts a thread while `cpu` is
/// not [`UNREGISTERED`].
#[cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
pub fn pretend_registered(cpu: usize) -> Result<()> {
    const PAGE: usize = 4096;
    /// The size of the first version of `struct rseq`.
    const SIZE: u32 = 32;

    // SAFETY: the name ends in a NUL.
    let find = |name: &std::ffi::CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    let (offset, size) = (find(c"__rseq_offset"), find(c"__rseq_size"));
    if offset.is_null() || size.is_null() {
        return Err("counting the rseq writer needs glibc 2.35 or later".into());
    }
    let page = size.map_addr(|address| address & !(PAGE - 1));
    // SAFETY: the page holds only data, which the loader made read-only after it wrote it.
    if unsafe { libc::mprotect(page, PAGE, libc::PROT_READ | libc::PROT_WRITE) } != 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    // SAFETY: the symbols have these types, and no other thread reads them by now. The area begins with two
    // 32-bit fields, `cpu_id_start` and `cpu_id`, which the kernel does not write while unregistered.
    unsafe {
        size.cast::<u32>().write(SIZE);
        std::arch::asm!(
            "mov dword ptr fs:[{area}], {cpu:e}",
            "mov dword ptr fs:[{area} + 4], {cpu:e}",
            area = in(reg) offset.cast::<isize>().read(),
            cpu = in(reg) cpu,
            options(nostack, preserves_flags),
        );
    }
    Ok(())
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
pub fn pretend_registered(_: usize) -> Result<()> {
    Err("the rseq writer can be counted only on x86-64 Linux with glibc".into())
}
