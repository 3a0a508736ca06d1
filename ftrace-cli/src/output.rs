//! The file that a trace is saved to, and the format that its name asks for.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::sink::Sink;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Dat,
    Json,
    Folded,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        match path.extension().and_then(OsStr::to_str).map(str::to_ascii_lowercase).as_deref() {
            Some("dat") => Self::Dat,
            Some("json") => Self::Json,
            Some("folded") => Self::Folded,
            _ => Self::Text,
        }
    }

    /// What follows `trace` or `snapshot` in the name of the endpoint's file.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Text => "",
            Self::Dat => ".dat",
            Self::Json => ".json",
            Self::Folded => ".folded",
        }
    }
}

/// Where a trace is being saved. An older regular file of that name stays until it is finished.
pub struct Output {
    path: PathBuf,
    /// Beside the file where that is possible: it is renamed from here, and /tmp may be memory.
    scratch: TempDir,
    /// Standard output, a device or a link is written through, not replaced.
    replaces: bool,
}

impl Output {
    pub fn new(path: &Path) -> Result<Self> {
        ensure!(!path.is_dir(), "{} is a directory; give -o a file's name", path.display());
        let replaces = !is_stdout(path) && fs::symlink_metadata(path).map_or(true, |m| m.is_file());
        let mut builder = tempfile::Builder::new();
        builder.prefix(".ftrace-");
        let scratch = match std::path::absolute(path)?.parent() {
            Some(directory) if replaces => {
                ensure!(directory.is_dir(), "there is no directory {}", directory.display());
                builder.tempdir_in(directory)
            }
            _ => builder.tempdir(),
        };
        let scratch = scratch.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path: path.to_owned(), scratch, replaces })
    }

    pub fn format(&self) -> Format {
        Format::of(&self.path)
    }

    /// A directory for working files, which goes with `self`.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// The temporary file that holds the trace until it is finished.
    pub fn draft(&self) -> PathBuf {
        self.scratch().join(format!("trace{}", self.format().suffix()))
    }

    /// Opens the draft, or else the destination itself, so that a failure there is seen at once.
    pub fn open(&self) -> io::Result<Sink> {
        match self.replaces {
            true => Sink::open(&self.draft(), self.to_string()),
            false if is_stdout(&self.path) => Ok(Sink::stdout()),
            false => Sink::open(&self.path, self.to_string()),
        }
    }

    /// Whether nothing has been written to `sink` or to a working file.
    pub fn is_empty(&self, sink: &Sink) -> io::Result<bool> {
        let sizes = self.scratch().read_dir()?.map(|entry| Ok(entry?.metadata()?.len()));
        Ok(sink.written() + sizes.sum::<io::Result<u64>>()? == 0)
    }

    /// Completes a trace that was written to the result of [`Output::open`], and returns its size.
    pub fn finish(&self, sink: Sink) -> Result<Size> {
        let len = sink.finish()?;
        if self.replaces { self.finish_draft() } else { Ok(Size(len)) }
    }

    /// Moves the draft to the destination, and returns its size.
    pub fn finish_draft(&self) -> Result<Size> {
        let draft = self.draft();
        if self.replaces {
            let len = fs::metadata(&draft)?.len();
            fs::rename(draft, &self.path).with_context(|| format!("cannot write {self}"))?;
            return Ok(Size(len));
        }
        let sink = self.open()?;
        io::copy(&mut io::BufReader::with_capacity(64 << 10, File::open(draft)?), &mut &sink)?;
        self.finish(sink)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if is_stdout(&self.path) {
            f.write_str("standard output")
        } else {
            self.path.display().fmt(f)
        }
    }
}

fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// A number of bytes, printed in a fitting unit.
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)].iter().find(|u| self.0 >= u.1)
        {
            Some((unit, bytes)) => write!(f, "{:.1} {unit}", self.0 as f64 / *bytes as f64),
            None => write!(f, "{} bytes", self.0),
        }
    }
}
