//! What the whole-program hook needs from Linux on x86-64: changing code while it runs, and
//! recognising signal handlers.

use std::fs::OpenOptions;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::{io, ptr};

use super::linux::membarrier;

const PAGE: usize = 4096;

/// Stores each run of bytes at its address. The addresses must be sorted.
///
/// # Safety
/// The addresses lie in loaded code, which is valid with any mix of the old and the new bytes.
pub unsafe fn write<const N: usize>(changes: &[(usize, [u8; N])]) -> io::Result<()> {
    // Each run of neighbouring pages lies within one segment, and is protected as one.
    let mut runs = changes.chunk_by(|a, b| b.0 / PAGE <= a.0 / PAGE + 1);
    runs.try_for_each(|run| write_in_place(run).or_else(|_| write_through_kernel(run)))
}

fn write_in_place<const N: usize>(changes: &[(usize, [u8; N])]) -> io::Result<()> {
    let (Some(first), Some(last)) = (changes.first(), changes.last()) else { return Ok(()) };
    let start = first.0 / PAGE * PAGE;
    let protect = |extra| {
        let (pages, len) = (ptr::with_exposed_provenance_mut(start), last.0 + N - start);
        // SAFETY: the pages hold code, and stay readable and executable throughout.
        let result =
            unsafe { libc::mprotect(pages, len, libc::PROT_READ | libc::PROT_EXEC | extra) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    // A call that fails may have changed some of the pages.
    protect(libc::PROT_WRITE).inspect_err(|_| _ = protect(0))?;
    for &(address, bytes) in changes {
        // SAFETY: the page is writable now, and the code is valid with either bytes.
        unsafe { ptr::with_exposed_provenance_mut::<[u8; N]>(address).write_volatile(bytes) };
    }
    protect(0)
}

/// For processes that may not have pages both writable and executable.
fn write_through_kernel<const N: usize>(changes: &[(usize, [u8; N])]) -> io::Result<()> {
    let memory = OpenOptions::new().write(true).open("/proc/self/mem")?;
    changes.iter().try_for_each(|(address, bytes)| memory.write_all_at(bytes, *address as u64))
}

/// Maps `len` bytes for code, all within a 32-bit jump of all of `code`. [`write`] can fill them.
pub fn map_near(code: Range<usize>, len: usize) -> io::Result<usize> {
    const STEP: usize = 16 << 20;
    // Below first, since the heap grows above a program.
    let below = (0..64).filter_map(|steps| code.start.checked_sub(len + (1 << 20) + steps * STEP));
    let above = (64..96).map(|steps| code.end + steps * STEP);
    for hint in below.chain(above) {
        let (hint, protection) =
            (ptr::without_provenance_mut(hint / PAGE * PAGE), libc::PROT_READ | libc::PROT_EXEC);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: without `MAP_FIXED`, a new mapping replaces nothing.
        let pages = unsafe { libc::mmap(hint, len, protection, flags, -1, 0) };
        if pages == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let start = pages.expose_provenance();
        if i32::try_from(code.end.max(start + len) - code.start.min(start)).is_ok() {
            return Ok(start);
        }
        // SAFETY: nothing refers to the mapping.
        unsafe { libc::munmap(pages, len) };
    }
    Err(io::Error::other("no addresses are free within 2 GiB of the code"))
}

/// Makes every thread drop the instructions that it has fetched, if the kernel can.
pub fn refetch() {
    let _ = membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE)
        && membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
}

/// The address that signal handlers return to, taken from any signal whose action the C library has
/// set. Rust's runtime sets that of `SIGPIPE`. Before it has, this sets that action to what it is.
pub fn signal_restorer() -> Option<usize> {
    any_restorer().or_else(|| {
        let mut action = std::mem::MaybeUninit::uninit();
        // SAFETY: the action is set only once it has been read.
        unsafe {
            if libc::sigaction(libc::SIGPIPE, ptr::null(), action.as_mut_ptr()) == 0 {
                libc::sigaction(libc::SIGPIPE, action.as_ptr(), ptr::null_mut());
            }
        }
        any_restorer()
    })
}

fn any_restorer() -> Option<usize> {
    (1..=64_usize).find_map(|signal| {
        // The kernel's layout: handler, flags, restorer, mask.
        let mut action = [0_usize; 4];
        // SAFETY: nothing is set, and `action` is valid to write.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, 0_usize, &raw mut action, 8_usize) };
        Some(action[2]).filter(|&address| address != 0)
    })
}
