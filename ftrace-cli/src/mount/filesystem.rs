//! Answers the kernel's requests.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use fuser::{
    AccessFlags, BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags,
    Generation, INodeNo, InitFlags, KernelConfig, LockOwner, OpenAccMode, OpenFlags, Owner,
    RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory, ReplyEmpty, ReplyEntry,
    ReplyOpen, ReplyWrite, Request, RequestId, TimeOrNow, WriteFlags,
};

use super::export::{self, Exports, is_export};
use super::inodes::Inodes;
use super::open::{OpenFiles, Read};
use super::{lock, report};
use crate::endpoint::{Endpoint, Mode};

/// Other clients change the directory too, so the kernel must not cache anything.
const UNCACHED: &Duration = &Duration::ZERO;

type Listing = Vec<(INodeNo, FileType, String)>;

pub struct Tracefs {
    endpoint: Endpoint,
    inodes: Mutex<Inodes>,
    files: OpenFiles,
    exports: Exports,
    listings: Mutex<HashMap<FileHandle, Listing>>,
    next_listing: AtomicU64,
}

/// Replies with the errno of a failed result, or else calls `$success` with its value.
macro_rules! answer {
    ($reply:ident, $outcome:expr, $value:pat => $success:expr) => {
        match $outcome {
            Ok($value) => $success,
            Err(errno) => $reply.error(errno),
        }
    };
}

impl Tracefs {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            files: OpenFiles::new(endpoint.clone()),
            exports: Exports::new(endpoint.clone()),
            endpoint,
            inodes: Mutex::new(Inodes::new()),
            listings: Mutex::default(),
            next_listing: AtomicU64::new(1),
        }
    }

    fn child(&self, parent: INodeNo, name: &OsStr) -> Result<String, Errno> {
        lock(&self.inodes).child(parent, name)
    }

    fn look_up(&self, path: &str) -> Result<FileAttr, Errno> {
        match self.endpoint.mode(path) {
            Ok(mode) => lock(&self.inodes).found(path, mode),
            Err(error) if error.is("ENOENT") => Err(Errno::ENOENT),
            Err(error) => Err(report(error)),
        }
    }

    fn list(&self, ino: INodeNo) -> Result<FileHandle, Errno> {
        let mut inodes = lock(&self.inodes);
        let (path, _) = inodes.get(ino)?;
        let parent = inodes.number(path.rsplit_once('/').map_or("", |(parent, _)| parent));
        let mut listing = vec![
            (ino, FileType::Directory, ".".into()),
            (parent, FileType::Directory, "..".into()),
        ];
        for entry in self.endpoint.list(&path).map_err(report)? {
            let child = inodes.child(ino, entry.name.as_ref())?;
            let kind = if entry.is_directory { FileType::Directory } else { FileType::RegularFile };
            listing.push((inodes.number(&child), kind, entry.name));
        }
        let handle = FileHandle(self.next_listing.fetch_add(1, Ordering::Relaxed));
        lock(&self.listings).insert(handle, listing);
        Ok(handle)
    }
}

