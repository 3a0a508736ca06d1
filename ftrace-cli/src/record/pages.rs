//! Each CPU's raw pages, gathered on disk until they can go behind a header.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::dat::Header;
use super::drain::{self, Until};
use super::progress::Progress;
use crate::endpoint::Endpoint;

/// Seconds between fetches of the header, which is all there is if the program goes away.
const REFRESH: u32 = 5;

pub struct Pages<'a> {
    endpoint: &'a Endpoint,
    directory: &'a Path,
    header: Header,
}

impl<'a> Pages<'a> {
    pub fn new(endpoint: &'a Endpoint, directory: &'a Path) -> Result<Self> {
        Ok(Self { endpoint, directory, header: header(endpoint)? })
    }

    pub fn drain(&mut self, until: &Until, progress: &mut Progress) -> Result<()> {
        let endpoint = self.endpoint;
        let pipe = |cpu| {
            let (pipe, spool) = (format!("per_cpu/cpu{cpu}/trace_pipe_raw"), self.spool(cpu));
            // Opened each time, for there may be more CPUs than a process may have open files.
            move || {
                endpoint.copy(&pipe, &mut File::options().create(true).append(true).open(&spool)?)
            }
        };
        let pipes = endpoint.cpus()?.into_iter().map(pipe).collect();
        let mut seconds = 0;
        let drained = drain::run(endpoint, pipes, until, progress, || {
            seconds += 1;
            // Other readers can have the file refused for a while, which must not end the recording.
            if seconds % REFRESH == 0
                && let Ok(header) = header(endpoint)
            {
                self.header = header;
            }
        });
        // Only the last header names every thread and function that the pages mention.
        drained.and(header(endpoint).map(|header| self.header = header))
    }

    pub fn write(self, out: &mut impl Write) -> io::Result<()> {
        let page = self.header.page_size;
        let size = |cpu| match fs::metadata(self.spool(cpu)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            // An answer that broke off may end in part of a page.
            found => found.map(|spool| spool.len() / page * page),
        };
        let sizes = (0..self.header.cpus).map(size).collect::<io::Result<Vec<u64>>>()?;
        out.write_all(&self.header.with_sizes(&sizes))?;
        for (cpu, &size) in sizes.iter().enumerate().filter(|(_, size)| **size > 0) {
            io::copy(&mut io::Read::take(File::open(self.spool(cpu))?, size), out)?;
            fs::remove_file(self.spool(cpu))?;
        }
        Ok(())
    }

    fn spool(&self, cpu: usize) -> PathBuf {
        self.directory.join(format!("cpu{cpu}"))
    }
}

fn header(endpoint: &Endpoint) -> Result<Header> {
    Header::read(endpoint.open("trace.dat")?).context("cannot read the header of trace.dat")
}
