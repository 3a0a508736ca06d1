//! Any bytes as the header of a trace.dat, which `ftrace record` reads from the endpoint.

#![no_main]

// The command has no library to link to.
#[path = "../../ftrace-cli/src/record/dat.rs"]
mod dat;

/// Spares the fuzzer the fixed start: pages of 4 KiB, and two empty descriptions.
const START: &[u8] = b"\x17\x08\x44tracing6\0\0\x08\0\x10\0\0\
    header_page\0\0\0\0\0\0\0\0\0header_event\0\0\0\0\0\0\0\0\0";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for file in [input, &[START, input].concat()] {
        if let Ok(header) = dat::Header::read(file) {
            let written = header.with_sizes(&vec![header.page_size; header.cpus]);
            assert_eq!(written.len() as u64 % header.page_size, 0);
            assert_eq!(dat::Header::read(&*written).unwrap().cpus, header.cpus);
        }
    }
});
