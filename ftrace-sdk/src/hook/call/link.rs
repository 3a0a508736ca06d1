//! Ties spawned work to the call that spawned it.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use ftrace_format::trace::SuspendedCall;

use super::Call;
use super::future::TracedFuture;
use crate::hook::notice;
use crate::hook::{call, plan};
use crate::record::encode;
use crate::state::open_calls::OpenCallSlot;
use crate::state::site::{SPAWNED, UNLINKED};
use crate::state::thread::{self, Thread};
use crate::state::{buffer, clock};

/// Makes `future` a part of the traced call that is open here, wherever and whenever it runs.
///
/// `trace_calls` then shows it inside that call as `spawned()`, with the time that it waited for
/// its first poll. Outside a call that `function_graph` traces, this changes nothing.
///
/// ```
/// #[ftrace_sdk::traced]
/// async fn handle() {
///     tokio::spawn(ftrace_sdk::linked(async { /* runs on after the reply */ }));
/// }
/// ```
pub fn linked<F: Future>(future: F) -> impl Future<Output = F::Output> {
    let _suppressed = thread::suppress_mcount_in_debug();
    let link = SPAWNED.site.is_on().then(link).flatten();
    let (call, inside) = link.unwrap_or_else(|| (Call::unopened(&UNLINKED), 0));
    Linked { traced: ManuallyDrop::new(call.run(future)), inside, has_begun: false }
}

/// As [`linked`], for a closure that another thread is to run.
///
/// ```
/// #[ftrace_sdk::traced]
/// fn sum() -> u32 {
///     std::thread::spawn(ftrace_sdk::linked_fn(|| 2 + 2)).join().unwrap()
/// }
/// assert_eq!(sum(), 4);
/// ```
pub fn linked_fn<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let future = linked(async { work() });
    move || {
        let mut context = {
            let _suppressed = thread::suppress_mcount_in_debug();
            Context::from_waker(Waker::noop())
        };
        match pin!(future).poll(&mut context) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("a block without an await ends in its first poll"),
        }
    }
}

/// Records the spawn. Returns the new call, and the thread's `inside` mask for it to inherit.
#[inline(never)]
fn link() -> Option<(Call, u32)> {
    let _suppressed = thread::suppress_mcount();
    let plan = plan::current()?;
    let thread = plan.thread();
    let around = thread.open_frames().iter().fold(0, |graphs, frame| graphs | frame.graphs());
    let graphs = around & plan.graphs & !thread.hidden.load(Relaxed);
    if graphs == 0 {
        return None;
    }
    let (id, tid) = (call::new_id(thread), thread.tid());
    let suspended = SuspendedCall { call: id, site: SPAWNED.id, tid, start: clock::ticks() };
    let call = Call::spawned(id, OpenCallSlot::take(suspended, graphs));
    // Under a threshold, short work leaves no record, and would seem never to have run.
    for (_, buffer) in buffer::each(graphs).filter(|&(slot, _)| plan.instances[slot].threshold == 0)
    {
        buffer.writer().write_with(encode::spawn(thread.tag(), id), &[]);
    }
    buffer::each(graphs & plan.spawned.notices)
        .for_each(|(_, buffer)| notice::linked(buffer, tid, id));
    Some((call, thread.inside.load(Relaxed)))
}

struct Linked<F> {
    /// Pinned. Dropped by hand, so that the spawner's graph filter also applies to a cancellation.
    traced: ManuallyDrop<TracedFuture<F, ()>>,
    /// The instances for which the spawner was inside a function of `set_graph_function`.
    inside: u32,
    has_begun: bool,
}

/// Adds instances to the thread's `inside` mask, and restores the old mask when dropped.
struct Scope(&'static Thread, u32);

impl Scope {
    #[inline]
    fn enter(inside: u32) -> Option<Self> {
        let _suppressed = thread::suppress_mcount_in_debug();
        let thread = (inside != 0).then(thread::current)??;
        let outer = thread.inside.load(Relaxed);
        thread.inside.store(outer | inside, Relaxed);
        Some(Self(thread, outer))
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        let _suppressed = thread::suppress_mcount_in_debug();
        self.0.inside.store(self.1, Relaxed);
    }
}

impl<F: Future> Future for Linked<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: nothing is moved out of the body, which is all that `TracedFuture` pins.
        let this = unsafe { self.get_unchecked_mut() };
        let _scope = Scope::enter(this.inside);
        if !this.has_begun {
            let _suppressed = thread::suppress_mcount_in_debug();
            this.has_begun = true;
            if let Some(state) = this.traced.call().site.state() {
                this.traced.call().open_poll(state, true);
            }
        }
        // SAFETY: `traced` is pinned with `self`, and is dropped in place.
        unsafe { Pin::new_unchecked(&mut *this.traced) }.poll(context)
    }
}

impl<F> Drop for Linked<F> {
    fn drop(&mut self) {
        let _scope = Scope::enter(self.inside);
        // SAFETY: this is the one place where `traced` is dropped, and nothing uses it afterwards.
        unsafe { ManuallyDrop::drop(&mut self.traced) };
    }
}