impl Filesystem for Tracefs {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Otherwise `>` would empty a file before it is known whether the write is accepted.
        config
            .add_capabilities(InitFlags::FUSE_ATOMIC_O_TRUNC)
            .map_err(|_| io::Error::other("this kernel's FUSE cannot pass O_TRUNC on"))
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        self.files.interrupt(request);
        Ok(())
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let found = self.child(parent, name).and_then(|path| self.look_up(&path));
        answer!(reply, found, attributes => reply.entry(UNCACHED, &attributes, Generation(0)));
    }

    fn getattr(&self, _: &Request, ino: INodeNo, handle: Option<FileHandle>, reply: ReplyAttr) {
        if let Some(size) = self.exports.size(ino) {
            let found = lock(&self.inodes).attributes(ino);
            let found = found.map(|found| FileAttr { size, blocks: size.div_ceil(512), ..found });
            return answer!(reply, found, found => reply.attr(UNCACHED, &found));
        }
        // Only a seek from the end asks through a handle. It fails in tracefs too, which keeps
        // `tac` from trusting the size. It must succeed for a file opened to append.
        if handle.is_some_and(|handle| self.files.is_read_only(handle)) {
            return reply.error(Errno::EINVAL);
        }
        answer!(reply, lock(&self.inodes).attributes(ino), found => reply.attr(UNCACHED, &found));
    }

    fn setattr(
        &self,
        request: &Request,
        ino: INodeNo,
        mode: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        _atime: Option<TimeOrNow>,
        _mtime: Option<TimeOrNow>,
        _ctime: Option<SystemTime>,
        handle: Option<FileHandle>,
        _crtime: Option<SystemTime>,
        _chgtime: Option<SystemTime>,
        _bkuptime: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _kill_suid_gid: bool,
        reply: ReplyAttr,
    ) {
        let changed = match (mode.or(uid).or(gid), size, handle) {
            (None, Some(0), Some(handle)) => self.files.truncate(handle),
            // Only times, as from `touch`, which tracefs allows too.
            (None, None, _) => Ok(()),
            _ => Err(Errno::EPERM),
        };
        answer!(reply, changed, () => self.getattr(request, ino, None, reply));
    }

    fn access(&self, _: &Request, ino: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        let allowed = lock(&self.inodes).get(ino).and_then(|(_, mode)| {
            let allowed = (mode == Mode::Directory || !mask.contains(AccessFlags::X_OK))
                && mode.allows(mask.contains(AccessFlags::R_OK), mask.contains(AccessFlags::W_OK));
            allowed.then_some(()).ok_or(Errno::EACCES)
        });
        answer!(reply, allowed, () => reply.ok());
    }

    fn mkdir(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        _mode: u32,
        _umask: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let made = self.child(parent, name).and_then(|path| {
            self.endpoint.mkdir(&path).map_err(report)?;
            self.look_up(&path)
        });
        answer!(reply, made, attributes => reply.entry(UNCACHED, &attributes, Generation(0)));
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let removed = self.child(parent, name).and_then(|path| self.files.rmdir(&path));
        answer!(reply, removed, () => reply.ok());
    }

    fn create(
        &self,
        _: &Request,
        _parent: INodeNo,
        _name: &OsStr,
        _mode: u32,
        _umask: u32,
        _flags: i32,
        _kill_suid_gid: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        reply.error(Errno::EACCES);
    }

    fn unlink(&self, _: &Request, _parent: INodeNo, _name: &OsStr, reply: ReplyEmpty) {
        reply.error(Errno::EPERM);
    }

    fn rename(
        &self,
        _: &Request,
        _parent: INodeNo,
        _name: &OsStr,
        _new_parent: INodeNo,
        _new_name: &OsStr,
        _: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        reply.error(Errno::EPERM);
    }

    fn open(&self, _: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let node = lock(&self.inodes).get(ino);
        if let Ok((path, mode)) = &node
            && is_export(path, *mode)
            && flags.acc_mode() == OpenAccMode::O_RDONLY
        {
            lock(&self.inodes).retire(ino, path);
            return self.exports.open(ino, path.clone(), reply);
        }
        let opened = node.and_then(|(path, mode)| self.files.open(path, mode, flags));
        answer!(reply, opened, (handle, flags) => reply.opened(handle, flags));
    }

    fn read(
        &self,
        request: &Request,
        ino: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        flags: OpenFlags,
        owner: Option<LockOwner>,
        reply: ReplyData,
    ) {
        if handle == export::HANDLE {
            return answer!(reply, self.exports.read(ino, offset, size), bytes => reply.data(&bytes));
        }
        // A read without an owner fills the page cache for `sendfile` or `splice`, which would stop
        // at the file's size. This errno makes their callers fall back to `read`.
        if owner.is_none() {
            return reply.error(Errno::EINVAL);
        }
        self.files.read(Read { request: request.request_id(), handle, offset, size, flags }, reply);
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _offset: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        answer!(reply, self.files.write(handle, data), () => reply.written(data.len() as u32));
    }

    fn flush(&self, _: &Request, _: INodeNo, handle: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        if handle == export::HANDLE {
            return reply.ok();
        }
        answer!(reply, self.files.flush(handle), () => reply.ok());
    }

    fn release(
        &self,
        _: &Request,
        ino: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _flush: bool,
        reply: ReplyEmpty,
    ) {
        match handle {
            export::HANDLE => self.exports.release(ino),
            _ => self.files.release(handle),
        }
        reply.ok();
    }

    fn opendir(&self, _: &Request, ino: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        answer!(reply, self.list(ino), handle => reply.opened(handle, FopenFlags::empty()));
    }

    fn readdir(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let listings = lock(&self.listings);
        let Some(listing) = listings.get(&handle) else { return reply.error(Errno::EBADF) };
        for (next, (ino, kind, name)) in (1..).zip(listing).skip(offset as usize) {
            if reply.add(*ino, next, *kind, name) {
                break;
            }
        }
        reply.ok();
    }

    fn releasedir(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        reply: ReplyEmpty,
    ) {
        lock(&self.listings).remove(&handle);
        reply.ok();
    }
}
