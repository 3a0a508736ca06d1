//! Measures a round: the program's CPU time, and each site's calls in a sample of the ring's pages.

use std::time::Instant;

use ftrace_ring::SampleCursor;
use ftrace_ring::pages::Pages;

use super::cost::{self, NOTICE_WEIGHT, VALUES_WEIGHT};
use super::policy::{Round, SLOW, SiteSample};
use crate::record::{self, Body, End, Record};
use crate::state::site::{self, SiteId, State};
use crate::state::{buffer, clock, open_calls};
use crate::sys;

pub struct Meter {
    cursor: SampleCursor,
    /// The clocks at the round's start. CPU times are nanoseconds.
    began: Instant,
    process_cpu: Option<u64>,
    worker_cpu: Option<u64>,
    /// Where the sampled pages lie, from 0 to 1.
    phase: f64,
}

/// The time, and the process's CPU time.
fn clocks() -> (Instant, Option<u64>) {
    let clocks = (Instant::now(), sys::process_cpu_nanos());
    #[cfg(feature = "testing")]
    let clocks = crate::control::pause::without_pauses(clocks);
    clocks
}

/// The seconds from `then` to `now`, which becomes `then`.
fn advance(then: &mut Option<u64>, now: Option<u64>) -> Option<f64> {
    Some(now?.saturating_sub(std::mem::replace(then, now).or(now)?) as f64 / 1e9)
}

impl Meter {
    /// Begins a round. Call it on the background worker.
    pub fn new() -> Self {
        clock::calibrate();
        cost::record_nanos();
        let (cursor, worker_cpu) = (SampleCursor::default(), sys::thread_cpu_nanos(0));
        let mut meter =
            Self { cursor, began: Instant::now(), process_cpu: None, worker_cpu, phase: 0.0 };
        meter.skip();
        meter
    }

    /// Begins the round anew. The worker's own time so far still counts.
    pub fn skip(&mut self) {
        (self.began, self.process_cpu) = clocks();
        buffer::top().ring.sample(&mut self.cursor, 0, 0.0);
    }

    /// Ends the round and begins the next. It reads at most about `pages` pages.
    pub fn measure(&mut self, pages: usize) -> Round {
        /// Steps of this size never fall into a cycle with the program's work.
        const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
        self.phase = (self.phase + GOLDEN_RATIO).fract();
        let (ring, (now, process_cpu)) = (&buffer::top().ring, clocks());
        let seconds = (now - std::mem::replace(&mut self.began, now)).as_secs_f64();
        // Where the system does not tell, the program is taken to keep one CPU busy.
        let cpu = advance(&mut self.process_cpu, process_cpu).unwrap_or(seconds);
        let worker = advance(&mut self.worker_cpu, sys::thread_cpu_nanos(0)).unwrap_or(0.0);
        let sample = ring.sample(&mut self.cursor, pages, self.phase);

        let mut round = Round { seconds, cpu, worker, ..Round::default() };
        let sampled: u64 = sample.pages.iter().map(|page| count(page, &mut round)).sum();
        let scale = sample.written as f64 / sampled.max(1) as f64;
        let record_cost = scale * cost::record_nanos() / 1e9;
        round.other *= record_cost;
        round.unseen = 2.0 * (scale - 1.0).max(0.0) * cost::record_nanos() / 1e9;
        for (&id, site) in &mut round.sites {
            let Some(listed) = site::get(id) else { continue };
            let has_notices = listed.site.state().is_some_and(|state| state.has(State::NOTICED));
            // Of a poll's two records, only the exit has a notice.
            let notices = if has_notices { NOTICE_WEIGHT / 2.0 } else { 0.0 };
            site.cost += f64::from(site.records) * (cost::site_weight(listed) + notices);
            site.cost *= record_cost;
            site.calls *= scale;
        }
        round.is_blind =
            !ring.is_on() || sample.dropped > sample.written || sample.written > 0 && sampled == 0;
        round.has_records = sample.written + sample.dropped > 0;
        // A call that blocks is likelier to be caught while it runs than in the sample.
        let slow_since = clock::ticks().saturating_sub(clock::ticks_in((SLOW * 1e9) as u64));
        for call in open_calls::running(0, slow_since) {
            let site = round.sites.entry(call.site).or_default();
            (site.is_slow, site.is_outermost) = (true, site.is_outermost || call.depth == 0);
        }
        round
    }
}

/// Adds a page's records to `round`, with costs as weights. Gives how many there were.
fn count(page: &Pages, round: &mut Round) -> u64 {
    let seconds_per_tick = clock::nanos_in(1 << 32) as f64 / (1_u64 << 32) as f64 / 1e9;
    // The calls whose entries are in this page, and that are open on the thread `thread`.
    let (mut open, mut thread) = (Vec::<(u16, SiteId)>::new(), 0);
    let mut records = 0;
    for raw in page.iter() {
        records += 1;
        let Some(Record { tid, body, .. }) = record::decode(raw.words) else { continue };
        if std::mem::replace(&mut thread, tid) != tid {
            open.clear();
        }
        let (id, values) = match body {
            Body::Entry(entry) => (entry.site, entry.args),
            Body::Exit(exit) => (exit.site, exit.retval),
            Body::Function { site, args, .. } => (site, args),
            _ => {
                round.other += 1.0 + VALUES_WEIGHT;
                continue;
            }
        };
        let site: &mut SiteSample = round.sites.entry(id).or_default();
        site.records += 1;
        site.cost += if values.words().is_empty() { 0.0 } else { VALUES_WEIGHT };
        match body {
            Body::Entry(entry) => {
                site.calls += f64::from(entry.poll.is_none_or(|poll| poll.is_first));
                site.is_outermost |= entry.depth == 0;
                while open.pop_if(|(depth, _)| *depth >= entry.depth).is_some() {}
                let caller = open.last().filter(|(depth, _)| depth + 1 == entry.depth);
                caller.into_iter().for_each(|&(_, caller)| _ = site.callers.add(caller));
                open.push((entry.depth, id));
            }
            Body::Exit(exit) => {
                site.is_outermost |= exit.depth == 0;
                while open.pop_if(|(depth, _)| *depth >= exit.depth).is_some() {}
                if exit.end != End::Pending {
                    let ticks = exit.totals.map_or(exit.duration, |totals| totals.wall);
                    site.add_duration(ticks as f64 * seconds_per_tick);
                }
            }
            _ => site.calls += 1.0,
        }
    }
    records
}
