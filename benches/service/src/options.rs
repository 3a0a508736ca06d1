//! The command line.

use std::time::Duration;

use crate::Setup;

const SECONDS: u64 = 52;
const SECONDS_RANGE: std::ops::RangeInclusive<u64> = 2..=3600;

pub struct Options {
    /// How long each setup is switched off and on.
    pub length: Duration,
    /// Whether the service has one CPU to itself, and `wrk` another.
    pub is_pinned: bool,
    pub setups: Vec<Setup>,
}

impl Options {
    pub fn parse(mut words: impl Iterator<Item = String>, all: &[Setup]) -> Result<Self, String> {
        let names: Vec<&str> = all.iter().map(|setup| setup.name).collect();
        let usage = format!(
            "usage: [--seconds N] [--pin] [SETUP...]
  --seconds N  how long to measure each setup: {SECONDS_RANGE:?}, by default {SECONDS}
  --pin        give the service one CPU, and wrk another
  SETUP        {}",
            names.join(", ")
        );
        let mut options =
            Self { length: Duration::from_secs(SECONDS), is_pinned: false, setups: Vec::new() };
        while let Some(word) = words.next() {
            if word == "--pin" {
                options.is_pinned = true;
            } else if word == "--seconds" {
                let seconds = words.next().and_then(|number| number.parse().ok());
                let seconds = seconds.filter(|seconds| SECONDS_RANGE.contains(seconds));
                options.length = Duration::from_secs(seconds.ok_or(&usage)?);
            } else {
                let setup = all.iter().find(|setup| setup.name.eq_ignore_ascii_case(&word));
                options.setups.push(*setup.ok_or(&usage)?);
            }
        }
        if options.setups.is_empty() {
            options.setups = all.to_vec();
        }
        Ok(options)
    }
}
