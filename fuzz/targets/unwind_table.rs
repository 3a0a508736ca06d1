//! Any bytes as an `.eh_frame_hdr`, and as a function's prologue.

#![no_main]

use ftrace_sdk::fuzzing::scan;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for address in [0, usize::MAX] {
        let starts = scan::function_starts(input, address).unwrap_or_default();
        assert!(starts.len() <= input.len() / 8);
    }
    // The byte at this offset will be patched, so it must be a call's.
    if let Some((offset, _)) = scan::first_call(&Default::default(), input, 16) {
        assert_eq!(input[offset], 0xe8);
    }
});
