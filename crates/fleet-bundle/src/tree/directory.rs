//! A tree on disk.

use std::fs::{self, File, FileType};
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;

use bytes::Bytes;

use super::{Kind, Tree};

/// A directory on disk. It must not change during a build.
#[derive(Clone, Debug)]
pub struct Directory(PathBuf);

impl Directory {
    /// The tree below `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }
}

impl Tree for Directory {
    fn kind(&self, path: &str) -> io::Result<Option<Kind>> {
        match fs::symlink_metadata(self.0.join(path)) {
            Ok(metadata) => Ok(Some(kind(metadata.file_type()))),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::InvalidFilename
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, Kind)>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(self.0.join(directory))? {
            let entry = entry?;
            let name = entry.file_name().into_string().map_err(|name| {
                io::Error::other(format!("the name {} is not UTF-8", name.display()))
            })?;
            entries.push((name, kind(entry.file_type()?)));
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Bytes> {
        let path = self.0.join(path);
        let metadata = fs::symlink_metadata(&path)?;
        if metadata.is_symlink() {
            return Ok(fs::read_link(path)?
                .into_os_string()
                .into_encoded_bytes()
                .into());
        }
        // Opening a pipe would wait for ever.
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut content = Vec::new();
        File::open(path)?
            .take(limit as u64 + 1)
            .read_to_end(&mut content)?;
        Ok(content.into())
    }
}

fn kind(file_type: FileType) -> Kind {
    if file_type.is_dir() {
        Kind::Directory
    } else if file_type.is_symlink() {
        Kind::Symlink
    } else {
        Kind::File
    }
}
