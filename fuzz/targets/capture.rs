//! Any bytes as a capture file, and then through every format and report.

#![no_main]

use std::io::Cursor;
use std::sync::LazyLock;

use ftrace_format::Trace;
use ftrace_fuzz::render::{check_all, check_diff, within};
use libfuzzer_sys::fuzzer_mutate;

/// The lengths of the file's header and of a chunk's.
const HEADER: usize = 16;
/// Reading may take this much memory, and so many bytes more for each byte of the file.
const BASE_MEMORY: usize = 4 << 20;
const MEMORY_PER_BYTE: usize = 128;

/// What each input is compared with.
static OTHER: LazyLock<Trace> = LazyLock::new(|| {
    Trace::open(Cursor::new(include_bytes!("../../ftrace-format/captures/v1/graph.ftrace")))
        .unwrap()
});

/// Corrects each chunk's checksums, which would otherwise stop nearly every input at once.
fn with_valid_checksums(input: &[u8]) -> Vec<u8> {
    let (mut file, mut at) = (input.to_vec(), HEADER);
    while let Some((header, rest)) =
        file.get_mut(at..).and_then(<[u8]>::split_first_chunk_mut::<HEADER>)
    {
        let len = payload_len(header);
        header[8..12].copy_from_slice(&crc32fast::hash(&rest[..len.min(rest.len())]).to_le_bytes());
        let own = crc32fast::hash(&header[..12]);
        header[12..].copy_from_slice(&own.to_le_bytes());
        at += HEADER + len;
    }
    file
}

fn payload_len(header: &[u8; HEADER]) -> usize {
    u32::from_le_bytes(header.as_chunks().0[1]) as usize
}

/// The file's header, and then each chunk with its header. The last may be cut short.
fn split(file: &[u8]) -> Vec<Vec<u8>> {
    let (mut parts, mut rest, mut len) = (Vec::new(), file, HEADER);
    while !rest.is_empty() {
        let part;
        (part, rest) = rest.split_at(len.min(rest.len()));
        parts.push(part.to_vec());
        len = HEADER + rest.first_chunk().map_or(0, payload_len);
    }
    parts
}

/// Mutates a chunk's payload, and corrects its length.
fn mutate_payload(chunk: &mut Vec<u8>) {
    let len = chunk.len() - HEADER;
    chunk.resize(chunk.len() + 64, 0);
    let len = fuzzer_mutate(&mut chunk[HEADER..], len, len + 64);
    chunk.truncate(HEADER + len);
    chunk[4..8].copy_from_slice(&(len as u32).to_le_bytes());
}

// A byte that is inserted or removed at random would put all later chunks out of frame. So most
// mutations change one payload, or remove, repeat or move a whole chunk.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut parts = split(&data[..size]);
    let [how, first, second, _] = seed.to_le_bytes().map(usize::from);
    let chunks = parts.len().saturating_sub(1).max(1);
    let (first, second) = (1 + first % chunks, 1 + second % chunks);
    match how % 16 {
        _ if parts.get(first).is_none_or(|chunk| chunk.len() < HEADER) => {
            return fuzzer_mutate(data, size, max_size);
        }
        0..3 => return fuzzer_mutate(data, size, max_size),
        3 => drop(parts.remove(first)),
        4 => parts.insert(second, parts[first].clone()),
        5 => parts.swap(first, second),
        _ => mutate_payload(&mut parts[first]),
    }
    let file = parts.concat();
    let size = file.len().min(max_size);
    data[..size].copy_from_slice(&file[..size]);
    size
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (file, memory) = (with_valid_checksums(input), BASE_MEMORY + MEMORY_PER_BYTE * input.len());
    match within(memory, || Trace::open(Cursor::new(file))) {
        Ok(trace) => {
            check_all(&trace, memory);
            let [old, new] =
                if input.len().is_multiple_of(2) { [&trace, &OTHER] } else { [&*OTHER, &trace] };
            check_diff(old, new, memory);
        }
        Err(error) => assert!(!error.to_string().contains("memory"), "{error}"),
    }
});
