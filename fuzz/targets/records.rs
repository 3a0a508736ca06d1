//! Records of every kind, in any order and with any values, through every format.

#![no_main]

use ftrace_ring::fuzzing::{append, decode};
use libfuzzer_sys::arbitrary::{Result, Unstructured};

/// The first three words have small ids, so that records meet each other's calls and threads.
fn record(input: &mut Unstructured<'_>) -> Result<Vec<u32>> {
    let [kind_and_tid, id_and_depth, small, shift, len]: [u8; 5] = input.arbitrary()?;
    let value = (u64::from(small) << (shift % 38)) % (1 << 38);
    let number = u64::from(kind_and_tid % 16) << 60 | u64::from(kind_and_tid >> 6) << 38 | value;
    let depth = if id_and_depth >> 4 == 15 { 4095 } else { u32::from(id_and_depth >> 4) };
    let mut words = vec![u32::from(id_and_depth % 16) << 12 | depth];
    words.extend([number as u32, (number >> 32) as u32]);
    words.extend(ftrace_fuzz::words(input.bytes(usize::from(len % 32) * 4)?));
    Ok(words)
}

fn run(input: &mut Unstructured<'_>) -> Result<()> {
    let (settings, flags): ([u8; 3], u64) = input.arbitrary()?;
    let cpus = ftrace_ring::cpus().min(2);
    let (mut rings, mut dropped, mut time) = (vec![Vec::new(); cpus], vec![0; cpus], 0);
    while let (Ok(place), Ok(words)) = (input.arbitrary::<u8>(), record(input)) {
        if input.is_empty() {
            break;
        }
        let cpu = usize::from(place) % cpus;
        dropped[cpu] += u64::from(place >> 1 & 7 == 7);
        time += (1 << (3 * (place >> 4))) - 1;
        append(&mut rings[cpu], time, dropped[cpu], &words);
    }
    let trace = ftrace_sdk::fuzzing::trace(decode(rings), settings.map(usize::from), flags);
    ftrace_fuzz::render::check_all(&trace, usize::MAX);
    Ok(())
}

libfuzzer_sys::fuzz_target!(
    init: {
        ftrace_sdk::init();
        ftrace_fuzz::work();
    },
    |input: &[u8]| run(&mut Unstructured::new(input)).unwrap_or_default()
);
