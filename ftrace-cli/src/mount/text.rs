//! An open file's text: fetched at the first read, and the same from then on.

use std::io::{Read, Seek, SeekFrom};

use fuser::Errno;
use tempfile::SpooledTempFile;

use super::report_copy;
use crate::endpoint::Endpoint;

/// Longer texts are kept on disk.
const IN_MEMORY: usize = 4 << 20;

#[derive(Default)]
pub struct Text(Option<SpooledTempFile>);

impl Text {
    pub fn is_fetched(&self) -> bool {
        self.0.is_some()
    }

    /// Fetches the text if need be, and returns its length.
    pub fn len(&mut self, endpoint: &Endpoint, path: &str) -> Result<u64, Errno> {
        Ok(self.fetch(endpoint, path)?.seek(SeekFrom::End(0))?)
    }

    fn fetch(&mut self, endpoint: &Endpoint, path: &str) -> Result<&mut SpooledTempFile, Errno> {
        let text = match self.0.take() {
            Some(text) => text,
            None => {
                let mut text = SpooledTempFile::new(IN_MEMORY);
                endpoint.copy(path, &mut text).map_err(report_copy)?;
                text
            }
        };
        Ok(self.0.insert(text))
    }

    pub fn read(
        &mut self,
        endpoint: &Endpoint,
        path: &str,
        offset: u64,
        size: u32,
    ) -> Result<Vec<u8>, Errno> {
        let text = self.fetch(endpoint, path)?;
        let mut bytes = Vec::new();
        text.seek(SeekFrom::Start(offset))?;
        text.take(size.into()).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
