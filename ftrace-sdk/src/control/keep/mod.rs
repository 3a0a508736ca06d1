//! Keeping requests: statistics of all of them, and the trees of the slow, the failed and a sample.
//!
//! Hooks only write [notices](crate::hook::notice). All else is done by the background worker, in
//! rounds that come several times for each lap of the instance's buffer.

mod excerpt;
mod listing;
mod open;
mod rescue;
mod round;
mod stats;
mod store;
mod tracker;

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ftrace_format::hash::IdMap;
use ftrace_format::kept::{Kept, Root};
use ftrace_format::time::Unit;
use ftrace_ring::{Fill, Side};

use self::rescue::Danger;
use self::round::{Budget, Keeping};
use super::{Control, FunctionSet, Instance};
use crate::error::{Errno, Error, Result};
use crate::hook::plan::Plan;
use crate::hook::tracer::Calls;
use crate::state::buffer::{self, Buffer};
use crate::state::clock::{self, Clock};
use crate::state::site::{self, Listed};
use crate::state::worker::{Job, Next};
use crate::sys::{self, memory};

/// In nanoseconds.
const MINUTE: u64 = 60_000_000_000;
const HOUR: u64 = 60 * MINUTE;

const DEFAULT_BYTES: u64 = 16 << 20;
const LEAST_BYTES: u64 = 256 << 10;
/// A CPU's ring of notices is this fraction of its ring of records, within these sizes.
const NOTICE_PART: usize = 4;
const NOTICE_BYTES: (usize, usize) = (8 << 10, 1 << 20);

const ROUNDS_PER_LAP: f64 = 6.0;
const PERIODS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(50));
/// After so long with nothing recorded, the worker sleeps until a hook wakes it.
const IDLE_AFTER: Duration = Duration::from_secs(1);

/// An instance's settings for requests.
#[derive(Default)]
pub struct Requests {
    /// `set_root_function`.
    pub roots: FunctionSet,
    /// `kept/size_kb` in bytes, if it has been set.
    size: Option<u64>,
    /// What has been kept. It stays when keeping is switched off.
    keeper: Option<Arc<Keeper>>,
    /// Present while keeping is on.
    job: Option<Job>,
}

/// What an instance has kept, shared by the worker and by readers.
pub struct Keeper {
    /// `kept/size_kb` in bytes. It is outside the lock, so that a write need not wait for a reader.
    size: AtomicU64,
    state: Mutex<State>,
}

struct State {
    keeping: Keeping,
    /// How far the rings of records and of notices had come at the last round, and when that was.
    fills: [Fill; 2],
    last_round: Instant,
    period: Duration,
    last_busy: Instant,
}

impl Keeper {
    fn new(buffer: &'static Buffer, bytes: u64) -> Self {
        let (keeping, now) =
            (Keeping::new(buffer, Budget(bytes as usize), buffer::forked()), Instant::now());
        let state = State {
            keeping,
            fills: Default::default(),
            last_round: now,
            period: PERIODS.0,
            last_busy: now,
        };
        Self { size: AtomicU64::new(bytes), state: Mutex::new(state) }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.keeping.budget = Budget(self.size.load(SeqCst) as usize);
        state
    }

    /// All that is kept, up to this moment.
    pub fn read(&self) -> Kept {
        let keeping = &mut self.lock().keeping;
        let fill = keeping.buffer.ring.fill(clock::ticks);
        let (_, running) =
            keeping.round(Danger { due: fill.third_of_a_lap_ago, gone: fill.lap_ago });
        keeping.list(running)
    }

