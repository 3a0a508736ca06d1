//! Measures how often `always_on()` finds a planted fault, and how often it invents one.
//!
//! ```sh
//! cargo run --release --example test-bed -- [--verbose] [SEED...]
//! ```
//!
//! Each seed takes about 80 seconds. `--verbose` prints each trial's summary.

mod fault;
mod request;
mod tasks;
#[cfg(test)]
mod tests;
mod threads;
mod trial;

use std::process::ExitCode;
use std::time::Duration;

use fastrand::Rng;

use crate::trial::{Score, Service, Trial, Verdict};

/// Each kind of fault is tried once in each of these ranges of milliseconds.
const SIZES: [(u64, u64); 4] = [(5, 15), (15, 40), (40, 110), (110, 300)];
/// How many requests of a trial have its fault: each of these once for each kind.
const FAULTY: [usize; 4] = [1, 2, 4, 8];
const REQUESTS: usize = 200;
/// How many requests each of the trials without a fault has.
const HEALTHY: [usize; 5] = [200, 200, 200, 200, 1500];

fn trials(seed: u64) -> Vec<Trial> {
    let (mut random, mut trials) = (Rng::with_seed(seed), Vec::new());
    for service in Service::ALL {
        let interval = Duration::from_millis(3);
        let healthy = Trial {
            service,
            seed,
            requests: REQUESTS,
            interval,
            fault: None,
            faulty: 0,
            spread: 0.0,
        };
        for &kind in service.kinds() {
            let mut counts = FAULTY;
            random.shuffle(&mut counts);
            for ((least, most), faulty) in SIZES.into_iter().zip(counts) {
                let size = Duration::from_millis(random.u64(least..most));
                let fault = Some(service.plant(kind, size, &mut random));
                let (seed, spread) = (random.u64(..), if random.bool() { 0.5 } else { 0.0 });
                trials.push(Trial { seed, fault, faulty, spread, ..healthy });
            }
        }
        trials.extend(HEALTHY.map(|requests| Trial { seed: random.u64(..), requests, ..healthy }));
    }
    trials
}

/// Prints a line on the trials that `is_chosen`, for each service.
fn print_row(title: &str, results: &[(Trial, Score)], is_chosen: impl Fn(&Trial) -> bool) {
    print!("{title:22}");
    for service in Service::ALL {
        let chosen = || results.iter().filter(|(it, _)| it.service == service && is_chosen(it));
        let count = |verdict| chosen().filter(|(_, score)| score.verdict == verdict).count();
        let [right, none, wrong] = [Verdict::Right, Verdict::NoCause, Verdict::Wrong].map(count);
        let others: usize = chosen().map(|(_, score)| score.other_causes).sum();
        let right_trees: usize = chosen().map(|(_, score)| score.right_trees).sum();
        let trees = format!("{right_trees}/{}", chosen().map(|(it, _)| it.faulty).sum::<usize>());
        match chosen().count() {
            0 => print!(" | {:35}", ""),
            _ => print!(" | {right:5} {none:5} {wrong:5} {others:7} {trees:>9}"),
        }
    }
    println!();
}

fn print_table(results: &[(Trial, Score)]) {
    println!("right, none, wrong: trials by whether the summary begins with the planted cause,");
    println!("                    gives no cause, or begins with another");
    println!("others: groups, first or not, with a cause that was not planted");
    println!("trees: faulty requests that were kept with the right cause line\n");
    println!("{:22} | {:35} | a thread for each request", "", "tokio");
    println!("{:22}{}", "", " | right  none wrong  others     trees".repeat(2));
    let mut kinds = Service::ALL.map(Service::kinds).concat();
    kinds.sort();
    kinds.dedup();
    for kind in kinds {
        print_row(&format!("{kind:?}"), results, |it| it.fault.is_some_and(|it| it.kind == kind));
    }
    println!();
    let millis = |trial: &Trial| {
        trial.fault.filter(|fault| fault.kind.has_size()).map(|it| it.size.as_millis() as u64)
    };
    for (least, most) in SIZES {
        let is_in_range = |it: &Trial| millis(it).is_some_and(|it| (least..most).contains(&it));
        print_row(&format!("{least} to {most} ms"), results, is_in_range);
    }
    println!();
    for faulty in FAULTY {
        print_row(&format!("{faulty} of {REQUESTS} requests"), results, |it| it.faulty == faulty);
    }
    println!();
    print_row("all faults", results, |it| it.fault.is_some());
    print_row("no fault", results, |it| it.fault.is_none());
}

fn main() -> ExitCode {
    let (flags, seeds): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|argument| argument == "--verbose");
    let Ok(mut seeds) = seeds.iter().map(|seed| seed.parse()).collect::<Result<Vec<u64>, _>>()
    else {
        eprintln!("usage: test-bed [--verbose] [SEED...], where a seed is a whole number");
        return ExitCode::FAILURE;
    };
    if seeds.is_empty() {
        seeds.push(1);
    }
    ftrace_sdk::always_on();
    let mut results = Vec::new();
    for trial in seeds.into_iter().flat_map(trials) {
        trial::forget();
        let score = trial.run(0);
        if !flags.is_empty() {
            println!("{:?}: {trial:?}\n{}", score.verdict, score.report);
        }
        results.push((trial, score));
    }
    print_table(&results);
    ExitCode::SUCCESS
}
