//! The files of one commit, held in memory.

mod objects;
#[cfg(test)]
mod tests;

use std::time::Instant;

use bytes::Bytes;
use gix_hash::ObjectId;
use gix_object::tree::EntryKind;
use gix_object::{CommitRefIter, Kind, TagRefIter, TreeRefIter};

use self::objects::Objects;
use crate::error::quote;
use crate::{CommitId, Error};

const MIB: usize = 1024 * 1024;
const MAX_PATH_BYTES: usize = 4096;
/// About what an entry costs in a tree in memory, beyond its path and content.
const NODE_BYTES: usize = 256;
const DIRECTORY_BYTES: usize = 1024;
const MAX_NESTED_TAGS: usize = 10;

/// How large a commit may be. All of it is held in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FetchLimits {
    /// The compressed pack; 64 MiB by default.
    pub pack_bytes: usize,
    /// The memory for every distinct file and every path; 128 MiB by default.
    pub unpacked_bytes: usize,
    /// Files and directories; 200,000 by default.
    pub entries: usize,
}

impl Default for FetchLimits {
    fn default() -> Self {
        Self {
            pack_bytes: 64 * MIB,
            unpacked_bytes: 128 * MIB,
            entries: 200_000,
        }
    }
}

/// What a commit has at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    /// A file, with its content.
    File(Bytes),
    /// A symbolic link, with its target.
    Symlink(Bytes),
    /// Another repository's commit, which is not fetched.
    Submodule,
}

/// Everything in one commit but its directories.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// Relative paths, joined with `/`, none with an empty, `.`, `..` or `.git` part.
    pub nodes: Vec<(String, Node)>,
    /// About how much memory the paths and contents take.
    pub bytes: usize,
}

/// A commit as the server sent it. Nothing in it has been checked yet.
#[derive(Clone, Debug)]
pub struct Pack {
    pub(crate) data: Bytes,
    pub(crate) commit: CommitId,
    pub(crate) limits: FetchLimits,
}

impl Pack {
    /// Takes a pack from somewhere other than [`Client::fetch`](crate::Client::fetch).
    pub fn new(data: impl Into<Bytes>, commit: CommitId, limits: FetchLimits) -> Self {
        Self {
            data: data.into(),
            commit,
            limits,
        }
    }

    /// Decompresses the commit. It keeps a core busy, so call it off the async workers.
    ///
    /// Each object is found by the hash of its content, so the result is exactly the commit that was
    /// asked for, whatever the server sent.
    pub fn unpack(self, deadline: Instant) -> Result<Snapshot, Error> {
        let commit = ObjectId::from_hex(self.commit.as_str().as_bytes()).map_err(corrupt)?;
        let mut budget = Budget {
            limits: self.limits,
            deadline,
            bytes: 0,
            entries: 0,
        };
        let objects = Objects::read(self.data, commit.kind(), &mut budget)?;

        budget.entries = 0;
        let mut nodes = Vec::new();
        let mut directories = vec![(String::new(), root_tree(&objects, commit)?)];
        while let Some((directory, tree)) = directories.pop() {
            for entry in TreeRefIter::from_bytes(objects.get(&tree, Kind::Tree)?, commit.kind()) {
                let entry = entry.map_err(corrupt)?;
                let path = join(&directory, entry.filename)?;
                // A few trees that name each other many times expand to any number of paths.
                budget.spend(
                    path.len()
                        + if entry.mode.is_tree() {
                            DIRECTORY_BYTES
                        } else {
                            NODE_BYTES
                        },
                )?;
                let content = || objects.get(entry.oid, Kind::Blob).cloned();
                match entry.mode.kind() {
                    EntryKind::Tree => directories.push((path + "/", entry.oid.to_owned())),
                    EntryKind::Blob | EntryKind::BlobExecutable => {
                        nodes.push((path, Node::File(content()?)));
                    }
                    EntryKind::Link => nodes.push((path, Node::Symlink(content()?))),
                    EntryKind::Commit => nodes.push((path, Node::Submodule)),
                }
            }
        }
        Ok(Snapshot {
            nodes,
            bytes: budget.bytes,
        })
    }
}

/// A revision given as a hash may name an annotated tag.
fn root_tree(objects: &Objects, mut id: ObjectId) -> Result<ObjectId, Error> {
    for _ in 0..MAX_NESTED_TAGS {
        let Ok(tag) = objects.get(&id, Kind::Tag) else {
            break;
        };
        id = TagRefIter::from_bytes(tag, id.kind())
            .target_id()
            .map_err(corrupt)?;
    }
    CommitRefIter::from_bytes(objects.get(&id, Kind::Commit)?, id.kind())
        .tree_id()
        .map_err(corrupt)
}

fn join(directory: &str, name: &[u8]) -> Result<String, Error> {
    let name = String::from_utf8_lossy(name);
    let path = format!("{directory}{name}");
    if matches!(&*name, "" | "." | "..") || name.eq_ignore_ascii_case(".git") || name.contains('/')
    {
        return Err(Error::InvalidCommit(format!(
            "it has the forbidden path {:?}",
            quote(&path)
        )));
    }
    if path.len() > MAX_PATH_BYTES {
        return Err(Error::CommitTooLarge {
            limit: MAX_PATH_BYTES,
            of: "bytes in a path",
        });
    }
    Ok(path)
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    Error::InvalidCommit(quote(&cause.to_string()))
}

/// What unpacking has used so far.
struct Budget {
    limits: FetchLimits,
    deadline: Instant,
    bytes: usize,
    entries: usize,
}

impl Budget {
    fn bytes_left(&self) -> usize {
        self.limits.unpacked_bytes.saturating_sub(self.bytes)
    }

    /// Counts one object or path of this size.
    fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.check(bytes)?;
        self.bytes += bytes;
        self.entries += 1;
        if self.entries > self.limits.entries {
            return Err(Error::CommitTooLarge {
                limit: self.limits.entries,
                of: "files and directories",
            });
        }
        Ok(())
    }

    /// Fails if the time is up, or this many more bytes would not fit.
    fn check(&self, bytes: usize) -> Result<(), Error> {
        if bytes > self.bytes_left() {
            return Err(self.too_many_bytes());
        }
        if Instant::now() >= self.deadline {
            return Err(Error::UnpackTimeout);
        }
        Ok(())
    }

    fn too_many_bytes(&self) -> Error {
        Error::CommitTooLarge {
            limit: self.limits.unpacked_bytes,
            of: "bytes unpacked",
        }
    }
}
