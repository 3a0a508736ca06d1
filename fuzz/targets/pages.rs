//! Any words as two CPUs' pages.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (first, second) = input.split_at(input.len() / 8 * 4);
    let records = ftrace_ring::fuzzing::decode([first, second].map(ftrace_fuzz::words).into());
    assert_eq!(records.iter().count(), records.len());
    assert!(records.iter().is_sorted_by_key(|record| record.time));
    assert!(records.bytes() <= input.len());
});
