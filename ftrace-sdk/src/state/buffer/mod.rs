//! Buffers: a ring with its snapshot, its on-switch and its clock.
//!
//! There is a static buffer for each instance that can exist, so a hook that runs after its
//! instance was removed still has a valid one.

mod snapshot;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use ftrace_ring::{Refused, Side, Writer};

pub use snapshot::{CallEnd, Cause, CauseSource, Taking};

use crate::record::encode::{self, Tag};
use crate::record::{End, SiteId, Totals};
use crate::state::clock::{self, Clock};
use crate::state::thread::MAX_INSTANCES;
use crate::sys::{self, stack};
use crate::value::Encoder;
use crate::value::words::{Words, split};

pub static BUFFERS: [Buffer; MAX_INSTANCES] = [const { Buffer::new() }; MAX_INSTANCES];

/// Added to the processor's counter, this gives a time far from any real timestamp.
const OFF_COUNTER: u64 = 1 << 62;

/// Runs once, before [`clock::init`].
pub fn init() {
    clock::keep_offset_in(&top().counter_offset);
}

/// The ticks at the fork that made this process, or zero.
static FORKED: AtomicU64 = AtomicU64::new(0);

/// Runs in the child of a fork.
pub fn after_fork() {
    FORKED.store(clock::ticks(), Relaxed);
    snapshot::after_fork();
}

/// Records from before this time were written by the process that this one was forked from.
pub fn forked() -> u64 {
    FORKED.load(Relaxed)
}

/// The buffer of the top instance.
#[inline(always)]
pub fn top() -> &'static Buffer {
    &BUFFERS[0]
}

/// The buffers whose bits are set in `mask`, with their slots.
#[inline(always)]
pub fn each(mut mask: u32) -> impl Iterator<Item = (usize, &'static Buffer)> {
    std::iter::from_fn(move || {
        let slot = mask.trailing_zeros() as usize;
        mask &= mask.wrapping_sub(1);
        Some((slot, BUFFERS.get(slot)?))
    })
}

pub struct Buffer {
    pub ring: ftrace_ring::Buffer,
    /// Tells the background worker of requests. It has no memory until requests are kept.
    pub notices: ftrace_ring::Buffer,
    /// Whether that worker must be woken when something is recorded.
    pub keeper_sleeps: AtomicBool,
    /// The ticks when recording was last started.
    started: AtomicU64,
    clock: AtomicU8,
    is_on_counter: AtomicBool,
    /// What the leaf path adds to the processor's counter: the offset that makes it ticks, plus
    /// [`OFF_COUNTER`] unless `is_on_counter`.
    counter_offset: AtomicU64,
    pauses: AtomicU32,
    /// Whether a pause stopped the ring, and nobody has set the switch since.
    resumes: AtomicBool,
    cause: snapshot::CauseCell,
}

impl Buffer {
    const fn new() -> Self {
        Self {
            ring: ftrace_ring::Buffer::new(),
            notices: ftrace_ring::Buffer::new(),
            keeper_sleeps: AtomicBool::new(false),
            started: AtomicU64::new(0),
            clock: AtomicU8::new(Clock::Local as u8),
            is_on_counter: AtomicBool::new(false),
            counter_offset: AtomicU64::new(OFF_COUNTER),
            pauses: AtomicU32::new(0),
            resumes: AtomicBool::new(false),
            cause: snapshot::CauseCell::new(),
        }
    }

    /// Its index in [`BUFFERS`].
    pub fn slot(&self) -> usize {
        BUFFERS.iter().position(|each| std::ptr::eq(each, self)).unwrap_or(0)
    }

    /// Frees its memory, when its instance goes.
    pub fn release(&self) {
        self.ring.release();
        self.notices.release();
    }

    #[inline(always)]
    pub fn clock(&self) -> Clock {
        Clock::numbered(self.clock.load(Relaxed))
    }

    /// Starts recording. False if it was on already.
    pub fn start(&self) -> bool {
        if !self.ring.is_on() {
            self.started.store(clock::ticks(), Relaxed);
        }
        self.ring.start()
    }

    /// The ticks when recording was last started.
    pub fn started(&self) -> u64 {
        self.started.load(Relaxed)
    }

    /// Sets `tracing_on`. The end of a pause does not undo this. Takes no lock.
    pub fn switch(&self, on: bool) {
        if self.resumes.load(SeqCst) {
            self.resumes.store(false, SeqCst);
        }
        if on {
            self.start();
        } else {
            self.ring.stop();
        }
    }

    /// Stops recording until each pause has had its [`Self::unpause`].
    pub fn pause(&self) {
        self.pauses.fetch_add(1, SeqCst);
        self.resumes.fetch_or(self.ring.stop().is_some(), SeqCst);
    }

    pub fn unpause(&self) {
        // The count is zero already if the pause was inherited through a fork.
        let before = self.pauses.fetch_update(SeqCst, SeqCst, |pauses| pauses.checked_sub(1));
        if before == Ok(1) {
            self.resume();
        }
    }

    /// For the child of a fork, where the readers that paused the buffer do not exist.
    pub fn end_pauses(&self) {
        if self.pauses.load(SeqCst) != 0 {
            self.pauses.store(0, SeqCst);
            self.resume();
        }
    }

