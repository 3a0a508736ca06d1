//! A small run of the test bed, with faults that are large enough to stand out on a busy machine.

use std::time::Duration;

use fastrand::Rng;

use crate::trial::{self, MAX_AT_ONCE, Score, Service, Trial, Verdict};

/// A machine that stalls can spoil any one trial. So one that fails is repeated alone, with half
/// the load and twice the fault, up to this many times.
const REPEATS: u32 = 4;

fn has_passed(trial: &Trial, score: &Score) -> bool {
    let expected = if trial.fault.is_some() { Verdict::Right } else { Verdict::NoCause };
    score.verdict == expected && score.right_trees == trial.faulty
}

fn trials() -> Vec<Trial> {
    let (mut random, mut trials) = (Rng::with_seed(1), Vec::new());
    for service in Service::ALL {
        let (size, interval) = (Duration::from_millis(300), Duration::from_millis(10));
        let faults = service.kinds().iter().map(|&kind| service.plant(kind, size, &mut random));
        for (fault, seed) in faults.map(Some).chain([None]).zip(0..) {
            let faulty = usize::from(fault.is_some());
            trials.push(Trial {
                service,
                seed,
                requests: 30,
                interval,
                fault,
                faulty,
                spread: 0.0,
            });
        }
    }
    trials
}

#[test]
fn each_planted_fault_comes_first_and_none_is_invented() {
    ftrace_sdk::always_on();
    for batch in trials().chunks(MAX_AT_ONCE) {
        trial::forget();
        let start = |(label, &trial): (usize, &Trial)| std::thread::spawn(move || trial.run(label));
        let running: Vec<_> = batch.iter().enumerate().map(start).collect();
        let scores: Vec<_> = running.into_iter().map(|thread| thread.join().unwrap()).collect();
        for (mut trial, mut score) in batch.iter().copied().zip(scores) {
            for _ in 0..REPEATS {
                if has_passed(&trial, &score) {
                    break;
                }
                println!("repeating {trial:?}\n{}", score.report);
                trial.interval *= 2;
                trial.fault.iter_mut().for_each(|fault| fault.size *= 2);
                trial::forget();
                score = trial.run(0);
            }
            assert!(has_passed(&trial, &score), "{trial:?}\n{}", score.report);
        }
    }
}
