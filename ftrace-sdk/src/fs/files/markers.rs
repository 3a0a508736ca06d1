//! The files that record what is written to them.

use ftrace_ring::Refused;

use crate::error::{Errno, Error, Result};
use crate::fs::input::Input;
use crate::fs::row::{FileContext, Row};
use crate::hook::event::marker::{self, MAX_BYTES};
use crate::options::Flag;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("trace_marker", "Records the text that is written.").acts(text),
        Row::new(
            "trace_marker_raw",
            "Records the bytes that are written. The first four are an id.",
        )
        .acts(raw),
    ]
}

/// Text that is too long for one record continues in the next.
fn text(at: &mut FileContext<'_>, input: &Input<'_>) -> Result<()> {
    check(at)?;
    let line = input.bytes.strip_suffix(b"\n").unwrap_or(input.bytes);
    let mut rest = line.strip_suffix(b"\r").unwrap_or(line);
    loop {
        let continues_character =
            |end: &usize| rest.get(*end).is_some_and(|byte| byte & 0xc0 == 0x80);
        let end = (MAX_BYTES - 3..=MAX_BYTES)
            .rev()
            .find(|end| !continues_character(end))
            .unwrap_or(MAX_BYTES);
        let (piece, more) = rest.split_at(end.min(rest.len()));
        marker::text(at.instance().buffer(), piece).map_err(refusal)?;
        if more.is_empty() {
            return Ok(());
        }
        rest = more;
    }
}

fn raw(at: &mut FileContext<'_>, input: &Input<'_>) -> Result<()> {
    check(at)?;
    if !(4..=MAX_BYTES).contains(&input.bytes.len()) {
        return Err(Error::invalid(format!(
            "a raw marker is a 4-byte id and then data, {MAX_BYTES} bytes at most; this has {}",
            input.bytes.len()
        )));
    }
    marker::raw(at.instance().buffer(), input.bytes).map_err(refusal)
}

fn check(at: &FileContext<'_>) -> Result<()> {
    let takes_markers = at.instance().options.has(Flag::Markers);
    takes_markers
        .then_some(())
        .ok_or_else(|| Error::invalid("markers are turned off; write 1 to options/markers"))
}

fn refusal(refused: Refused) -> Error {
    Error::new(
        Errno::EBADF,
        match refused {
            Refused::Off => {
                "the marker was not recorded, as tracing is off; see tracing_on and tracing_cpumask"
            }
            Refused::Dropped => {
                "the marker was dropped, as the buffer is full; empty it, or write 1 to options/overwrite"
            }
        },
    )
}
