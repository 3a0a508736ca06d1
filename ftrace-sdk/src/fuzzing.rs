//! What the targets in `fuzz/` reach private code through.

use ftrace_ring::{Records, Side};

pub use crate::closest::closest;
pub use crate::event::hist::Spec;
pub use crate::expr::glob::Glob;
pub use crate::expr::{Expr, number};
pub use crate::fs::apply_variable;
#[cfg(all(feature = "mcount", target_os = "linux", target_arch = "x86_64"))]
pub use crate::mcount::scan;
pub use crate::site::name::Parsed;

use crate::clock::Clock;
use crate::open_calls::Census;
use crate::options::{self, Options};
use crate::render::{FORMATS, Source, View};
use crate::tracer;

/// `records` in each format, by its suffix. The numbers choose the settings.
pub fn render(
    records: &Records,
    [tracer, clock, side]: [usize; 3],
    flags: u64,
) -> Vec<(&'static str, Vec<u8>)> {
    let rows = options::ALL.iter().enumerate();
    let options =
        rows.fold(Options::default(), |all, (bit, row)| all.with(row.flag, flags >> bit & 1 == 1));
    let clocks: Vec<_> = Clock::available().map(|(clock, _)| clock).collect();
    let (tracer, clock) = (tracer::ALL[tracer % tracer::ALL.len()], clocks[clock % clocks.len()]);
    let (view, side) = (View { tracer, options, clock }, [Side::Live, Side::Snapshot][side % 2]);
    let documents = FORMATS.iter().filter_map(|format| {
        let (records, census) = (records.clone(), Census::take(0, true));
        let mut document =
            (format.open)(Source { view, records, side, census, worst: None }).ok()?;
        let mut bytes = Vec::new();
        while document.fill(&mut bytes) {}
        Some((format.suffix, bytes))
    });
    documents.collect()
}
