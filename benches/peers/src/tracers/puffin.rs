//! `profile_function!` inside an outer scope for each request, since a thread takes the global lock
//! whenever its outermost scope ends. `new_frame` is the collection. The sink only counts: it keeps
//! no history and compresses nothing.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use puffin::{FrameData, GlobalProfiler};

use super::{Tracer, guard_each_poll};
use crate::bodies::{AsyncBody, Body};

static SCOPES: AtomicU64 = AtomicU64::new(0);
static OUTER_SCOPES: AtomicU64 = AtomicU64::new(0);

pub struct Puffin;

fn sink(frame: &FrameData) {
    SCOPES.fetch_add(frame.meta().num_scopes as u64, Relaxed);
}

impl Tracer for Puffin {
    const NAME: &str = "puffin";
    const RECORDS_A_SPAN: u64 = 1;
    const SPANS_EACH_POLL: bool = true;

    fn switch(on: bool) {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| _ = GlobalProfiler::lock().add_sink(Box::new(|frame| sink(&frame))));
        puffin::set_scopes_on(on);
    }

    fn request(calls: impl FnOnce()) {
        puffin::profile_scope!("request");
        OUTER_SCOPES.fetch_add(puffin::are_scopes_on().into(), Relaxed);
        calls();
    }

    fn collect() {
        GlobalProfiler::lock().new_frame();
    }

    fn count(work: &dyn Fn()) -> u64 {
        let count = || SCOPES.load(Relaxed) - OUTER_SCOPES.load(Relaxed);
        let before = count();
        work();
        count() - before
    }

    #[inline(never)]
    fn call<B: Body>(n: u64) -> u64 {
        puffin::profile_function!();
        B::run(n)
    }

    /// A scope must not live across an await.
    fn async_call<B: AsyncBody>(polls: u64) -> impl Future<Output = ()> {
        guard_each_poll::<Self, B, _>(polls, || puffin::profile_scope_custom!("poll"))
    }

    /// It has no messages. The nearest thing is an empty scope with a string.
    fn message(a: u64, b: u64) {
        puffin::profile_scope!("pair", format!("{a} of {b}"));
    }
}
