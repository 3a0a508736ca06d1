//! The file that a trace is saved to, and the format that its name asks for.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ftrace_format::Format;
use tempfile::TempDir;

use crate::sink::Sink;

/// The format that a file's extension asks for, in any letter case. Any other name means text.
pub fn format_of(path: &Path) -> Format {
    let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
    let suffix = format!(".{extension}").to_ascii_lowercase();
    Format::all().find(|format| format.suffix() == suffix).unwrap_or(Format::Text)
}

/// Where a trace is being saved. An older regular file of that name stays until it is finished.
pub struct Output {
    path: PathBuf,
    /// Next to the file if possible, since the draft is renamed from here and /tmp may be in memory.
    scratch: TempDir,
    /// False for standard output, a device or a link, which is written to directly.
    replaces: bool,
}

impl Output {
    pub fn new(path: &Path) -> Result<Self> {
        ensure!(!path.is_dir(), "{} is a directory; give -o a file's name", path.display());
        let replaces = !is_dash(path) && fs::symlink_metadata(path).map_or(true, |m| m.is_file());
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
        format_of(&self.path)
    }

    /// A directory for working files. It is removed when `self` is dropped.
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
            false if is_dash(&self.path) => Ok(Sink::stdout()),
            false => Sink::open(&self.path, self.to_string()),
        }
    }

    /// Moves a capture out of the scratch directory, to a free name that is like the output's.
    pub fn keep_capture(&self, capture: &Path) -> io::Result<PathBuf> {
        let stem = self.path.file_stem().unwrap_or_default().display();
        let directory = self.scratch().parent().unwrap_or(Path::new("."));
        let name = |number: u64| match number {
            0 => directory.join(format!("{stem}.ftrace")),
            _ => directory.join(format!("{stem}.{number}.ftrace")),
        };
        let free = (0..).map(name).find(|path| fs::symlink_metadata(path).is_err());
        let path = free.ok_or(io::ErrorKind::AlreadyExists)?;
        fs::rename(capture, &path).map(|()| path)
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
        if is_dash(&self.path) {
            f.write_str("standard output")
        } else {
            self.path.display().fmt(f)
        }
    }
}

/// Whether `path` stands for standard input or output.
pub fn is_dash(path: &Path) -> bool {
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
