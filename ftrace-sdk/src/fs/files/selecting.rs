//! Files that choose the tracer, and the threads, depths and durations that it records.

use ftrace_ring::Side;

use crate::control::Instance;
use crate::control::events::pattern::Pattern;
use crate::error::{Error, Quoted, Result};
use crate::fs::input::{Input, choose, decimal};
use crate::fs::row::{FileContext, Row, lines};
use crate::hook::tracer;
use crate::trigger::expr::number;

/// What a list of the function tracers' threads reads as when it is empty.
const NO_PID: &str = "no pid";
/// Linux gives no higher id.
const MAX_TID: u64 = 1 << 22;
const MAX_TIDS: usize = 65536;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("available_tracers", "What `current_tracer` takes.")
            .line(|_| tracer::available().map(|tracer| tracer.name).collect::<Vec<_>>().join(" ")),
        Row::new("current_tracer", "The tracer. Changing it empties the buffer.").line(|at| at.instance().tracer.name).sets(set_tracer),
        Row::new("tracing_on", "0 stops recording and keeps the buffer; 1 goes on.").line(|at| u8::from(at.ring().is_on())).acts(|at, input| {
            at.instance().buffer().switch(input.switch()?);
            Ok(())
        }),
        Row::new("max_graph_depth", "How many levels of calls a graph shows; 0 for all.")
            .line(|at| at.instance().max_depth)
            .sets(|at, input| input.number_up_to(u32::MAX.into()).map(|depth| at.instance_mut().max_depth = depth as u32)),
        Row::new("tracing_thresh", "Unless 0, graphs show only the ends of calls this long, and latency tracers keep any case this long: microseconds, or as in `20ms`.")
            .line(|at| micros(at.instance().threshold_nanos))
            .sets(|at, input| number::nanos(input.value("a time, such as 20ms")?, 1000).map(|nanos| at.instance_mut().threshold_nanos = nanos)),
        thread_list("set_ftrace_pid", "Trace functions only on these threads.", NO_PID, |instance| &instance.threads.only, |instance| &mut instance.threads.only),
        thread_list("set_ftrace_notrace_pid", "Trace no functions on these threads.", NO_PID, |instance| &instance.threads.never, |instance| &mut instance.threads.never),
    ]
}

/// A time in microseconds, with a fraction only if it has one.
pub fn micros(nanos: u64) -> String {
    let text = format!("{}.{:03}", nanos / 1000, nanos % 1000);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn set_tracer(at: &mut FileContext<'_>, input: &Input<'_>) -> Result<()> {
    let tracers = tracer::available().map(|tracer| (tracer, tracer.name));
    let chosen = choose(input.value("a tracer from available_tracers")?, "a tracer", tracers)?;
    if std::ptr::eq(chosen, at.instance().tracer) {
        return Ok(());
    }
    let latency = at.control.latency_for(at.index, chosen)?;
    let switch_events = |instance: &mut Instance, on| {
        let choice = instance.tracer.events.map(|word| (Pattern::new(word), on));
        instance.events.choose(choice.into_iter().collect(), true);
    };
    // The old tracer stops before the buffer is emptied, and the new one starts after.
    switch_events(at.instance_mut(), false);
    at.instance_mut().tracer = &tracer::NOP;
    at.control.publish();
    at.ring().clear(Side::Live, None);
    let instance = at.instance_mut();
    (instance.tracer, instance.latency) = (chosen, latency);
    switch_events(instance, true);
    Ok(())
}

/// A file of thread ids, which reads as `empty` when it has none.
pub fn thread_list(
    path: &str,
    help: &'static str,
    empty: &'static str,
    list: fn(&Instance) -> &Vec<u32>,
    list_mut: fn(&mut Instance) -> &mut Vec<u32>,
) -> Row {
    let text = move |at: &FileContext<'_>| match list(at.instance()) {
        tids if tids.is_empty() => lines(empty.lines()),
        tids => lines(tids),
    };
    Row::new(path, help).text(text).sets(move |at, input| {
        let mut tids = if input.append { list(at.instance()).clone() } else { Vec::new() };
        let text = input.text()?;
        for word in input.words()?.filter(|_| !text.eq_ignore_ascii_case(NO_PID)) {
            let tid = decimal(word).ok().filter(|&tid| tid < MAX_TID);
            let refusal = || {
                Error::invalid(format!("{} is not a thread's id; see saved_cmdlines", Quoted(word)))
                    .at_part(text, word)
            };
            tids.push(tid.ok_or_else(refusal)? as u32);
        }
        tids.sort_unstable();
        tids.dedup();
        if tids.len() > MAX_TIDS {
            return Err(Error::invalid(format!("the list can have {MAX_TIDS} threads")));
        }
        *list_mut(at.instance_mut()) = tids;
        Ok(())
    })
}
