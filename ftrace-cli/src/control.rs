//! `ftrace reset` and `ftrace snapshot`.

use anyhow::{Result, ensure};

use crate::endpoint::{Endpoint, Target};
use crate::show;

#[derive(clap::Args)]
pub struct Reset {
    /// With -B, remove the instance
    #[arg(short, long)]
    delete: bool,
}

impl Reset {
    pub fn run(&self, target: &Target) -> Result<()> {
        let top = target.connect()?.top();
        let Some(path) = target.instance_path() else {
            ensure!(!self.delete, "-d removes an instance; name it with -B");
            return Ok(top.write("reset", "1")?);
        };
        // An instance has no `reset`, so it is removed and created again.
        top.rmdir(&path)?;
        if !self.delete {
            top.mkdir(&path)?;
        }
        Ok(())
    }
}

#[derive(clap::Args)]
#[group(multiple = false)]
#[command(after_help = "With none of -s, -r and -f, it prints the snapshot.")]
pub struct Snapshot {
    /// Take a snapshot: keep the buffer, and go on recording in an empty one
    #[arg(short = 's', long)]
    take: bool,
    /// Empty the snapshot
    #[arg(short, long)]
    reset: bool,
    /// Free the snapshot's memory
    #[arg(short, long)]
    free: bool,
    /// Print only this CPU's records
    #[arg(short, long)]
    cpu: Option<usize>,
}

impl Snapshot {
    pub fn run(&self, endpoint: &Endpoint) -> Result<()> {
        match [(self.free, "0"), (self.take, "1"), (self.reset, "2")].iter().find(|flag| flag.0) {
            Some((_, value)) => Ok(endpoint.write("snapshot", value)?),
            None => show::print(endpoint, &show::on_cpu(self.cpu, "snapshot")),
        }
    }
}
