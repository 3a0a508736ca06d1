//! Every recording case of one thread under Criterion, with the floor in the same run.

use std::time::{Duration, Instant};

use criterion::Criterion;
use ftrace_benches::cases::{CASES, Mode};

fn main() {
    let quick = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    let mut criterion = quick.configure_from_args();
    for case in CASES.iter().filter(|case| case.mode == Mode::OneThread) {
        case.prepare();
        criterion.bench_function(case.name, |bencher| {
            bencher.iter_custom(|count| {
                let began = Instant::now();
                (case.run)(count);
                began.elapsed()
            });
        });
    }
    criterion.final_summary();
}
