//! Writing to a file, a pipe or a terminal, without hanging past Ctrl-C if its reader has stalled.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::signals::interruptible;

/// An open destination. It is not buffered, and its errors name it.
pub struct Sink {
    name: String,
    /// `None` for standard output.
    file: Option<Arc<File>>,
    /// A regular file has no reader to stall, so a write to it is never abandoned.
    is_regular: bool,
    written: AtomicU64,
}

impl Sink {
    pub fn stdout() -> Self {
        let is_regular = fs::metadata("/dev/stdout").is_ok_and(|found| found.is_file());
        Self { name: "standard output".into(), file: None, is_regular, written: 0.into() }
    }

    /// Opens or creates `path`. Its old content stays until the first write, or [`Sink::finish`].
    pub fn open(path: &Path, name: String) -> io::Result<Self> {
        let path = path.to_owned();
        // Opening a FIFO blocks until it has a reader.
        let open = move || File::options().write(true).create(true).truncate(false).open(path);
        let file = interruptible(open).map_err(|error| named(&name, &error))?;
        let is_regular = file.metadata()?.is_file();
        Ok(Self { name, file: Some(Arc::new(file)), is_regular, written: 0.into() })
    }

    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    /// Returns the number of bytes written.
    pub fn finish(self) -> io::Result<u64> {
        self.truncate_if_unwritten().map_err(|error| named(&self.name, &error))?;
        Ok(self.written())
    }

    /// Fails if this is a pipe whose reader has left, without writing to it.
    pub fn check_reader(&self) -> io::Result<()> {
        if self.has_lost_reader() { Err(ErrorKind::BrokenPipe.into()) } else { Ok(()) }
    }

    #[cfg(unix)]
    fn has_lost_reader(&self) -> bool {
        use std::os::fd::AsFd;

        use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

        let stdout = io::stdout();
        let fd = self.file.as_ref().map_or(stdout.as_fd(), |file| file.as_fd());
        let mut fds = [PollFd::new(fd, PollFlags::POLLOUT)];
        let closed = PollFlags::POLLERR | PollFlags::POLLHUP;
        poll(&mut fds, PollTimeout::ZERO).is_ok()
            && fds[0].revents().is_some_and(|events| events.intersects(closed))
    }

    /// Here only a failed write shows that the reader has left.
    #[cfg(not(unix))]
    fn has_lost_reader(&self) -> bool {
        false
    }

    fn truncate_if_unwritten(&self) -> io::Result<()> {
        match &self.file {
            Some(file) if self.is_regular && self.written() == 0 => file.set_len(0),
            _ => Ok(()),
        }
    }

    fn write_some(&self, bytes: &[u8]) -> io::Result<usize> {
        self.truncate_if_unwritten()?;
        if self.is_regular {
            return write_to(self.file.as_deref(), bytes);
        }
        let (file, bytes) = (self.file.clone(), bytes.to_vec());
        interruptible(move || write_to(file.as_deref(), &bytes))
    }
}

impl Write for &Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.write_some(bytes).map_err(|error| named(&self.name, &error))?;
        self.written.fetch_add(len as u64, Relaxed);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_to(file: Option<&File>, bytes: &[u8]) -> io::Result<usize> {
    if let Some(mut file) = file {
        return file.write(bytes);
    }
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map(|()| bytes.len())
}

fn named(name: &str, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {name}: {error}"))
}

/// Writes to standard error. A closed or stalled terminal must not keep settings from being
/// restored, so failures are ignored.
pub fn write_stderr(text: String) {
    static IS_STALLED: AtomicBool = AtomicBool::new(false);
    if !IS_STALLED.load(Relaxed)
        && let Err(error) = interruptible(move || io::stderr().write_all(text.as_bytes()))
    {
        IS_STALLED.store(error.kind() == ErrorKind::TimedOut, Relaxed);
    }
}
