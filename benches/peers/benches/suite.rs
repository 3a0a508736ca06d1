//! Every case under Criterion, a group for each kind of work.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use criterion::Criterion;
use ftrace_benches::ratios::BATCH;
use ftrace_peers::cases::{Case, Mode, checked_rows};

/// In batches, so that a tracer which holds its records until they are collected holds few.
fn time(case: &Case, count: u64) -> Duration {
    let batch = |first| {
        let began = Instant::now();
        (case.run)(BATCH.min(count - first));
        let elapsed = began.elapsed();
        if case.mode == Mode::Uncollected {
            (case.collect)();
        }
        elapsed
    };
    (0..count).step_by(BATCH as usize).map(batch).sum()
}

/// The slower of two threads that each do `count`.
fn time_two(case: &Case, count: u64) -> Duration {
    let start = Barrier::new(2);
    let time = || {
        // A thread's first record sets up its state.
        (case.run)(1);
        start.wait();
        time(case, count)
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(time);
        time().max(other.join().expect("the other thread ends"))
    })
}

fn main() -> Result<(), String> {
    let quick = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    let mut criterion = quick.configure_from_args();
    for row in checked_rows()? {
        let mut group = criterion.benchmark_group(row.name);
        let time = if row.mode == Mode::TwoThreads { time_two } else { time };
        for case in &row.cases {
            case.prepare();
            group.bench_function(case.tracer, |bencher| {
                bencher.iter_custom(|count| time(case, count))
            });
        }
        group.finish();
    }
    criterion.final_summary();
    Ok(())
}
