//! Each kind of work under each tracer.

use crate::bodies::{Arithmetic, Await, Empty, Load, Stores, Suspend};
use crate::tracers::{Backbeat, Bare, Fastrace, Floor, Ftrace, Puffin, Tracer, Tracing};
use crate::work::{AsyncCall, Call, Message, REQUEST, Work};

/// One kind of work.
pub struct Row {
    /// What it is.
    pub name: &'static str,
    /// How it is run.
    pub mode: Mode,
    /// No tracer, the floor, ftrace, and then the others.
    pub cases: [Case; 7],
}

/// How a row is run.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Compiled in, and not recording.
    Off,
    /// Recording, with the collection timed.
    On,
    /// Recording, with the collection left out of the time.
    Uncollected,
    /// As `On`, on two CPUs at once.
    TwoThreads,
}

/// One kind of work under one tracer.
pub struct Case {
    /// The tracer's name.
    pub tracer: &'static str,
    /// How it is run.
    pub mode: Mode,
    /// Does it so many times.
    pub run: fn(u64),
    /// Collects what `run` has left.
    pub collect: fn(),
    switch: fn(bool),
    count: fn(&dyn Fn()) -> u64,
    records: u64,
}

impl Case {
    /// Switches the tracer on or off, as the case needs.
    pub fn prepare(&self) {
        (self.switch)(self.mode != Mode::Off);
    }

    /// Reads back what the tracer made of one request, and compares the count.
    fn check(&self, row: &str) -> Result<(), String> {
        self.prepare();
        let expected = if self.mode == Mode::Off { 0 } else { self.records * REQUEST };
        let found = (self.count)(&|| {
            (self.run)(REQUEST);
            (self.collect)();
        });
        if found == expected {
            return Ok(());
        }
        Err(format!("{row}: {} made {found} records, not {expected}", self.tracer))
    }
}

fn case<W: Work, T: Tracer>(mode: Mode) -> Case {
    let is_collected = matches!(mode, Mode::On | Mode::TwoThreads);
    Case {
        tracer: T::NAME,
        mode,
        run: if is_collected { W::repeat_and_collect::<T> } else { W::repeat::<T> },
        collect: T::collect,
        switch: T::switch,
        count: T::count,
        records: W::records::<T>(),
    }
}

fn row<W: Work>(name: &'static str, mode: Mode) -> Row {
    let cases = [
        case::<W, Bare>,
        case::<W, Floor>,
        case::<W, Ftrace>,
        case::<W, Tracing>,
        case::<W, Fastrace>,
        case::<W, Puffin>,
        case::<W, Backbeat>,
    ];
    Row { name, mode, cases: cases.map(|case| case(mode)) }
}

/// Every row, once each tracer has shown that it records all of its work, and none when off.
///
/// # Errors
/// Names the first case whose records do not add up.
pub fn checked_rows() -> Result<Vec<Row>, String> {
    let rows = vec![
        row::<Call<Empty>>("off", Mode::Off),
        row::<Call<Empty>>("on", Mode::On),
        row::<Call<Empty>>("on, collection not timed", Mode::Uncollected),
        row::<Call<Empty>>("two threads", Mode::TwoThreads),
        row::<AsyncCall<Suspend, 1>>("async call of one poll", Mode::On),
        row::<AsyncCall<Suspend, 2>>("async call of two polls", Mode::On),
        row::<AsyncCall<Await<Await<Suspend>>, 2>>("three nested async calls", Mode::On),
        row::<Message>("message", Mode::On),
        row::<Call<Arithmetic>>("arithmetic", Mode::On),
        row::<Call<Load>>("a load that misses", Mode::On),
        row::<Call<Stores>>("four stores that miss", Mode::On),
    ];
    for row in &rows {
        row.cases.iter().try_for_each(|case| case.check(row.name))?;
    }
    Ok(rows)
}