    /// The background job.
    fn run(&self) -> Next {
        let state = &mut *self.lock();
        let cpu_nanos = || sys::thread_cpu_nanos(0);
        let (buffer, now, cpu_before) = (state.keeping.buffer, Instant::now(), cpu_nanos());
        let fills = [buffer.ring.fill(clock::ticks), buffer.notices.fill(clock::ticks)];
        let laps = fills[0].laps_since(&state.fills[0]).max(fills[1].laps_since(&state.fills[1]));
        // Nothing must be left to rescue while the worker sleeps.
        let is_falling_asleep = buffer.keeper_sleeps.load(SeqCst);
        let due = if is_falling_asleep { u64::MAX } else { fills[0].third_of_a_lap_ago };
        let (has_notices, _) = state.keeping.round(Danger { due, gone: fills[0].lap_ago });

        let elapsed = now - std::mem::replace(&mut state.last_round, now);
        let fitting = Duration::try_from_secs_f64(elapsed.as_secs_f64() / laps / ROUNDS_PER_LAP);
        state.period =
            fitting.unwrap_or(PERIODS.1).min(2 * state.period).clamp(PERIODS.0, PERIODS.1);
        state.fills = fills;
        let was_asleep = elapsed > IDLE_AFTER;
        if has_notices || laps > 0.0 || was_asleep || state.keeping.waits_for_links() {
            state.last_busy = now;
        }
        // One more round follows the setting of the flag, for a hook that has just missed it.
        let is_idle = now - state.last_busy >= IDLE_AFTER;
        if is_idle != is_falling_asleep {
            buffer.keeper_sleeps.store(is_idle, SeqCst);
        }
        let sleeps = is_idle && is_falling_asleep;
        if sleeps {
            (state.period, state.last_busy) = (PERIODS.0, now);
        }
        // However much there is to do, the worker leaves most of a CPU to the program. Time for which
        // it was preempted does not count, or it would fall further behind on a busy machine.
        let worked =
            cpu_nanos().zip(cpu_before).map_or(0, |(after, before)| after.saturating_sub(before));
        let rest = Duration::from_nanos(worked * 3).min(PERIODS.1);
        Next { rest, period: (!sleeps).then_some(state.period) }
    }
}

/// Gives each CPU a ring of notices that suits its ring of records.
pub fn size_notices(buffer: &Buffer) -> Result<()> {
    let size =
        |cpu: usize| (buffer.ring.size(cpu) / NOTICE_PART).clamp(NOTICE_BYTES.0, NOTICE_BYTES.1);
    Ok(buffer.notices.resize_each(|cpu| Some(size(cpu)))?)
}

/// Refuses a clock by which the records of a request could not be found.
pub fn check_clock(clock: Clock) -> Result<()> {
    match clock.timebase().unit {
        Unit::Ticks => Ok(()),
        _ => Err(Error::new(
            Errno::EBUSY,
            "keeping requests needs the trace_clock local, global or uptime",
        )
        .hint("write 0 to kept/enable, or use another instance")),
    }
}

impl Requests {
    pub fn is_on(&self) -> bool {
        self.job.is_some()
    }

    pub fn keeper(&self) -> Option<Arc<Keeper>> {
        self.keeper.clone()
    }

    /// `kept/size_kb`, in bytes.
    pub fn size(&self) -> u64 {
        self.size.unwrap_or_else(|| (memory::share() / 2).clamp(LEAST_BYTES, DEFAULT_BYTES))
    }

    pub fn is_root(&self, listed: &Listed) -> bool {
        listed.site.info.is_root || self.roots.contains(listed.function)
    }

    /// Whether there is any root, or a pattern that waits for one. If not, outermost calls stand in.
    fn has_roots(&self) -> bool {
        !self.roots.is_empty() || site::SITES.iter().any(|site| site.info.is_root)
    }

    /// The roots, for readers.
    pub fn listed_roots(&self) -> Vec<Root> {
        let root =
            |listed: &Listed| Root { site: listed.id, by: listed.site.info.by.map(usize::from) };
        site::all().filter(|listed| self.is_root(listed)).map(root).collect()
    }

    fn start(&mut self, buffer: &'static Buffer) -> Result<()> {
        size_notices(buffer)?;
        buffer.keeper_sleeps.store(false, SeqCst);
        let keeper =
            self.keeper.clone().unwrap_or_else(|| Arc::new(Keeper::new(buffer, self.size())));
        let working = keeper.clone();
        self.job = Some(Job::start(move || working.run())?);
        self.keeper = Some(keeper);
        Ok(())
    }
}

