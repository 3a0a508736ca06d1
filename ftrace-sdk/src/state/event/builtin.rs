//! The events that the tracers themselves record.

use std::sync::OnceLock;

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

/// Events that only a tracer records, so that no file offers them.
#[derive(Clone, Copy)]
pub enum Own {
    Waking,
    Wakeup,
    PollBegin,
    PollEnd,
    SectionBegin,
    SectionEnd,
    Hwlat,
}

const BEGIN: &[Field] = &[field("at", Kind::Str)];
const END: &[Field] = &[field("at", Kind::Str), field("latency", Kind::Time)];
const SAMPLE: &[Field] = &[
    field("seqnum", Kind::Unsigned(8)),
    field("inner", Kind::Time),
    field("outer", Kind::Time),
    field("timestamp", Kind::Unsigned(8)),
    field("count", Kind::Unsigned(8)),
];
const END_FORMAT: &str = "at={0} latency={1:us}us";
const SAMPLE_FORMAT: &str = "#{0:<5} inner/outer(us): {1:4us}/{2:<5us} ts:{3:s} count:{4}";

/// In the order of [`Own`].
static OWN: [Tracepoint; 7] = [
    Tracepoint::new("latency", "waking", BEGIN, None),
    Tracepoint::new("latency", "wakeup", END, Some(|| END_FORMAT)),
    Tracepoint::new("latency", "poll_begin", BEGIN, None),
    Tracepoint::new("latency", "poll_end", END, Some(|| END_FORMAT)),
    Tracepoint::new("latency", "section_begin", BEGIN, None),
    Tracepoint::new("latency", "section_end", END, Some(|| END_FORMAT)),
    Tracepoint::new("latency", "hwlat", SAMPLE, Some(|| SAMPLE_FORMAT)),
];
static IDS: OnceLock<[Option<u32>; OWN.len()]> = OnceLock::new();

/// Gives the [`Own`] events their ids, before a tracer first needs them.
pub fn list_own() {
    IDS.get_or_init(|| {
        OWN.each_ref().map(|point| {
            super::add(point).inspect(|listed| listed.set_offered(false)).map(|listed| listed.id)
        })
    });
}

impl Own {
    pub fn id(self) -> Option<u32> {
        IDS.get()?[self as usize]
    }
}
