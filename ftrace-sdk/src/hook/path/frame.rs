//! The thread's stack of open calls, and the token that closes one.

use std::sync::atomic::{Ordering, compiler_fence};

use crate::state::site::{SiteId, State};
use crate::state::thread::{Frame, Level, Thread};

/// An open call. High 32 bits: the site's state at the entry. Low 32: the thread's level before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Token(pub u64);

impl Token {
    /// Nothing was opened.
    pub const NONE: Self = Self(0);

    #[inline(always)]
    pub(in crate::hook) fn state(self) -> State {
        State((self.0 >> 32) as u32)
    }

    #[inline(always)]
    pub(in crate::hook) fn level(self) -> Level {
        Level(self.0 as u32)
    }

    /// Whether the thread was already unwinding when the call began. If so, unwinding at its end
    /// does not mean that this call panicked.
    #[inline(always)]
    pub(in crate::hook) fn began_unwinding(self) -> bool {
        self.state().has(State::UNWINDING)
    }
}

/// Where the function tracer gets a call's parent from.
#[derive(Clone, Copy, Default)]
pub enum Caller {
    /// The thread's innermost open call.
    #[default]
    Innermost,
    /// The return address, which may lie in no site.
    #[allow(dead_code, reason = "only the whole-program hook knows it")]
    Known(Option<SiteId>),
}

impl Caller {
    #[inline(always)]
    pub(in crate::hook) fn site(self, thread: &Thread, level: Level) -> Option<SiteId> {
        match self {
            Self::Innermost => innermost(thread, level).map(State::id),
            Self::Known(site) => site,
        }
    }
}

/// The frame for a new call, unless the thread is too deep, is muted or is capturing values.
#[inline(always)]
pub(in crate::hook) fn free(thread: &Thread, level: Level) -> Option<&Frame> {
    let limit = thread.limit.load(Ordering::Relaxed) as usize;
    (level.height() < limit).then(|| thread.frame_at(level))
}

/// Opens `frame`, which [`free`] gave for `level`.
#[inline(always)]
pub(in crate::hook) fn push(
    thread: &Thread,
    level: Level,
    frame: &Frame,
    state: State,
    in_top_graph: bool,
) -> Token {
    // Until the level is raised, a signal handler may overwrite the frame. After that, a handler
    // reads it as its parent. So the state is stored both before and after.
    frame.state.store(state.0, Ordering::Relaxed);
    compiler_fence(Ordering::SeqCst);
    thread.set_level(level.deeper(in_top_graph));
    compiler_fence(Ordering::SeqCst);
    frame.state.store(state.0, Ordering::Relaxed);
    Token(u64::from(state.0) << 32 | u64::from(level.0))
}

/// Restores `level`. Call it only after the last read of the frames above that level.
#[inline(always)]
pub(in crate::hook) fn pop(thread: &Thread, level: Level) {
    compiler_fence(Ordering::SeqCst);
    thread.set_level(level);
}

/// The state of the innermost call at `level`.
#[inline(always)]
pub(in crate::hook) fn innermost(thread: &Thread, level: Level) -> Option<State> {
    let frame = thread.frames.get(level.height().wrapping_sub(1))?;
    Some(State(frame.state.load(Ordering::Relaxed)))
}

/// The ticks from `start` to `now`. The thread may have moved to a CPU whose counter is behind.
#[inline(always)]
pub(in crate::hook) fn duration(start: u64, now: u64) -> u64 {
    now.saturating_sub(start)
}
