//! The global recorder with its default rings, which overwrite their oldest records. A span's two
//! events hold its id and no more.

use backbeat::record::RecordView;
use backbeat::wire::DumpReader;
use backbeat::zerocopy::{Immutable, IntoBytes};
use backbeat::{Event, global};

use super::Tracer;
use crate::bodies::{AsyncBody, Body};

#[derive(Event, IntoBytes, Immutable)]
#[event(namespace = "peers", span = enter)]
#[repr(C)]
struct Enter {
    #[event(span_id)]
    span: u64,
}

#[derive(Event, IntoBytes, Immutable)]
#[event(namespace = "peers", span = exit)]
#[repr(C)]
struct Exit {
    #[event(span_id)]
    span: u64,
}

#[derive(Event, IntoBytes, Immutable)]
#[event(namespace = "peers")]
#[repr(C)]
struct Pair {
    a: u64,
    b: u64,
}

pub struct Backbeat;

#[inline(always)]
fn span() -> impl Sized {
    global::recorder().enter(|span| Enter { span }, |span| Exit { span })
}

/// The time of each record in a dump.
fn timestamps() -> Vec<u64> {
    let dump = global::recorder().dump(backbeat::registry::schemas(), [], [], "");
    let mut timestamps = Vec::new();
    for shard in DumpReader::new(dump).and_then(|dump| dump.shards()).expect("its own dump") {
        backbeat::ring::walk(
            &shard.region,
            shard.head as usize,
            shard.capacity as usize,
            |bytes| {
                RecordView::parse(&bytes).map(|record| timestamps.push(record.ts_nanos)).is_some()
            },
        );
    }
    timestamps
}

impl Tracer for Backbeat {
    const NAME: &str = "backbeat";
    const RECORDS_A_SPAN: u64 = 2;
    const SPANS_EACH_POLL: bool = false;

    fn switch(on: bool) {
        global::recorder().set_enabled(on);
    }

    fn count(work: &dyn Fn()) -> u64 {
        let before = timestamps().into_iter().max();
        work();
        timestamps().into_iter().filter(|&time| Some(time) > before).count() as u64
    }

    #[inline(never)]
    fn call<B: Body>(n: u64) -> u64 {
        let _span = span();
        B::run(n)
    }

    async fn async_call<B: AsyncBody>(polls: u64) {
        let _span = span();
        B::run::<Self>(polls).await;
    }

    fn message(a: u64, b: u64) {
        global::record(&Pair { a, b });
    }
}
