//! The inode numbers of the endpoint's paths.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::time::SystemTime;

use fuser::{Errno, FileAttr, FileType, INodeNo};
use nix::unistd::{getgid, getuid};

use super::export::{self, is_export};
use crate::endpoint::Mode;

/// A path keeps its number while the mount lasts, unless it is [retired](Inodes::retire).
pub struct Inodes {
    /// By number, from 1. The mode is that of the last lookup.
    nodes: Vec<(String, Mode)>,
    numbers: HashMap<String, INodeNo>,
    mounted: SystemTime,
}

impl Inodes {
    pub fn new() -> Self {
        let mut inodes =
            Self { nodes: Vec::new(), numbers: HashMap::new(), mounted: SystemTime::now() };
        inodes.number("");
        inodes
    }

    pub fn number(&mut self, path: &str) -> INodeNo {
        *self.numbers.entry(path.to_owned()).or_insert_with(|| {
            self.nodes.push((path.to_owned(), Mode::Directory));
            INodeNo(self.nodes.len() as u64)
        })
    }

    /// Makes the next lookup of this inode's path return a new inode.
    pub fn retire(&mut self, ino: INodeNo, path: &str) {
        if self.numbers.get(path) == Some(&ino) {
            self.numbers.remove(path);
        }
    }

    /// Stores the result of a lookup, and returns the attributes to reply with.
    pub fn found(&mut self, path: &str, mode: Mode) -> Result<FileAttr, Errno> {
        let ino = self.number(path);
        self.nodes[ino.0 as usize - 1].1 = mode;
        // `stat` asks again, so only `sendfile` and `splice` see this size. With 0, the kernel would
        // tell them that the file is empty. With 1 they reach our `read`, which refuses them.
        let size = if is_export(path, mode) { export::UNKNOWN_SIZE } else { 1 };
        Ok(FileAttr { size, ..self.attributes(ino)? })
    }

    pub fn get(&self, ino: INodeNo) -> Result<(String, Mode), Errno> {
        self.nodes.get((ino.0 as usize).wrapping_sub(1)).cloned().ok_or(Errno::ENOENT)
    }

    pub fn child(&self, parent: INodeNo, name: &OsStr) -> Result<String, Errno> {
        let (parent, _) = self.get(parent)?;
        let name = name.to_str().ok_or(Errno::ENOENT)?;
        Ok(if parent.is_empty() { name.to_owned() } else { format!("{parent}/{name}") })
    }

    pub fn attributes(&self, ino: INodeNo) -> Result<FileAttr, Errno> {
        let (kind, perm) = match self.get(ino)?.1 {
            Mode::Directory => (FileType::Directory, 0o750),
            Mode::File { readable, writable } => {
                (FileType::RegularFile, 0o440 * u16::from(readable) + 0o200 * u16::from(writable))
            }
        };
        Ok(FileAttr {
            ino,
            // As in tracefs. `tail` and `cp` would believe any other size.
            size: 0,
            blocks: 0,
            atime: self.mounted,
            mtime: self.mounted,
            ctime: self.mounted,
            crtime: self.mounted,
            kind,
            perm,
            // For a directory, this tells `find` that the subdirectories are not counted.
            nlink: 1,
            uid: getuid().as_raw(),
            gid: getgid().as_raw(),
            rdev: 0,
            blksize: 4096,
            flags: 0,
        })
    }
}

impl Mode {
    pub fn allows(self, reading: bool, writing: bool) -> bool {
        match self {
            Self::Directory => true,
            Self::File { readable, writable } => (readable || !reading) && (writable || !writing),
        }
    }
}
