//! Finds the calls of `mcount`. It goes by the unwind tables, which stripping leaves in place.

#![allow(unsafe_code)]

use std::ops::Range;
use std::{ptr, slice};

use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{InstDecoder, Opcode, Operand, RegSpec};

use super::patch::{self, CALL, LEN};
use super::table::{FrameKind, Instrumented};
use crate::sys::stack::image::{Image, Segment};

/// No prologue is longer, not even one that probes a large frame page by page.
const MAX_PROLOGUE: usize = 256;

/// The functions of `image` that call `hook`, by address. `None` if it has no table of functions.
pub fn instrumented(image: &Image, hook: usize) -> Option<Vec<Instrumented>> {
    let table = image.segments().iter().find(|segment| segment.is_unwind_table())?;
    let starts = function_starts(bytes(table), table.range.start)?;
    let decoder = InstDecoder::default();
    let mut found = Vec::new();
    for segment in image.segments().iter().filter(|segment| segment.is_code()) {
        let (text, Range { start: base, end: limit }) = (bytes(segment), segment.range.clone());
        let ends = starts.iter().copied().skip(1).chain([limit]);
        found.extend(starts.iter().zip(ends).filter_map(|(&start, end)| {
            let code = start..end.min(limit);
            let body = text.get(start.checked_sub(base)?..code.end.checked_sub(base)?)?;
            let (offset, frame) = first_call(&decoder, body, hook.wrapping_sub(start))?;
            // SAFETY: that is where the call was found.
            let opcode = unsafe { patch::Opcode::of_call(start + offset) };
            Some(Instrumented { code, opcode, frame })
        }));
    }
    Some(found)
}

fn bytes(segment: &Segment) -> &[u8] {
    let start = ptr::with_exposed_provenance(segment.range.start);
    // SAFETY: the segment is mapped and readable, and patching begins only after the scan.
    unsafe { slice::from_raw_parts(start, segment.range.len()) }
}

/// The addresses in the sorted table of an `.eh_frame_hdr` that lies at `address`.
pub fn function_starts(header: &[u8], address: usize) -> Option<Vec<usize>> {
    // Version 1, and the encodings that all linkers use: 32 bits, from the header's start.
    let [1, 0x1b, 0x03, 0x3b, _, _, _, _, rest @ ..] = header else { return None };
    let (count, table) = rest.split_first_chunk()?;
    let rows = table.as_chunks::<8>().0.get(..u32::from_le_bytes(*count) as usize)?;
    let start =
        |row: &[u8; 8]| address.wrapping_add_signed(i64::from_le_bytes(*row) as i32 as isize);
    Some(rows.iter().map(start).collect())
}

/// Where in `body` its first call is, if that goes to `target` bytes from the body's start.
pub fn first_call(decoder: &InstDecoder, body: &[u8], target: usize) -> Option<(usize, FrameKind)> {
    let register = |reg| Operand::Register { reg };
    let (mut end, mut is_linked, mut is_foreign) = (0, false, false);
    while end < MAX_PROLOGUE {
        let instruction = decoder.decode_slice(body.get(end..)?).ok()?;
        let is_second =
            end == 1 && body.first() == Some(&0x55) || end == 5 && body.starts_with(ENDBR_PUSH);
        end += instruction.len().to_const() as usize;
        match instruction.opcode() {
            Opcode::MOV if is_second => {
                is_linked = instruction.operand(0) == register(RegSpec::rbp())
                    && instruction.operand(1) == register(RegSpec::rsp());
            }
            Opcode::PUSH => is_foreign |= instruction.operand(0) == register(RegSpec::rsi()),
            Opcode::CALL => {
                let call = end.checked_sub(LEN)?;
                let &[CALL, a, b, c, d] = body.get(call..end)? else { return None };
                let reached = end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]) as isize);
                let frame = match (is_linked, is_foreign) {
                    (false, _) => FrameKind::Unlinked,
                    (true, true) => FrameKind::Foreign,
                    (true, false) => FrameKind::Ordinary,
                };
                return (reached == target).then_some((call, frame));
            }
            Opcode::RETURN | Opcode::JMP | Opcode::UD2 | Opcode::INT => return None,
            _ => {}
        }
    }
    None
}

/// `endbr64; push rbp`
const ENDBR_PUSH: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa, 0x55];

#[cfg(test)]
mod tests {
    use super::*;

    /// `push rbp; mov rbp, rsp`
    const LINK: &[u8] = &[0x55, 0x48, 0x89, 0xe5];
    const HOOK: usize = 0x1000;

    fn scan(prologue: &[&[u8]], target: usize) -> Option<(usize, FrameKind)> {
        let mut body = prologue.concat();
        body.push(CALL);
        body.extend((target as u32 - body.len() as u32 - 4).to_le_bytes());
        first_call(&InstDecoder::default(), &body, HOOK)
    }

    #[test]
    fn the_prologue_tells_the_kind_of_frame() {
        assert_eq!(scan(&[LINK], HOOK), Some((4, FrameKind::Ordinary)));
        assert_eq!(scan(&[&ENDBR_PUSH[..4], LINK], HOOK), Some((8, FrameKind::Ordinary)));
        assert_eq!(scan(&[&[0x50]], HOOK), Some((1, FrameKind::Unlinked)));
        assert_eq!(scan(&[LINK, &[0x56, 0x57]], HOOK), Some((6, FrameKind::Foreign)));
    }

    #[test]
    fn only_a_first_call_of_the_hook_is_a_site() {
        assert_eq!(scan(&[LINK], HOOK + 16), None);
        assert_eq!(scan(&[LINK, &[CALL, 0, 0, 0, 0]], HOOK), None);
        assert_eq!(scan(&[LINK, &[0x5d, 0xc3]], HOOK), None);
        // `movabs rax, ..`, whose operand holds the bytes of such a call.
        assert_eq!(scan(&[LINK, &[0x48, 0xb8, 0, 0, 0]], HOOK), None);
    }

    #[test]
    fn a_table_that_is_cut_short_or_of_another_kind_is_refused() {
        let header =
            [&[1, 0x1b, 3, 0x3b, 0, 0, 0, 0, 1, 0, 0, 0][..], &(-16i32).to_le_bytes(), &[9; 4]]
                .concat();
        assert_eq!(function_starts(&header, 100), Some(vec![84]));
        assert_eq!(function_starts(&header[..19], 100), None);
        assert_eq!(function_starts(&[&[2], &header[1..]].concat(), 100), None);
    }
}
