//! Debug information, which adds inlined functions, files and lines to a stack's names.
//!
//! The crate `backtrace` loads it. That can take seconds and much memory, and aborts the process
//! if an allocation fails. So it is loaded only if an estimate of its size fits.

use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use crate::sys::memory;

/// Assumed for shared libraries, whose debug information is in files of unknown size.
/// That of glibc takes about 40 MiB.
const LIBRARY_BYTES: u64 = 64 << 20;

/// Held while `backtrace` works.
static LOADED: Mutex<Loaded> = Mutex::new(Loaded::NOTHING);
/// Set in the child of a fork that came while `backtrace` worked: its lock is never released there.
static IS_STUCK: AtomicBool = AtomicBool::new(false);

pub struct Loaded {
    /// Whether the program's debug information was found to fit in memory, and whether the
    /// libraries' was.
    admitted: [bool; 2],
    /// The sum of their estimates.
    bytes: u64,
}

impl Loaded {
    const NOTHING: Self = Self { admitted: [false; 2], bytes: 0 };

    /// Whether the debug information for `address` fits. It may take twice the share, as a single
    /// open file may.
    fn admits(&mut self, address: usize) -> bool {
        let program = program_sizes(address);
        let admitted = &mut self.admitted[usize::from(program.is_none())];
        if !*admitted {
            let (file, heap) = program.unwrap_or((0, LIBRARY_BYTES));
            *admitted = self.bytes + heap <= 2 * memory::share()
                && heap <= memory::room()
                && file + heap <= memory::room_for_files();
            self.bytes += if *admitted { heap } else { 0 };
        }
        *admitted
    }
}

/// The bytes of file that a lookup in the program maps, and of heap that it may take. `None` if
/// `address` is elsewhere, or the program's file cannot be read.
#[cfg(target_os = "linux")]
fn program_sizes(address: usize) -> Option<(u64, u64)> {
    let image = super::image::own().filter(|image| image.contains(address))?;
    let (file, debug) = image.sizes()?;
    let symbols = image.functions().map_or(0, <[_]>::len) as u64;
    Some((file, 2 * debug + 128 * symbols))
}

#[cfg(not(target_os = "linux"))]
fn program_sizes(_: usize) -> Option<(u64, u64)> {
    None
}

/// Calls `each` with the functions at `address`, innermost first. False if it could not look.
pub fn resolve(address: usize, each: impl FnMut(&backtrace::Symbol)) -> bool {
    if IS_STUCK.load(Relaxed) {
        return false;
    }
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    let is_admitted = loaded.admits(address);
    if is_admitted {
        backtrace::resolve(ptr::without_provenance_mut(address), each);
    }
    is_admitted
}

/// `None` while a lookup is under way.
pub fn try_lock() -> Option<MutexGuard<'static, Loaded>> {
    match LOADED.try_lock() {
        Ok(loaded) => Some(loaded),
        Err(TryLockError::Poisoned(loaded)) => Some(loaded.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// Frees what is loaded, unless another reader is using it. That one frees it when it closes.
pub fn release() {
    if let Some(mut loaded) = try_lock().filter(|loaded| loaded.admitted.contains(&true)) {
        let freed = std::mem::replace(&mut *loaded, Loaded::NOTHING);
        backtrace::clear_symbol_cache();
        crate::sys::trim_own_arena(freed.bytes);
    }
}

/// Stops this process from using debug information.
pub fn abandon() {
    IS_STUCK.store(true, Relaxed);
}
