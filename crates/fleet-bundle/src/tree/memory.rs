//! A tree in memory.

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;

use super::{Kind, Tree};
use crate::{Error, Place, limits};

/// Files in memory, such as an unpacked archive.
///
/// Adding an entry makes its parent directories, and replaces an earlier entry that is not a
/// directory. A path with `..`, a leading `/` or a parent that is not a directory is refused.
#[derive(Default)]
pub struct MemoryTree {
    root: Entry,
    entries: usize,
}

struct Entry {
    kind: Kind,
    content: Bytes,
    children: BTreeMap<String, Entry>,
}

impl Entry {
    fn new(kind: Kind, content: Bytes) -> Self {
        Self {
            kind,
            content,
            children: BTreeMap::new(),
        }
    }
}

impl Default for Entry {
    fn default() -> Self {
        Self::new(Kind::Directory, Bytes::new())
    }
}

impl MemoryTree {
    /// Adds a regular file.
    pub fn add_file(&mut self, path: &str, content: impl Into<Bytes>) -> Result<(), Error> {
        self.add(path, Entry::new(Kind::File, content.into()))
    }

    /// Adds a symbolic link.
    pub fn add_symlink(&mut self, path: &str, target: impl Into<Bytes>) -> Result<(), Error> {
        self.add(path, Entry::new(Kind::Symlink, target.into()))
    }

    /// How many entries it holds, counting the directories that were made for others.
    pub(crate) fn entries(&self) -> usize {
        self.entries
    }

    fn add(&mut self, path: &str, entry: Entry) -> Result<(), Error> {
        let at = || Place::file(&path[..path.floor_char_boundary(256)]);
        limits::PATH.check(path.len(), at)?;
        limits::DEPTH.check(super::components(path).count(), at)?;
        if path.starts_with('/') || super::components(path).any(|name| name == "..") {
            return Err(Error::Outside {
                at: at(),
                target: path.into(),
                boundary: "the tree",
            });
        }
        let mut current = &mut self.root;
        for name in super::components(path) {
            if current.kind != Kind::Directory {
                return Err(at().invalid("a parent of this entry is not a directory"));
            }
            current = current.children.entry(name.to_owned()).or_insert_with(|| {
                self.entries += 1;
                Entry::default()
            });
        }
        if !current.children.is_empty() || super::base_name(path).is_empty() {
            return Err(at().invalid("this entry is also a directory"));
        }
        *current = entry;
        Ok(())
    }

    fn entry(&self, path: &str) -> Option<&Entry> {
        super::components(path).try_fold(&self.root, |entry, name| entry.children.get(name))
    }
}

impl Tree for MemoryTree {
    fn kind(&self, path: &str) -> io::Result<Option<Kind>> {
        Ok(self.entry(path).map(|entry| entry.kind))
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, Kind)>> {
        let children = &self
            .entry(directory)
            .ok_or(io::ErrorKind::NotFound)?
            .children;
        Ok(children
            .iter()
            .map(|(name, entry)| (name.clone(), entry.kind))
            .collect())
    }

    fn read(&self, path: &str, _: usize) -> io::Result<Bytes> {
        Ok(self
            .entry(path)
            .ok_or(io::ErrorKind::NotFound)?
            .content
            .clone())
    }
}
