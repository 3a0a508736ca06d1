//! The load: `wrk`, with one thread and 32 connections.

use std::io::Read;
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::{Result, os};

const CONNECTIONS: u64 = 32;

/// A running `wrk`, which ends when this is dropped.
pub struct Wrk(Child);

impl Wrk {
    /// It ends by itself after `limit`, in case this process is killed.
    pub fn start(service: SocketAddr, limit: Duration) -> Result<Self> {
        let child = Command::new("wrk")
            .args(["--threads=1", &format!("--connections={CONNECTIONS}"), "--timeout=30s"])
            .arg(format!("--duration={}s", limit.as_secs()))
            .arg(format!("http://{service}/orders/1"))
            .stdout(Stdio::piped())
            .spawn();
        Ok(Self(child.map_err(|error| format!("cannot run wrk: {error}"))?))
    }

    /// How many requests it has sent. Each takes one `write`, and the kernel counts those. So the
    /// service needs no counter, which would add to the time that is measured.
    pub fn requests(&self) -> Result<u64> {
        let path = format!("/proc/{}/io", self.0.id());
        let text = std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
        let writes = text.lines().find_map(|line| line.strip_prefix("syscw: "));
        Ok(writes.ok_or("the kernel does not count writes")?.parse()?)
    }

    /// Ends it. Fails if a request failed, or if its own count differs from [`Self::requests`].
    pub fn finish(mut self) -> Result<()> {
        os::interrupt(&self.0);
        let mut report = String::new();
        self.0.stdout.take().ok_or("wrk has no output")?.read_to_string(&mut report)?;
        let answered = report.lines().find_map(|line| line.split_once(" requests in "));
        let answered = answered.and_then(|(count, _)| count.trim().parse::<u64>().ok());
        if answered.is_none() || report.contains("Socket errors") || report.contains("Non-2xx") {
            return Err(format!("some requests failed:\n{report}").into());
        }
        // Some requests were unanswered at the end, and the report took a few writes too.
        match self.requests() {
            Ok(sent) if answered.is_some_and(|it| it.abs_diff(sent) > 2 * CONNECTIONS) => {
                Err(format!("wrk made {sent} writes, which is not one a request:\n{report}").into())
            }
            // Only root may read the counts of a process that has ended.
            _ => Ok(()),
        }
    }
}

impl Drop for Wrk {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
