//! One remote's objects on disk: a file for each, named by its hash and checked when it is read.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};

use build_pool::Folder;
use gix_hash::{ObjectId, oid};
use gix_object::{CommitRefIter, Kind, TagRefIter};

use crate::protocol::Filter;

pub(super) const MAX_COMMIT_BYTES: usize = 1024 * 1024;
const MAX_NESTED_TAGS: usize = 10;
/// The first byte of an object's file is the index of its kind in this list. The content follows
/// uncompressed, so that its size is known before it is read, and a delta can copy from it.
const KINDS: [Kind; 4] = [Kind::Blob, Kind::Tree, Kind::Commit, Kind::Tag];
pub(super) const HEADER_BYTES: u64 = 1;
/// The latest commit that was fetched.
const BASE: &str = "base";
/// Exists if a fetch left objects out.
const PARTIAL: &str = "partial";
/// Exists if the server will not leave trees out.
const NO_TREE_FILTER: &str = "no-tree-filter";
/// Exists if the server will not leave blobs out, or does not hand them out later.
const NO_FILTER: &str = "no-filter";

#[derive(Clone)]
pub(super) struct Store(pub(super) Folder);

/// An object whose content has not been checked.
pub(super) struct Object {
    pub(super) kind: Kind,
    pub(super) size: u64,
    pub(super) file: File,
}

impl Store {
    pub(super) fn open(&self, id: &oid) -> Option<Object> {
        let (mut file, mut kind) = (
            File::open(self.0.path().join(id.to_hex().to_string())).ok()?,
            [0],
        );
        file.read_exact(&mut kind).ok()?;
        Some(Object {
            kind: *KINDS.get(usize::from(kind[0]))?,
            size: file.metadata().ok()?.len().checked_sub(HEADER_BYTES)?,
            file,
        })
    }

    /// The object's content, unless it is missing or damaged. One over `limit` is not read.
    pub(super) fn read(&self, id: &oid, limit: usize) -> io::Result<Option<(Kind, Vec<u8>)>> {
        let Some(Object { kind, size, file }) = self.open(id) else {
            return Ok(None);
        };
        let size = usize::try_from(size).ok().filter(|size| *size <= limit);
        let mut content = vec![0; size.ok_or(io::ErrorKind::FileTooLarge)?];
        let is_whole = (&file).read_exact(&mut content).is_ok()
            && gix_object::compute_hash(id.kind(), kind, &content).is_ok_and(|hash| hash == id);
        if !is_whole {
            fs::remove_file(self.0.path().join(id.to_hex().to_string())).ok();
        }
        Ok(is_whole.then_some((kind, content)))
    }

    /// Stores what `content` writes, named by the hash that is computed here. So a server cannot
    /// pass one object off as another.
    pub(super) fn write(
        &self,
        (hash, kind, size): (gix_hash::Kind, Kind, u64),
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<ObjectId> {
        let name = self.0.add(size + HEADER_BYTES, |file| {
            let mut file = BufWriter::new(file);
            let mut marks = (0..).zip(KINDS);
            file.write_all(&[marks.find(|mark| mark.1 == kind).map_or(0, |mark| mark.0)])?;
            let mut out = gix_hash::io::Write::new(file, hash);
            out.hash
                .update(&gix_object::encode::loose_header(kind, size));
            content(&mut out)?;
            out.flush()?;
            let id = out.hash.try_finalize();
            Ok(id.map_err(|_| io::ErrorKind::InvalidData)?.to_string())
        })?;
        ObjectId::from_hex(name.as_bytes()).map_err(io::Error::other)
    }

    /// The commit and its tree, if the store has it. The revision may name an annotated tag.
    pub(super) fn commit(&self, revision: &str) -> io::Result<Option<(ObjectId, ObjectId)>> {
        let mut id = match ObjectId::from_hex(revision.as_bytes()) {
            Ok(id) => id,
            Err(_) => match self.commits(revision)[..] {
                [] => return Ok(None),
                [only] => only,
                _ => return Err(io::Error::other("several commits have this short hash")),
            },
        };
        for _ in 0..MAX_NESTED_TAGS {
            let malformed = |_| io::Error::other("the commit is malformed");
            match self.read(&id, MAX_COMMIT_BYTES)? {
                None => return Ok(None),
                Some((Kind::Tag, tag)) => {
                    let target = TagRefIter::from_bytes(&tag, id.kind()).target_id();
                    id = target.map_err(malformed)?;
                }
                Some((Kind::Commit, commit)) => {
                    let tree = CommitRefIter::from_bytes(&commit, id.kind()).tree_id();
                    return Ok(Some((id, tree.map_err(malformed)?)));
                }
                Some(_) => break,
            }
        }
        Err(io::Error::other("the revision is no commit"))
    }

    /// The commits whose hash starts with `prefix`.
    fn commits(&self, prefix: &str) -> Vec<ObjectId> {
        let entries = fs::read_dir(self.0.path()).into_iter().flatten().flatten();
        let names = entries.map(|entry| entry.file_name().into_encoded_bytes());
        names
            .filter(|name| name.starts_with(prefix.as_bytes()))
            .filter_map(|name| ObjectId::from_hex(&name).ok())
            .filter(|id| self.open(id).is_some_and(|own| own.kind == Kind::Commit))
            .collect()
    }

    pub(super) fn base(&self) -> Option<ObjectId> {
        ObjectId::from_hex(&fs::read(self.0.path().join(BASE)).ok()?).ok()
    }

    pub(super) fn is_partial(&self) -> bool {
        self.0.path().join(PARTIAL).exists()
    }

    /// The most that the server may be asked to leave out.
    pub(super) fn strongest_filter(&self) -> Filter {
        if self.0.path().join(NO_FILTER).exists() {
            Filter::None
        } else if self.0.path().join(NO_TREE_FILTER).exists() {
            Filter::Blobs
        } else {
            Filter::Trees
        }
    }

    pub(super) fn stop_filtering_trees(&self) -> io::Result<()> {
        self.note(NO_TREE_FILTER, "")
    }

    pub(super) fn set_base(&self, commit: &oid) -> io::Result<()> {
        self.note(BASE, &commit.to_hex().to_string())
    }

    pub(super) fn set_partial(&self) -> io::Result<()> {
        self.note(PARTIAL, "")
    }

    /// Empties the store, and records that later fetches must use no filter.
    pub(super) fn stop_filtering(&self) -> io::Result<()> {
        self.0.clear();
        self.note(NO_FILTER, "")
    }

    fn note(&self, name: &str, text: &str) -> io::Result<()> {
        let write = |file: &mut File| file.write_all(text.as_bytes()).map(|()| name.to_owned());
        self.0.add(text.len() as u64, write).map(drop)
    }
}
