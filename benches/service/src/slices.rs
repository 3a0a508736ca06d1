//! Runs the service under load, and switches a tracer off and on in short slices.

use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::runtime::Builder;

use crate::estimate::{Estimate, Pair, Slice};
use crate::options::Options;
use crate::os::{SERVING, Threads};
use crate::wrk::Wrk;
use crate::{Phase, Result, Setup, Tracer, service};

/// A slice's length in microseconds. It varies, so that nothing periodic keeps step with the slices.
const SLICE: Range<u64> = 12_000..20_000;
/// The time between a switch and its slice. Calls that were open at the switch end in it.
const AFTER_SWITCH: Duration = Duration::from_micros(500);
/// What comes before the slices: whether the tracer is on, for how many milliseconds, and what it
/// is told afterwards. The governor settles in the long step.
const WARM_UP: [(bool, u64, Phase); 4] = [
    (false, 200, Phase::Settling),
    (false, 200, Phase::Off),
    (true, 2000, Phase::Settling),
    (true, 1000, Phase::On),
];
const OBSERVE_EVERY: Duration = Duration::from_millis(500);
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

/// Two counts that only rise.
#[derive(Clone, Copy, Default)]
struct Counts {
    requests: u64,
    background_nanos: u64,
}

struct Run {
    tracer: Box<dyn Tracer>,
    wrk: Wrk,
    /// Empty until the warm-up is over.
    threads: Threads,
    random: fastrand::Rng,
    is_on: bool,
    /// The counts when they were last read.
    latest: Counts,
    /// How far they have risen while the tracer was on, in slices and between them.
    while_on: Counts,
}

impl Run {
    fn switch(&mut self, on: bool) -> Result<()> {
        self.count()?;
        self.is_on = on;
        self.tracer.switch(on)
    }

    /// Brings `while_on` up to date, and returns it.
    fn count(&mut self) -> Result<Counts> {
        let now = Counts {
            requests: self.wrk.requests()?,
            background_nanos: self.threads.background_nanos()?,
        };
        let before = std::mem::replace(&mut self.latest, now);
        if self.is_on {
            self.while_on.requests += now.requests - before.requests;
            self.while_on.background_nanos += now.background_nanos - before.background_nanos;
        }
        Ok(self.while_on)
    }

    fn warm_up(&mut self) -> Result<()> {
        for (on, millis, phase) in WARM_UP {
            self.switch(on)?;
            let before = self.wrk.requests()?;
            sleep(Duration::from_millis(millis));
            self.tracer.observe(phase, self.wrk.requests()? - before)?;
        }
        Ok(())
    }

    fn slice(&mut self, on: bool) -> Result<Slice> {
        self.switch(on)?;
        sleep(AFTER_SWITCH);
        let (began, requests, cpu) =
            (Instant::now(), self.wrk.requests()?, self.threads.serving_nanos()?);
        sleep(Duration::from_micros(self.random.u64(SLICE)));
        Ok(Slice {
            wall_nanos: began.elapsed().as_nanos() as u64,
            requests: self.wrk.requests()? - requests,
            cpu_nanos: self.threads.serving_nanos()? - cpu,
        })
    }

    /// One slice off and one on, in random order.
    fn pair(&mut self) -> Result<(Slice, Slice)> {
        let is_on_first = self.random.bool();
        let (first, second) = (self.slice(is_on_first)?, self.slice(!is_on_first)?);
        Ok(if is_on_first { (second, first) } else { (first, second) })
    }

    fn pairs(&mut self, name: &str, length: Duration) -> Result<Vec<Pair>> {
        self.threads = Threads::list()?;
        let (began, mut counts, mut pairs) = (Instant::now(), self.count()?, Vec::new());
        let (mut observed, mut observed_requests, mut reported) = (began, counts.requests, began);
        while began.elapsed() < length {
            let (off, on) = self.pair()?;
            let before = std::mem::replace(&mut counts, self.count()?);
            let background_nanos = counts.background_nanos - before.background_nanos;
            let requests_while_on = counts.requests - before.requests;
            pairs.push(Pair { off, on, background_nanos, requests_while_on });

            if self.is_on && observed.elapsed() >= OBSERVE_EVERY {
                self.tracer.observe(Phase::Switched, counts.requests - observed_requests)?;
                (observed, observed_requests) = (Instant::now(), counts.requests);
            }
            if reported.elapsed() >= PROGRESS_EVERY {
                let so_far = Estimate::of(&pairs).map(|it| it.change()).unwrap_or_default();
                eprintln!(
                    "{name}: {} of {} s, {so_far}",
                    began.elapsed().as_secs(),
                    length.as_secs()
                );
                reported = Instant::now();
            }
        }
        if Threads::list()? != self.threads {
            return Err("a thread started or ended, so some CPU time was not counted".into());
        }
        Ok(pairs)
    }
}

/// Pins this thread, and so the threads and programs that it starts, to one of the first two CPUs.
fn pin(index: usize) -> Result<()> {
    // Asked once, since a pinned thread is told only of its own CPU.
    static CPUS: std::sync::OnceLock<Vec<core_affinity::CoreId>> = std::sync::OnceLock::new();
    let cpus = CPUS.get_or_init(|| core_affinity::get_core_ids().unwrap_or_default());
    let is_pinned = cpus.len() >= 2 && core_affinity::set_for_current(cpus[index]);
    if is_pinned { Ok(()) } else { Err("--pin needs two CPUs".into()) }
}

/// The slices of one setup, and what its tracer says of them. Call it on the main thread.
pub fn measure(setup: &Setup, options: &Options) -> Result<(Vec<Pair>, String)> {
    eprintln!("{}: warming up", setup.name);
    if options.is_pinned {
        pin(0)?;
    }
    let mut builder = Builder::new_multi_thread();
    builder.enable_all().thread_name(SERVING);
    let (tracer, runtime) = (setup.start)(builder)?;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    runtime.spawn(axum::serve(listener, service::routes()).into_future());
    if options.is_pinned {
        pin(1)?;
    }

    let wrk = Wrk::start(address, options.length + Duration::from_secs(60))?;
    let (threads, random, zero) = (Threads::default(), fastrand::Rng::new(), Counts::default());
    let mut run = Run { tracer, wrk, threads, random, is_on: false, latest: zero, while_on: zero };
    run.warm_up()?;
    let pairs = run.pairs(setup.name, options.length)?;
    run.switch(false)?;
    run.wrk.finish()?;
    drop(runtime);
    Ok((pairs, run.tracer.finish(run.while_on.requests)?))
}
