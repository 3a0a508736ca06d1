//! Any bytes as a capture file, and then through every format.

#![no_main]

use ftrace_format::Trace;

/// The lengths of the file's header and of a chunk's.
const HEADER: usize = 16;

/// Corrects each chunk's checksums, which would otherwise stop nearly every input at once.
fn with_valid_checksums(input: &[u8]) -> Vec<u8> {
    let (mut file, mut at) = (input.to_vec(), HEADER);
    while let Some((header, rest)) = file.get_mut(at..).and_then(<[u8]>::split_first_chunk_mut::<HEADER>) {
        let len = u32::from_le_bytes(header.as_chunks().0[1]) as usize;
        header[8..12].copy_from_slice(&crc32fast::hash(&rest[..len.min(rest.len())]).to_le_bytes());
        let own = crc32fast::hash(&header[..12]);
        header[12..].copy_from_slice(&own.to_le_bytes());
        at += HEADER + len;
    }
    file
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match Trace::open(std::io::Cursor::new(with_valid_checksums(input))) {
        Ok(trace) => ftrace_fuzz::render_all(&trace),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
