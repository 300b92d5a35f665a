//! The files that a build reads.

mod directory;
mod memory;
mod reader;

use std::io;

use bytes::Bytes;

pub use self::directory::Directory;
pub use self::memory::MemoryTree;
pub(crate) use self::reader::{Found, Reader};

/// The path of a tree's root.
pub(crate) const ROOT: &str = "";

/// A read-only tree of files.
///
/// A path is relative, joined with `/`, and empty for the root. A build resolves `..` and symbolic
/// links by itself, so everything before a path's last name is a real directory. What has yet to
/// be fetched fails with [`io::ErrorKind::WouldBlock`].
pub trait Tree: Send + Sync {
    /// What is at `path`, if anything.
    fn kind(&self, path: &str) -> io::Result<Option<Kind>>;

    /// A directory's entries, sorted by name.
    fn list(&self, directory: &str) -> io::Result<Vec<(String, Kind)>>;

    /// A file's contents or a link's target. Over `limit`, it may stop early, or fail with
    /// [`io::ErrorKind::FileTooLarge`].
    fn read(&self, path: &str, limit: usize) -> io::Result<Bytes>;
}

/// What an entry of a [`Tree`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Symlink,
}

pub(crate) fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() || name.is_empty() {
        [directory, name].concat()
    } else {
        [directory, name].join("/")
    }
}

pub(crate) fn components(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

pub(crate) fn base_name(path: &str) -> &str {
    components(path).next_back().unwrap_or_default()
}

/// `path` without `.`, `..` and spare slashes, unless it climbs out of the root.
pub(crate) fn clean(path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in components(path) {
        if name == ".." {
            names.pop()?;
        } else {
            names.push(name);
        }
    }
    Some(names.join("/"))
}
