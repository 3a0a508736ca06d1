//! `ftrace mount`: the endpoint as a directory, through FUSE.

mod export;
mod filesystem;
mod inodes;
mod open;
mod pipe;
mod text;
mod writer;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use fuser::{Config, Errno, MountOption, Session};

use self::filesystem::Tracefs;
use crate::endpoint::{Endpoint, Error};
use crate::signals;

#[derive(clap::Args)]
pub struct Mount {
    /// An empty directory
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
}

impl Mount {
    pub fn run(&self, endpoint: Endpoint) -> Result<()> {
        let dir = self.dir.display();
        let mut entries = self.dir.read_dir().map_err(|error| match error.kind() {
            std::io::ErrorKind::NotConnected => {
                anyhow!("{dir} is left over from a mount that was killed; `umount {dir}` frees it")
            }
            _ => anyhow!("cannot mount on {dir}: {error}; give an empty directory"),
        })?;
        ensure!(entries.next().is_none(), "{dir} is not empty, and a mount would hide its files");
        drop(entries);

        signals::catch()?;
        let url = endpoint.url();
        let mut config = Config::default();
        config.mount_options = vec![MountOption::FSName("ftrace".into()), MountOption::NoExec];
        // The kernel does not wait for the release of a closed file, which is where `: > trace`
        // takes effect. A single thread handles requests in order, so the next command sees the effect.
        config.n_threads = Some(1);
        let mut session =
            Session::new(Tracefs::new(endpoint), &self.dir, &config).with_context(|| {
                format!("cannot mount on {dir}, which needs /dev/fuse, and root or fusermount3")
            })?;
        let mut unmounter = session.unmount_callable();
        let serving = thread::spawn(move || session.run());
        say!("{url} is mounted on {dir}; Ctrl-C unmounts it");

        while !serving.is_finished() {
            if signals::received().is_some() {
                // This detaches the directory even if it is in use. Open files fail once we exit.
                return unmounter.unmount().with_context(|| format!("cannot unmount {dir}"));
            }
            thread::sleep(Duration::from_millis(50));
        }
        serving.join().map_err(|_| anyhow!("the mount failed"))?.context("the mount failed")
    }
}

/// The errno for a failed request. FUSE cannot pass its message on, so that is printed here.
fn report(error: Error) -> Errno {
    say!("{error}");
    let Error::Refused { errno, .. } = error else { return Errno::EIO };
    match errno.as_str() {
        "EPERM" => Errno::EPERM,
        "ENOENT" => Errno::ENOENT,
        "E2BIG" => Errno::E2BIG,
        "EBADF" => Errno::EBADF,
        "ENOMEM" => Errno::ENOMEM,
        "EACCES" => Errno::EACCES,
        "EBUSY" => Errno::EBUSY,
        "EEXIST" => Errno::EEXIST,
        "ENODEV" => Errno::ENODEV,
        "ENOTDIR" => Errno::ENOTDIR,
        "EISDIR" => Errno::EISDIR,
        "EINVAL" => Errno::EINVAL,
        "ENOSPC" => Errno::ENOSPC,
        "ERANGE" => Errno::ERANGE,
        _ => Errno::EIO,
    }
}

/// As [`report`], for `Endpoint::copy`, whose local write can fail too.
fn report_copy(error: anyhow::Error) -> Errno {
    report(error.downcast().unwrap_or_else(|other| Error::Failed(format!("{other:#}"))))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
