//! What an async call remembers between its polls.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;

use crate::hook::measure::latency::wake::TimingWaker;
use crate::record::{CallId, End, Totals, VALUE_BITS};
use crate::state::open_calls::{ID_BLOCK, OpenCallSlot};
use crate::state::site::SiteId;
use crate::state::thread::{self, Thread};

/// The totals of a call's timed polls so far.
#[derive(Default)]
pub(in crate::hook) struct Progress {
    /// Zero until a poll is traced.
    pub(super) id: CallId,
    pub(super) start: u64,
    pub(super) busy: u64,
    pub(super) polls: u32,
    /// Whether the call ran before its first timed poll.
    pub(super) is_resumed: bool,
    pub has_ended: bool,
    /// The call's entry in the table of open calls. An outermost call takes one when it is first
    /// suspended.
    pub listing: OpenCallSlot,
    pub extras: Extras,
}

/// State that only some tracers need for a call. It is boxed, to keep every other future small.
#[derive(Default)]
pub(in crate::hook) struct Extras(ManuallyDrop<Option<Box<BoxedExtras>>>);

#[derive(Default)]
struct BoxedExtras {
    /// The encoded arguments, for a trigger or a dynamic event at the call's end.
    args: Vec<u32>,
    timing_waker: Option<TimingWaker>,
}

impl Extras {
    /// Copies `args` to the heap. This hook may allocate, since an allocator or a signal handler is
    /// never an async function.
    pub fn keeping(args: &[u32]) -> Self {
        Self(ManuallyDrop::new(Some(Box::new(BoxedExtras {
            args: args.to_vec(),
            timing_waker: None,
        }))))
    }

    pub fn args(&self) -> &[u32] {
        self.0.as_ref().map_or(&[], |boxed| &boxed.args)
    }

    /// The waker to poll with while a wakeup tracer times this call.
    #[inline(never)]
    pub fn timing_waker(&mut self, site: SiteId, executor_waker: &Waker) -> &Waker {
        let _suppressed = thread::suppress_mcount();
        self.0
            .get_or_insert_default()
            .timing_waker
            .get_or_insert_with(|| TimingWaker::new(site))
            .for_poll(executor_waker)
    }

    pub(super) fn end_poll(&mut self) {
        self.0.iter_mut().flat_map(|boxed| &mut boxed.timing_waker).for_each(TimingWaker::end_poll);
    }
}

/// Written by hand to suppress `mcount`, so that a whole-program trace does not show the drop.
impl Drop for Extras {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn free(boxed: Box<BoxedExtras>) {
            let _suppressed = thread::suppress_mcount();
            drop(boxed);
        }
        let _suppressed = thread::suppress_mcount_in_debug();
        if let Some(boxed) = self.0.take() {
            free(boxed);
        }
    }
}

impl Progress {
    pub fn id(&self) -> CallId {
        self.id
    }

    pub fn is_in_first_poll(&self) -> bool {
        !self.is_resumed
    }

    /// The sum of its timed polls, in ticks.
    #[cfg(feature = "tracing")]
    pub fn busy(&self) -> u64 {
        self.busy
    }

    /// Replaces the sums, for a call whose polls may overlap or be ended by an outer call.
    #[cfg(feature = "tracing")]
    pub fn set_sums(&mut self, start: u64, busy: u64, polls: u32) {
        (self.start, self.busy, self.polls) = (start, busy, polls);
    }

    /// Counts a poll. If it ends a call that had earlier polls, returns the totals for its exit
    /// record.
    #[inline(always)]
    pub fn add_poll(&mut self, start: u64, duration: u64, end: End) -> Option<Totals> {
        let totals = self.totals_with(start, duration, end);
        if self.polls == 0 {
            self.start = start;
        }
        self.busy = totals.busy;
        self.polls = self.polls.saturating_add(1);
        (end != End::Pending && self.is_resumed).then_some(totals)
    }

    #[inline(always)]
    pub fn totals_with(&self, start: u64, duration: u64, end: End) -> Totals {
        let (busy, now) = (self.busy.wrapping_add(duration), start.wrapping_add(duration));
        let wall = now.saturating_sub(if self.polls == 0 { start } else { self.start });
        let polls = self.polls.saturating_add(u32::from(end != End::Cancelled));
        Totals { call: self.id, wall: wall.max(busy), busy, polls }
    }
}

/// Ids are taken from the process's counter in blocks, so threads seldom share its cache line.
#[inline(always)]
pub(in crate::hook) fn new_id(thread: &Thread) -> CallId {
    static NEXT_BLOCK: AtomicU64 = AtomicU64::new(0);
    let mut id = thread.next_call.load(Relaxed);
    if id.is_multiple_of(ID_BLOCK) {
        id = NEXT_BLOCK.fetch_add(ID_BLOCK, Relaxed) % (1 << VALUE_BITS) + 1;
    }
    thread.next_call.store(id + 1, Relaxed);
    id
}
