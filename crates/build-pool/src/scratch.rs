//! A file that holds a download or a result for as long as someone needs it.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tempfile::TempPath;

use crate::Disk;

/// A temporary file. It is opened for each use, so idle ones hold no file descriptor.
pub struct Scratch {
    disk: Disk,
    path: TempPath,
    size: AtomicU64,
}

impl Scratch {
    pub(crate) fn new(disk: Disk, path: TempPath) -> Self {
        let size = AtomicU64::new(0);
        Self { disk, path, size }
    }

    /// How many bytes have been appended.
    pub fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }

    /// Appends `data` and returns its byte range. After an error, the file must not be used again.
    pub fn append(&self, data: &[u8]) -> io::Result<Range<u64>> {
        let mut file = self.whole(File::options().append(true).open(&self.path)?)?;
        self.disk.reserve(self.size(), data.len() as u64)?;
        let start = self.size.fetch_add(data.len() as u64, Relaxed);
        let written = file.write_all(data);
        written.map_err(|error| self.disk.recover(error))?;
        Ok(start..self.size())
    }

    /// Opens it for reading, unless it has been lost or cut short.
    pub fn open(&self) -> io::Result<File> {
        self.whole(File::open(&self.path)?)
    }

    /// Reads a part of it into memory.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let length = usize::try_from(range.end - range.start).map_err(io::Error::other)?;
        let mut data = vec![0; length];
        self.open()?.read_exact_at(&mut data, range.start)?;
        Ok(data)
    }

    /// Empties it, for a download that starts again.
    pub fn clear(&self) -> io::Result<()> {
        self.disk.release(self.size.swap(0, Relaxed));
        File::create(&self.path).map(drop)
    }

    fn whole(&self, file: File) -> io::Result<File> {
        if file.metadata()?.len() == self.size() {
            Ok(file)
        } else {
            Err(io::Error::new(
                ErrorKind::UnexpectedEof,
                "a file was cut short",
            ))
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.disk.release(self.size());
    }
}
