//! `function_graph` into the default rings, which overwrite their oldest records.

use ftrace_sdk::{fs, trace_printk, traced};

use super::Tracer;
use crate::bodies::{AsyncBody, Body};

pub struct Ftrace;

#[traced]
#[inline(never)]
fn call<B: Body>(n: u64) -> u64 {
    B::run(n)
}

#[traced]
async fn async_call<B: AsyncBody>(polls: u64) {
    B::run::<Ftrace>(polls).await;
}

impl Tracer for Ftrace {
    const NAME: &str = "ftrace";
    const RECORDS_A_SPAN: u64 = 2;
    const SPANS_EACH_POLL: bool = true;

    fn switch(on: bool) {
        let tracer = if on { "function_graph" } else { "nop" };
        fs::write("current_tracer", tracer).expect("a known tracer");
    }

    fn count(work: &dyn Fn()) -> u64 {
        fs::write("trace", "").expect("the trace is cleared");
        work();
        (0..)
            .map_while(|cpu| fs::read_to_string(&format!("per_cpu/cpu{cpu}/stats")).ok())
            .filter_map(|stats| {
                stats.lines().next()?.strip_prefix("entries: ")?.parse::<u64>().ok()
            })
            .sum()
    }

    #[inline(always)]
    fn call<B: Body>(n: u64) -> u64 {
        call::<B>(n)
    }

    fn async_call<B: AsyncBody>(polls: u64) -> impl Future<Output = ()> {
        async_call::<B>(polls)
    }

    fn message(a: u64, b: u64) {
        trace_printk!("{a} of {b}");
    }
}
