//! The stack tracer's files.

use super::filters::{self, ALL_ENABLED};
use crate::fs::file::File;
use crate::fs::row::{Row, lines};
use crate::hook::measure::deepest::{self, Deepest};
use crate::sys::stack::{WHY_UNNAMED, symbols};

pub fn rows() -> Vec<Row> {
    vec![
        Row::top("stack_tracer_enabled", "1 watches how deep the threads' stacks get.")
            .line(|at| u8::from(at.control.stack_tracer.is_on))
            .sets(|at, input| input.switch().map(|on| at.control.stack_tracer.is_on = on)),
        Row::top("stack_trace_filter", "The functions at which the stack is measured.")
            .listing(|at| filters::listing(&at.control.stack_tracer.filter, ALL_ENABLED))
            .sets(|at, input| {
                filters::edited(&at.control.stack_tracer.filter, input)
                    .map(|filter| at.control.stack_tracer.filter = filter)
            }),
        Row::top(
            "stack_max_size",
            "The deepest stack so far, in bytes. Write a size to start again from that.",
        )
        .opens(|_| Ok(|| File::text(lines([deepest::so_far().as_ref().map_or(0, max_size)]))))
        .acts(|_, input| {
            input.size(1).map(|size| deepest::restart(size.try_into().unwrap_or(usize::MAX)))
        }),
        Row::top("stack_trace", "That stack, with each frame's size. Write anything to forget it.")
            .opens(|at| {
                let is_on = at.control.stack_tracer.is_on;
                Ok(move || {
                    File::text(text(
                        &deepest::so_far().as_ref().map(frames).unwrap_or_default(),
                        is_on,
                    ))
                })
            })
            .acts(|_, _| {
                deepest::restart(0);
                Ok(())
            }),
    ]
}

/// The program's frames, each with the bytes in use from it outwards and its place in the code.
fn frames(deepest: &Deepest) -> Vec<(usize, String)> {
    let (addresses, depths): (Vec<usize>, Vec<usize>) = deepest.frames().unzip();
    let frame = |symbol: symbols::Symbol| {
        let place = match symbol.size {
            Some(size) => format!("{}+{:#x}/{size:#x}", symbol.name, symbol.offset),
            None => symbol.name,
        };
        Some((*depths.get(symbol.index)?, place))
    };
    symbols::callers(addresses.into_iter()).into_iter().filter_map(frame).collect()
}

fn max_size(deepest: &Deepest) -> usize {
    frames(deepest).first().map_or(0, |(depth, _)| *depth).max(deepest.floor)
}

fn text(frames: &[(usize, String)], is_on: bool) -> String {
    let heading = format!(
        "        Depth    Size   Location    ({} entries)\n        -----    ----   --------\n",
        frames.len()
    );
    if frames.is_empty() && !is_on {
        return heading + "#\n# The stack tracer is off. Write 1 to stack_tracer_enabled.\n#\n";
    }
    heading
        + &lines(frames.iter().enumerate().map(|(index, (depth, place))| {
            let size = depth.saturating_sub(frames.get(index + 1).map_or(0, |(outer, _)| *outer));
            format!("{index:3}) {depth:8}   {size:5}   {place}")
        }))
        + &lines(WHY_UNNAMED.map(|why| format!("# {why}")))
}
