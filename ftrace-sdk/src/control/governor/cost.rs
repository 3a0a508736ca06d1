//! What a record is estimated to cost the program. Hooks do not time themselves.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::state::clock;
use crate::state::site::{Listed, SITES, SiteId};

/// In a service a record costs two to three times what it does in a tight loop, since the tracer's
/// code and data have left the caches. That does not grow with a slow clock, so it has a limit.
const COLD_FACTOR: f64 = 3.0;
const MAX_COLD_NANOS: f64 = 30.0;
/// Stands in for the measurement if there is no memory for it.
const USUAL_TIGHT_NANOS: f64 = 15.0;

/// The bits of the `f64` that [`record_nanos`] gives, or zero.
static RECORD_NANOS: AtomicU64 = AtomicU64::new(0);

pub fn known_record_nanos() -> Option<f64> {
    Some(RECORD_NANOS.load(Relaxed)).filter(|&bits| bits != 0).map(f64::from_bits)
}

/// The cost of a plain entry or exit. The first call measures it, which takes about 100 µs.
pub fn record_nanos() -> f64 {
    known_record_nanos().unwrap_or_else(|| {
        let tight = tight_loop_nanos().unwrap_or(USUAL_TIGHT_NANOS).max(1.0);
        let nanos = (tight * COLD_FACTOR).min(tight + MAX_COLD_NANOS);
        RECORD_NANOS.store(nanos.to_bits(), Relaxed);
        nanos
    })
}

/// The least time in which a record is stamped and written, to a ring that nothing reads.
fn tight_loop_nanos() -> Option<f64> {
    const BATCH: u32 = 200;
    static SCRATCH: ftrace_ring::Buffer = ftrace_ring::Buffer::new();
    let batch = |_| {
        let start = Instant::now();
        (0..BATCH)
            .for_each(|n| _ = black_box(SCRATCH.writer().write_fixed(clock::ticks, |_| [n; 3])));
        start.elapsed()
    };
    let least = SCRATCH.resize(None, 8 << 10).ok().and_then(|()| (0..10).map(batch).min());
    SCRATCH.release();
    Some(least?.as_secs_f64() * 1e9 / f64::from(BATCH))
}

/// Whether the site is a span of the crate `tracing`.
pub fn is_span(listed: &Listed) -> bool {
    listed.site.info.is_async
        && listed.id != SiteId::SPAWNED
        && !SITES.as_ptr_range().contains(&std::ptr::from_ref(listed.site))
}

/// How many plain records one of this site's costs as much as, going by the benchmarks.
pub fn site_weight(listed: &Listed) -> f64 {
    let info = &listed.site.info;
    match () {
        () if is_span(listed) => 2.5,
        () if info.address != 0 => 1.5,
        () if info.is_async => 1.3,
        () => 1.0,
    }
}

/// What captured values or an event's fields add to a record's weight.
pub const VALUES_WEIGHT: f64 = 0.5;
/// What a notice for the background worker adds.
pub const NOTICE_WEIGHT: f64 = 1.0;
