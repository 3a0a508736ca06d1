//! The files that are open, and the reads that wait.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use fuser::{Errno, FileHandle, FopenFlags, OpenAccMode, OpenFlags, ReplyData, RequestId};
use nix::libc::{O_NONBLOCK, O_TRUNC};

use super::pipe::{self, Pipe, Pipes};
use super::text::Text;
use super::writer::Writer;
use super::{export, lock};
use crate::endpoint::{Endpoint, Mode};

pub struct OpenFiles {
    endpoint: Endpoint,
    files: Mutex<HashMap<FileHandle, Arc<OpenFile>>>,
    next: AtomicU64,
    pipes: Mutex<Pipes>,
    /// Dropping a read's sender interrupts it.
    waiting: Arc<Mutex<HashMap<RequestId, Sender<()>>>>,
}

struct OpenFile {
    path: String,
    writes: bool,
    pipe: Option<Arc<Pipe>>,
    text: Mutex<Text>,
    writer: Mutex<Writer>,
}

impl OpenFiles {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            files: Mutex::default(),
            next: AtomicU64::new(export::HANDLE.0 + 1),
            pipes: Mutex::default(),
            waiting: Arc::default(),
        }
    }

    pub fn open(
        &self,
        path: String,
        mode: Mode,
        flags: OpenFlags,
    ) -> Result<(FileHandle, FopenFlags), Errno> {
        let reads = flags.acc_mode() != OpenAccMode::O_WRONLY;
        let writes = flags.acc_mode() != OpenAccMode::O_RDONLY;
        if !mode.allows(reads, writes) {
            return Err(Errno::EACCES);
        }
        let mut writer = Writer::new(&path);
        if writes && flags.0 & O_TRUNC != 0 {
            writer.truncate();
        }
        let pipe = pipe::is_pipe(&path).then(|| lock(&self.pipes).open(&path)).transpose()?;
        let mut answer = FopenFlags::FOPEN_DIRECT_IO;
        if pipe.is_some() {
            answer |= FopenFlags::FOPEN_NONSEEKABLE | FopenFlags::FOPEN_STREAM;
        }
        let handle = FileHandle(self.next.fetch_add(1, Ordering::Relaxed));
        let file =
            OpenFile { path, writes, pipe, text: Mutex::default(), writer: Mutex::new(writer) };
        lock(&self.files).insert(handle, Arc::new(file));
        Ok((handle, answer))
    }

    /// Replies at once if the bytes are fetched, or else from a thread, so as not to block others.
    pub fn read(&self, read: Read, reply: ReplyData) {
        let Read { request, handle, offset, size, flags } = read;
        let file = match self.get(handle) {
            Ok(file) => file,
            Err(errno) => return reply.error(errno),
        };
        let fetched = match &file.pipe {
            Some(pipe) => pipe.take(size).map(Ok),
            None => (file.text.try_lock().ok().filter(|text| text.is_fetched()))
                .map(|mut text| text.read(&self.endpoint, &file.path, offset, size)),
        };
        if let Some(bytes) = fetched {
            return answer(reply, bytes);
        }

        let (sender, interrupt) = mpsc::channel();
        lock(&self.waiting).insert(request, sender);
        let (endpoint, waiting) = (self.endpoint.clone(), Arc::clone(&self.waiting));
        let spawned = thread::Builder::new().spawn(move || {
            let blocks = flags.0 & O_NONBLOCK == 0;
            let bytes = match &file.pipe {
                Some(pipe) => pipe.read(&endpoint, &file.path, size, blocks, &interrupt),
                None => lock(&file.text).read(&endpoint, &file.path, offset, size),
            };
            lock(&waiting).remove(&request);
            answer(reply, bytes);
        });
        if spawned.is_err() {
            // The dropped reply has answered EIO.
            self.interrupt(request);
        }
    }

    pub fn is_read_only(&self, handle: FileHandle) -> bool {
        self.get(handle).is_ok_and(|file| !file.writes)
    }

    pub fn interrupt(&self, request: RequestId) {
        lock(&self.waiting).remove(&request);
    }

    pub fn write(&self, handle: FileHandle, data: &[u8]) -> Result<(), Errno> {
        let file = self.get(handle)?;
        lock(&file.writer).write(&self.endpoint, data)?;
        lock(&self.pipes).written(&file.path);
        // Drop the cached text, so that a read of the same descriptor sees this write.
        *lock(&file.text) = Text::default();
        Ok(())
    }

    pub fn truncate(&self, handle: FileHandle) -> Result<(), Errno> {
        lock(&self.get(handle)?.writer).truncate();
        Ok(())
    }

    pub fn flush(&self, handle: FileHandle) -> Result<(), Errno> {
        lock(&self.get(handle)?.writer).flush(&self.endpoint)
    }

    pub fn release(&self, handle: FileHandle) {
        let Some(file) = lock(&self.files).remove(&handle) else { return };
        if lock(&file.writer).release(&self.endpoint) {
            lock(&self.pipes).written(&file.path);
        }
        lock(&self.pipes).close(&file.path);
    }

    /// Removes an instance, unless one of its pipes is open here.
    pub fn rmdir(&self, path: &str) -> Result<(), Errno> {
        let pipes = lock(&self.pipes);
        if pipes.is_open_in(path) {
            return Err(Errno::EBUSY);
        }
        self.endpoint.rmdir(path).map_err(super::report)?;
        pipes.clear(path);
        Ok(())
    }

    fn get(&self, handle: FileHandle) -> Result<Arc<OpenFile>, Errno> {
        lock(&self.files).get(&handle).cloned().ok_or(Errno::EBADF)
    }
}

pub struct Read {
    pub request: RequestId,
    pub handle: FileHandle,
    pub offset: u64,
    pub size: u32,
    pub flags: OpenFlags,
}

fn answer(reply: ReplyData, bytes: Result<Vec<u8>, Errno>) {
    match bytes {
        Ok(bytes) => reply.data(&bytes),
        Err(errno) => reply.error(errno),
    }
}
