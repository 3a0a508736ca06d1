//! The file that a trace is saved to, and the format that its name asks for.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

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

/// A trace in the making. An older file of its name stays until [`Output::finish`].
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

    /// Where to write the trace.
    pub fn draft(&self) -> PathBuf {
        self.scratch().join(format!("trace{}", self.format().suffix()))
    }

    /// Whether neither the draft nor a working file holds anything.
    pub fn is_empty(&self) -> io::Result<bool> {
        let sizes = self.scratch().read_dir()?.map(|entry| Ok(entry?.metadata()?.len()));
        Ok(sizes.sum::<io::Result<u64>>()? == 0)
    }

    /// Moves the draft to its place and tells its size.
    pub fn finish(&self) -> Result<Size> {
        self.move_draft().map(Size).with_context(|| format!("cannot write {self}"))
    }

    fn move_draft(&self) -> io::Result<u64> {
        let draft = self.draft();
        if self.replaces {
            let len = fs::metadata(&draft)?.len();
            return fs::rename(draft, &self.path).map(|()| len);
        }
        let mut out: Box<dyn Write> = if is_stdout(&self.path) {
            Box::new(io::stdout())
        } else {
            Box::new(File::create(&self.path)?)
        };
        let len = io::copy(&mut File::open(draft)?, &mut out)?;
        out.flush().map(|()| len)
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