impl Instance {
    /// Whether requests that end now are counted.
    pub fn is_keeping(&self) -> bool {
        self.requests.is_on() && self.tracer.calls == Calls::Graph && self.buffer().ring.is_on()
    }

    /// Sets `kept/enable`.
    pub fn switch_keeping(&mut self, on: bool) -> Result<()> {
        if on && !self.requests.is_on() {
            check_clock(self.buffer().clock())?;
            clock::calibrate();
            let buffer = self.buffer();
            self.requests.start(buffer)?;
        } else if !on {
            if self.actions().any(|action| action.is_keep()) {
                return Err(Error::new(
                    Errno::EBUSY,
                    "a `keep` trigger needs it; remove that first",
                ));
            }
            self.requests.job = None;
        }
        Ok(())
    }

    /// Forgets all that is kept, and starts afresh if keeping is on.
    pub fn forget_kept(&mut self) -> Result<()> {
        self.buffer().notices.clear(Side::Live, None);
        self.replace_keeper()
    }

    fn replace_keeper(&mut self) -> Result<()> {
        let (buffer, was_on) = (self.buffer(), self.requests.job.take().is_some());
        self.requests.keeper = None;
        if was_on { self.requests.start(buffer) } else { Ok(()) }
    }

    /// Adds the roots to `plan`, which has the instance's tracer already. While requests are kept,
    /// a root is recorded whatever `set_ftrace_filter` says.
    pub(super) fn plan_requests(&self, plan: &mut Plan) {
        let bit = plan.graphs & 1 << self.slot;
        let Some(job) = self.requests.job.as_ref().filter(|_| bit != 0) else { return };
        plan.instances[self.slot].keeper = Some(job.waker());
        plan.spawned.notices |= bit;
        if !self.requests.has_roots() {
            plan.outermost_are_roots |= bit;
        }
        for (listed, site) in plan.sites_mut() {
            if self.requests.is_root(listed) && !self.notrace.contains(listed.function) {
                site.graphs |= bit;
                site.notices |= bit;
            }
        }
    }
}

impl Control {
    /// Sets `kept/size_kb` of the instance at `index`.
    pub fn resize_kept(&mut self, index: usize, bytes: u64) -> Result<()> {
        if bytes < LEAST_BYTES {
            return Err(Error::invalid(format!("the least is {} KiB", LEAST_BYTES >> 10)));
        }
        self.check_kept_size(index, bytes)?;
        let requests = &mut self.instances[index].requests;
        requests.size = Some(bytes);
        requests.keeper.iter().for_each(|keeper| keeper.size.store(bytes, SeqCst));
        Ok(())
    }

    /// Refuses to let the instance at `index` keep `bytes`, if all together would pass the share.
    pub fn check_kept_size(&self, index: usize, bytes: u64) -> Result<()> {
        let others = self.instances.iter().enumerate().filter(|&(other, _)| other != index);
        let others =
            others.filter(|(_, it)| it.requests.keeper.is_some()).map(|(_, it)| it.requests.size());
        let (total, limit) =
            (others.fold(bytes, u64::saturating_add), memory::share().max(LEAST_BYTES));
        if total <= limit {
            return Ok(());
        }
        let (total, limit) = (total >> 10, limit >> 10);
        let message = format!(
            "all instances would keep {total} KiB of requests, and the limit is {limit} KiB, an eighth \
             of the memory that this process may use"
        );
        Err(Error::new(Errno::ENOMEM, message).hint("choose a smaller kept/size_kb"))
    }

    /// In the child of a fork, what is kept is the parent's, and may be halfway through a change.
    /// The notices stay, since the child may have served requests already.
    pub(super) fn restart_keeping(&mut self) -> Result<()> {
        let mut keeping =
            self.instances.iter_mut().filter(|it| it.requests.keeper.is_some()).peekable();
        if keeping.peek().is_some() {
            keeping.try_for_each(Instance::replace_keeper)?;
            self.publish();
        }
        Ok(())
    }
}
