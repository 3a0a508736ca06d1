//! What the whole-program hook needs from Linux on x86-64: changing code while it runs, and
//! recognising signal handlers.

use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;
use std::{io, ptr};

use super::linux::membarrier;

const PAGE: usize = 4096;

/// Stores each byte at its address. The addresses must be sorted.
///
/// # Safety
/// The addresses lie in loaded code, which is valid with any mix of the old and the new bytes.
pub unsafe fn write(changes: &[(usize, u8)]) -> io::Result<()> {
    // Each run of neighbouring pages lies within one segment, and is protected as one.
    let mut runs = changes.chunk_by(|a, b| b.0 / PAGE <= a.0 / PAGE + 1);
    runs.try_for_each(|run| write_in_place(run).or_else(|_| write_through_kernel(run)))
}

fn write_in_place(changes: &[(usize, u8)]) -> io::Result<()> {
    let (Some(first), Some(last)) = (changes.first(), changes.last()) else { return Ok(()) };
    let start = first.0 / PAGE * PAGE;
    let protect = |extra| {
        let (pages, len) = (ptr::with_exposed_provenance_mut(start), last.0 + 1 - start);
        // SAFETY: the pages hold code, and stay readable and executable throughout.
        let result =
            unsafe { libc::mprotect(pages, len, libc::PROT_READ | libc::PROT_EXEC | extra) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    protect(libc::PROT_WRITE)?;
    for &(address, byte) in changes {
        // SAFETY: the page is writable now, and the code is valid with either byte.
        unsafe { ptr::with_exposed_provenance_mut::<u8>(address).write_volatile(byte) };
    }
    protect(0)
}

/// For processes that may not have pages both writable and executable.
fn write_through_kernel(changes: &[(usize, u8)]) -> io::Result<()> {
    let memory = OpenOptions::new().write(true).open("/proc/self/mem")?;
    changes.iter().try_for_each(|&(address, byte)| memory.write_all_at(&[byte], address as u64))
}

/// Makes every thread drop the instructions that it has fetched, if the kernel can.
pub fn refetch() {
    let _ = membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE)
        && membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
}

/// The address that signal handlers return to, taken from any signal whose action the C library has
/// set. Rust's runtime has set that of `SIGPIPE`, if no other.
pub fn signal_restorer() -> Option<usize> {
    (1..=64_usize).find_map(|signal| {
        // The kernel's layout: handler, flags, restorer, mask.
        let mut action = [0_usize; 4];
        // SAFETY: nothing is set, and `action` is valid to write.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, 0_usize, &raw mut action, 8_usize) };
        Some(action[2]).filter(|&address| address != 0)
    })
}
