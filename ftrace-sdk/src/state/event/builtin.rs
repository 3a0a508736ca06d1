//! The events of the `blk` tracer, which [`Blk`](crate::Blk) records.

use super::Tracepoint;
use crate::value::{Field, Kind};

const fn field(name: &'static str, kind: Kind) -> Field {
    Field { name, kind }
}

const REQUEST: [Field; 6] = [
    field("dev", Kind::Str),
    field("rwbs", Kind::Str),
    field("offset", Kind::Unsigned(8)),
    field("bytes", Kind::Unsigned(8)),
    field("time", Kind::Time),
    field("error", Kind::Signed(4)),
];

#[allow(unsafe_code)]
#[cfg_attr(not(feature = "off"), linkme::distributed_slice(super::EVENTS))]
pub static BLOCK_ISSUE: Tracepoint =
    Tracepoint::new("block", "block_rq_issue", REQUEST.split_at(4).0, None);

#[allow(unsafe_code)]
#[cfg_attr(not(feature = "off"), linkme::distributed_slice(super::EVENTS))]
pub static BLOCK_COMPLETE: Tracepoint =
    Tracepoint::new("block", "block_rq_complete", &REQUEST, None);
