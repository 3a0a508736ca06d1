//! Private items that the targets in `fuzz/` need.

use ftrace_format::Trace;
use ftrace_format::trace::Origin;
use ftrace_ring::Records;

pub use crate::error::closest::closest;
pub use crate::fs::apply_variable;
#[cfg(all(feature = "mcount", target_os = "linux", target_arch = "x86_64"))]
pub use crate::mcount::scan;
pub use crate::state::site::name::Parsed;
pub use crate::trigger::expr::glob::Glob;
pub use crate::trigger::expr::{Expr, number};
pub use crate::trigger::hist::Spec;

use crate::hook::tracer;
use crate::options::{self, Options};
use crate::read::{self, ReadSettings};
use crate::state::clock::Clock;
use crate::state::open_calls::OpenCallList;

/// `records` as a trace of this program. The numbers choose the settings.
pub fn trace(records: Records, [tracer, clock, side]: [usize; 3], flags: u64) -> Trace {
    let rows = options::ALL.iter().enumerate();
    let options =
        rows.fold(Options::default(), |all, (bit, row)| all.with(row.flag, flags >> bit & 1 == 1));
    let tracers: Vec<_> = tracer::available().collect();
    let clocks: Vec<_> = Clock::available().map(|(clock, _)| clock).collect();
    let (tracer, clock) = (tracers[tracer % tracers.len()], clocks[clock % clocks.len()]);
    let view = ReadSettings { tracer, options, clock };
    let mut header = view.header([Origin::Buffer, Origin::Snapshot][side % 2]);
    header.open_calls = (side % 2 == 0).then(|| view.open_calls(&OpenCallList::take(0, true)));
    read::trace(header, records)
}
