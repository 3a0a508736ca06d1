//! Has the `tracing` bridge follow the plan: on one thread at a time, and never across a fork.
//!
//! A refresh holds locks of `tracing` and of the program's layers, which the child of a fork would
//! find locked for ever. It also runs the program's code, which may write to a control file, fork,
//! or wait for a thread that does either. So no wait for a refresh is without a limit.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::bridge::BRIDGE;
use super::lock::{Locked, control, control_within};
use crate::hook::plan;

/// How long a write or a fork waits for another thread's refresh.
const TIMEOUT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_micros(100);
/// A thread refreshes again for changes that came meanwhile, but a layer could make one each time.
const MAX_ROUNDS: usize = 3;

/// The flags below, plus [`FORK`] for each fork that is under way. A refresh begins only at zero.
static STATE: AtomicU32 = AtomicU32::new(0);
const REFRESHING: u32 = 1;
/// The fork that made this process interrupted a refresh, so another could block for ever.
const ABANDONED: u32 = 2;
const FORK: u32 = 4;

/// The plan's generation when the last refresh that has ended began.
static REFRESHED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static IS_REFRESHING: Cell<bool> = const { Cell::new(false) };
}

/// Returns once the bridge follows the plan. If it gives up, the thread that is refreshing sees to
/// that. Call it with the settings unlocked.
pub fn after_change() {
    let mut busy_since = None;
    while !catch_up(|| Some(control())) {
        // A fork would not catch up for us, so only the wait for a refresh has a limit.
        if STATE.load(SeqCst) & REFRESHING != 0
            && busy_since.get_or_insert_with(Instant::now).elapsed() >= TIMEOUT
        {
            return;
        }
        std::thread::sleep(POLL);
    }
}

/// As [`after_change`], but false if it would have to wait.
pub(super) fn try_after_change() -> bool {
    catch_up(|| control_within(Duration::ZERO))
}

/// False if it must be tried again.
fn catch_up(lock: impl Fn() -> Option<Locked>) -> bool {
    let Some(bridge) = BRIDGE.get() else { return true };
    for _ in 0..MAX_ROUNDS {
        let is_current = REFRESHED.load(SeqCst) == plan::generation();
        if is_current || IS_REFRESHING.get() || STATE.load(SeqCst) & ABANDONED != 0 {
            break;
        }
        // The settings come first, so that a slow write does not use up a fork's time limit.
        let Some(control) = (STATE.load(SeqCst) == 0).then(&lock).flatten() else { return false };
        let Some(_refresh) = Refresh::begin() else { return false };
        let generation = plan::generation();
        (bridge.refresh)(control);
        REFRESHED.store(generation, SeqCst);
    }
    true
}

/// Ends on drop, since a layer may panic.
struct Refresh;

impl Refresh {
    fn begin() -> Option<Self> {
        STATE.compare_exchange(0, REFRESHING, SeqCst, SeqCst).ok()?;
        IS_REFRESHING.set(true);
        Some(Self)
    }
}

impl Drop for Refresh {
    fn drop(&mut self) {
        IS_REFRESHING.set(false);
        STATE.fetch_and(!REFRESHING, SeqCst);
    }
}

/// Keeps a refresh from beginning until the fork is over.
pub(super) struct ForkGuard(());

impl ForkGuard {
    /// Waits for another thread's refresh.
    pub fn take() -> Self {
        STATE.fetch_add(FORK, SeqCst);
        let began = Instant::now();
        while is_another_refreshing() && began.elapsed() < TIMEOUT {
            std::thread::sleep(POLL);
        }
        Self(())
    }

    /// The other threads' forks and refreshes never end here.
    pub fn in_child(&mut self) {
        let flags = if is_another_refreshing() { ABANDONED } else { STATE.load(SeqCst) % FORK };
        STATE.store(flags + FORK, SeqCst);
    }
}

impl Drop for ForkGuard {
    fn drop(&mut self) {
        STATE.fetch_sub(FORK, SeqCst);
    }
}

fn is_another_refreshing() -> bool {
    STATE.load(SeqCst) & REFRESHING != 0 && !IS_REFRESHING.get()
}
