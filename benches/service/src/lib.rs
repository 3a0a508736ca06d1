//! What a tracer adds to the CPU time of each request of the example service, under `wrk`.
//! docs/performance.md states the method. It runs only on Linux.

mod estimate;
mod ftrace;
mod options;
mod os;
#[allow(dead_code, reason = "only its routes are used")]
#[path = "../../../examples/service/main.rs"]
mod service;
mod slices;
mod wrk;

use std::process::ExitCode;

use tokio::runtime::{Builder, Runtime};

pub use crate::ftrace::SETUPS;
use crate::options::Options;

/// The result of any step. An error ends the run.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A tracer that is set up in this process.
pub trait Tracer {
    /// Starts or stops recording, and forgets nothing.
    ///
    /// # Errors
    /// If the tracer refuses.
    fn switch(&mut self, on: bool) -> Result<()>;

    /// Is told now and then how many requests have been served since the last time, and in which
    /// state. It is never called during a slice, and between slices only while the tracer is on.
    ///
    /// # Errors
    /// If the tracer has not recorded as it should.
    fn observe(&mut self, _phase: Phase, _requests: u64) -> Result<()> {
        Ok(())
    }

    /// Ends the tracer, after the service has ended, and says what it recorded. It was on for so
    /// many `requests`.
    ///
    /// # Errors
    /// If the tracer has not recorded as it should.
    fn finish(self: Box<Self>, requests: u64) -> Result<String>;
}

/// The state that a tracer has been in since it was last [observed](Tracer::observe).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Not yet steady.
    Settling,
    /// Off all the time.
    Off,
    /// On all the time.
    On,
    /// Switched off and on. Only the requests that were served while it was on are counted.
    Switched,
}

/// A tracer, and the runtime that the service is to run on.
pub type Started = (Box<dyn Tracer>, Runtime);

/// One row of the result.
#[derive(Clone, Copy)]
pub struct Setup {
    /// What selects it on the command line.
    pub name: &'static str,
    /// Sets the tracer up, and builds the runtime.
    pub start: fn(Builder) -> Result<Started>,
}

fn run(setups: &[Setup]) -> Result<()> {
    let options = Options::parse(std::env::args().skip(1), setups)?;
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its figures mean nothing.");
    }
    let mut table = String::from(
        "| Setup | CPU a request, µs: off; on | Change (95% interval) | Of that, in the background \
         | Requests a second: off; on |\n|---|---|---|---|---|\n",
    );
    let mut notes = String::new();
    for setup in &options.setups {
        let (pairs, note) =
            slices::measure(setup, &options).map_err(|error| format!("{}: {error}", setup.name))?;
        let estimate = estimate::Estimate::of(&pairs).ok_or("too few requests were served")?;
        eprintln!("{}: {}", setup.name, estimate.change());
        table += &format!("| {} | {estimate} |\n", setup.name);
        notes += &format!("\n{}: {} pairs of slices.{note}\n", setup.name, pairs.len());
    }
    let load = std::fs::read_to_string("/proc/loadavg")?;
    let load = load.split(' ').next().unwrap_or_default();
    println!("\n{table}{notes}\nLoad average at the end: {load}.");
    Ok(())
}

/// The whole program: measures those of `setups` that the command line names, or all.
pub fn main(setups: &[Setup]) -> ExitCode {
    run(setups)
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