    fn resume(&self) {
        if self.resumes.swap(false, SeqCst) {
            self.start();
        }
    }

    /// Also empties the buffer and its snapshot, whose stamps would no longer make sense.
    pub fn set_clock(&self, clock: Clock) {
        self.clock.store(clock as u8, Relaxed);
        let is_on_counter = clock == Clock::Local && clock::uses_counter();
        if self.is_on_counter.swap(is_on_counter, Relaxed) != is_on_counter {
            let change = if is_on_counter { OFF_COUNTER.wrapping_neg() } else { OFF_COUNTER };
            self.counter_offset.fetch_add(change, Relaxed);
        }
        self.ring.clear(Side::Live, None);
        self.clear_snapshot(None);
    }

    /// Whether [`Self::try_write_counted`] gives the right stamps.
    pub fn is_on_counter(&self) -> bool {
        self.is_on_counter.load(Relaxed)
    }

    /// Tries once to write the record that `head` builds from the ticks, in a restartable sequence.
    /// It makes no function call.
    #[inline(always)]
    pub fn try_write_counted<const N: usize>(&self, head: impl Fn(u64) -> [u32; N]) -> Option<u64> {
        self.ring.writer().try_write_fixed(|| self.counter(), head)
    }

    /// The same, by the portable writer.
    #[inline(always)]
    pub fn try_write_portably<const N: usize>(
        &self,
        head: impl Fn(u64) -> [u32; N],
    ) -> Option<u64> {
        self.ring.writer().try_portable(|| self.counter(), head)
    }

    /// The ticks, unchecked. If the counter was reset or the buffer has changed to another clock,
    /// this is far from the ring's last time, so the attempt fails and the hook takes a slower path.
    #[inline(always)]
    fn counter(&self) -> u64 {
        sys::counter().wrapping_add(self.counter_offset.load(Relaxed))
    }

    #[inline(always)]
    pub fn writer(&'static self) -> RecordWriter {
        self.writer_through(self.ring.writer())
    }

    /// Wraps the ring's writer that stopping this buffer returned, which can still write.
    #[inline(always)]
    pub fn writer_through(&'static self, ring_writer: Writer<'static>) -> RecordWriter {
        RecordWriter { buffer: self, ring_writer, ticks: None }
    }
}

/// Writes records to one buffer, stamped by its clock.
#[derive(Clone, Copy)]
pub struct RecordWriter {
    buffer: &'static Buffer,
    ring_writer: Writer<'static>,
    ticks: Option<u64>,
}

impl RecordWriter {
    /// Supplies the ticks that the caller has just read, which saves reading the default clock
    /// again.
    #[inline(always)]
    pub fn at(self, ticks: u64) -> Self {
        Self { ticks: Some(ticks), ..self }
    }

    #[inline(always)]
    pub fn buffer(self) -> &'static Buffer {
        self.buffer
    }

    #[inline(always)]
    fn stamp(self) -> u64 {
        match (self.buffer.clock(), self.ticks) {
            (Clock::Local, Some(ticks)) => ticks,
            (clock, _) => clock.now(),
        }
    }

    /// The ring counts any record that it drops, so only markers need look at the result.
    #[inline]
    pub fn try_write(self, words: &[u32]) -> Result<u64, Refused> {
        self.ring_writer.write(|| self.stamp(), words)
    }

    #[inline]
    pub fn write(self, words: &[u32]) {
        let _ = self.try_write(words);
    }

    /// As [`Self::write`], but quicker.
    #[inline(always)]
    pub fn write_fixed<const N: usize>(self, words: [u32; N]) {
        let _ = self.ring_writer.write_fixed(|| self.stamp(), |_| words);
    }

    /// Writes `head`, and after it any `values`.
    #[inline(always)]
    pub fn write_with<const N: usize>(self, head: [u32; N], values: Option<&mut Encoder>) {
        match values {
            Some(values) => self.write(values.behind(head)),
            None => self.write_fixed(head),
        }
    }

    /// Records the end of a call or of one of its polls. `totals` are those of a call that has had
    /// several polls, if this is its last.
    #[inline(always)]
    pub fn write_exit(
        self,
        (tag, site, depth): (Tag, SiteId, u16),
        duration: u64,
        end: End,
        totals: Option<Totals>,
        retval: Option<&mut Encoder>,
    ) {
        match totals {
            Some(totals) => {
                self.write_with(encode::last_exit(tag, site, depth, duration, end, totals), retval)
            }
            None if end == End::Failed => {
                self.write_with(encode::failed_exit(tag, site, depth, duration), retval)
            }
            None => self.write_with(encode::exit(tag, site, depth, duration, end), retval),
        }
    }

    /// Records a stack trace of the current thread.
    #[cold]
    #[inline(never)]
    pub fn write_stack(self, tag: Tag) {
        let mut frames = [stack::Return::default(); stack::MAX_FRAMES];
        let count = sys::keeping_errno(|| stack::capture(true, &mut frames));
        let mut words = Words::<{ 3 + 2 * stack::MAX_FRAMES }>::new();
        words.extend(&encode::stack(tag));
        frames.iter().take(count).for_each(|frame| words.extend(&split(frame.address as u64)));
        self.write(words.as_slice());
    }
}
