//! Every recording case as a ratio to the floor, beside its target.
//!
//! `cargo bench --bench targets -- WORD` times only the cases whose names hold WORD.

use std::process::Command;

use ftrace_benches::cases::{CASES, Case, Target};
use ftrace_benches::ratios::{in_turns, least, least_on_two_cpus};
use ftrace_sdk::fs;

const ROUNDS: usize = 15;
/// Makes glibc leave restartable sequences off, so that the ring takes its portable writer.
const NO_RSEQ: (&str, &str) = ("GLIBC_TUNABLES", "glibc.pthread.rseq=0");

fn verdict(value: f64, limit: f64, unit: &str) -> String {
    format!(
        "{value:.2} of at most {limit} {unit}: {}",
        if value <= limit { "met" } else { "MISSED" }
    )
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let word = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let is_portable = fs::read_to_string("ring_mode")? == "atomic\n";
    let is_wanted = |(index, case): &(usize, &Case)| {
        *index < 2 || word.as_ref().is_none_or(|word| case.name.contains(word))
    };
    let cases: Vec<&Case> =
        CASES.iter().enumerate().filter(is_wanted).map(|(_, case)| case).collect();
    let nanos = in_turns(&cases, ROUNDS, |case| {
        case.prepare();
        least(case.run)
    });
    let of = |name| cases.iter().position(|case| case.name == name).map(|index| nanos[index]);
    let (bare, floor) = (nanos[0], nanos[1]);

    println!(
        "\nThe {} writer{:17} ns  x floor",
        if is_portable { "portable" } else { "rseq    " },
        ""
    );
    for (case, &nanos) in cases.iter().zip(&nanos) {
        let target = match case.target {
            _ if is_portable && case.name == "function_graph" => {
                verdict(nanos / floor, 1.6, "x floor")
            }
            _ if is_portable => String::new(),
            Target::None => String::new(),
            Target::OverBare(limit) => verdict(nanos - bare, limit, "ns over a bare call"),
            Target::Floors(limit) => verdict(nanos / floor, limit, "x floor"),
            Target::Over(other, limit) => of(other).map_or(String::new(), |base| {
                verdict((nanos - base) / floor, limit, &format!("x floor over {other}"))
            }),
        };
        println!("{:32} {nanos:6.1} {:8.2}  {target}", case.name, nanos / floor);
    }

    if let Some((graph, alone)) =
        cases.iter().zip(&nanos).find(|(case, _)| case.name == "function_graph")
    {
        graph.prepare();
        if let Some(nanos) =
            (0..ROUNDS).filter_map(|_| least_on_two_cpus(graph.run)).reduce(f64::min)
        {
            println!(
                "{:32} {nanos:6.1} {:8.2}  {}",
                "two threads on two CPUs",
                nanos / floor,
                verdict(nanos / alone, 1.1, "x one thread")
            );
        }
    }
    if word.is_none() && !is_portable {
        Command::new(std::env::current_exe()?)
            .arg("function")
            .env(NO_RSEQ.0, NO_RSEQ.1)
            .status()?;
    }
    Ok(())
}
