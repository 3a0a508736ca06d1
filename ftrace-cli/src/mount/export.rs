//! Exports such as `trace.dat`. Tools map these into memory, which needs a true size and the page
//! cache; a page past the size is a SIGBUS.
//!
//! So an export is fetched when it is opened. The size and the cache belong to the inode, so the
//! next lookup of the path gets a new inode, with a fetch of its own. Opens of the same inode share
//! one fetch.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use fuser::{Errno, FileHandle, FopenFlags, INodeNo, ReplyOpen};

use super::text::Text;
use super::{file_name, lock};
use crate::endpoint::{Endpoint, Mode};

/// The handle of every open export. Its inode says which one it is.
pub const HANDLE: FileHandle = FileHandle(1);
/// The size that a lookup reports. `sendfile` and `mmap` use it without asking again, so it must be
/// too large rather than too small: the kernel corrects it at the first short read.
pub const UNKNOWN_SIZE: u64 = 1 << 40;

/// An export is a read-only file whose name has an extension.
pub fn is_export(path: &str, mode: Mode) -> bool {
    mode == Mode::File { readable: true, writable: false } && file_name(path).contains('.')
}

/// The exports that are open.
#[derive(Clone)]
pub struct Exports {
    endpoint: Endpoint,
    open: Arc<Mutex<HashMap<INodeNo, Slot>>>,
}

struct Slot {
    export: Arc<Export>,
    opens: usize,
}

struct Export {
    path: String,
    text: Mutex<Text>,
    /// Set once the text is fetched. It can be read while another thread holds the text's lock.
    size: OnceLock<u64>,
}

impl Exports {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, open: Arc::default() }
    }

    /// Fetches and replies on another thread, so that other requests go on meanwhile.
    pub fn open(&self, ino: INodeNo, path: String, reply: ReplyOpen) {
        let export = {
            let mut open = lock(&self.open);
            let export = Arc::new(Export { path, text: Mutex::default(), size: OnceLock::new() });
            let slot = open.entry(ino).or_insert(Slot { export, opens: 0 });
            slot.opens += 1;
            Arc::clone(&slot.export)
        };
        let exports = self.clone();
        let fetch = move || match lock(&export.text).len(&exports.endpoint, &export.path) {
            Ok(size) => {
                export.size.get_or_init(|| size);
                reply.opened(HANDLE, FopenFlags::empty());
            }
            Err(errno) => {
                exports.release(ino);
                reply.error(errno);
            }
        };
        if thread::Builder::new().spawn(fetch).is_err() {
            // The dropped reply has answered EIO.
            self.release(ino);
        }
    }

    /// `None` unless `ino` is an open export.
    pub fn size(&self, ino: INodeNo) -> Option<u64> {
        lock(&self.open).get(&ino)?.export.size.get().copied()
    }

    pub fn read(&self, ino: INodeNo, offset: u64, size: u32) -> Result<Vec<u8>, Errno> {
        let export = Arc::clone(&lock(&self.open).get(&ino).ok_or(Errno::EBADF)?.export);
        lock(&export.text).read(&self.endpoint, &export.path, offset, size)
    }

    pub fn release(&self, ino: INodeNo) {
        let mut open = lock(&self.open);
        match open.get_mut(&ino) {
            Some(slot) if slot.opens > 1 => slot.opens -= 1,
            _ => drop(open.remove(&ino)),
        }
    }
}
