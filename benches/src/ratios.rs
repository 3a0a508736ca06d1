//! Timing on a noisy machine: the least of many short batches, taken in turns.

use std::time::Instant;

/// Enough calls to go twice round a default ring, so that no batch pays for its first page faults.
const WARM_UP: u64 = 200_000;
/// A batch turns many pages, and still fits between two interrupts now and then.
pub const BATCH: u64 = 10_000;
const BATCHES: usize = 20;

/// The least nanoseconds for one, over some batches of `run`.
pub fn least(run: impl Fn(u64)) -> f64 {
    run(WARM_UP);
    let batch = |_| {
        let began = Instant::now();
        run(BATCH);
        began.elapsed().as_secs_f64() * 1e9 / BATCH as f64
    };
    (0..BATCHES).map(batch).fold(f64::INFINITY, f64::min)
}

/// The least that `measure` gives for each of `cases`, which take turns for so many `rounds`.
pub fn in_turns<T>(cases: &[T], rounds: usize, measure: impl Fn(&T) -> f64) -> Vec<f64> {
    let mut best = vec![f64::INFINITY; cases.len()];
    for _ in 0..rounds {
        cases.iter().zip(&mut best).for_each(|(case, best)| *best = measure(case).min(*best));
    }
    best
}

/// As [`least`], on two CPUs at once: the slower of the two. `None` if there is only one.
pub fn least_on_two_cpus(run: fn(u64)) -> Option<f64> {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    let cpus = core_affinity::get_core_ids().filter(|cpus| cpus.len() >= 2)?;
    let (started, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
    // Each thread keeps calling from before the other's first batch until after its last.
    let meet = |count: &AtomicUsize| {
        count.fetch_add(1, Relaxed);
        while count.load(Relaxed) < 2 {
            run(1000);
        }
    };
    let measure = |cpu| {
        core_affinity::set_for_current(cpu);
        meet(&started);
        let nanos = least(run);
        meet(&finished);
        nanos
    };
    std::thread::scope(|scope| {
        let threads = [cpus[0], cpus[1]].map(|cpu| scope.spawn(move || measure(cpu)));
        threads
            .into_iter()
            .map(|thread| thread.join().ok())
            .try_fold(0.0, |slower: f64, nanos| Some(slower.max(nanos?)))
    })
}
