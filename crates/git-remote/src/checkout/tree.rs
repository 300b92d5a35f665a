//! A Git tree whose entries can be found by name, and a cache of the recent ones.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use gix_hash::ObjectId;
use gix_object::TreeRefIter;
use gix_object::tree::EntryRef;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;

/// About 100,000 entries.
pub(super) const MAX_TREE_BYTES: usize = 4 * 1024 * 1024;

/// One directory. It stays encoded, because decoded entries would take twice the memory.
pub(super) struct Tree {
    bytes: Vec<u8>,
    hash: gix_hash::Kind,
    /// Where each entry starts, in the order of their names. Git's own order differs, and a server
    /// need not keep to it.
    starts: Box<[usize]>,
}

impl Tree {
    pub(super) fn parse(bytes: Vec<u8>, hash: gix_hash::Kind) -> io::Result<Self> {
        let (mut entries, mut named) = (TreeRefIter::from_bytes(&bytes, hash), Vec::new());
        while let (start, Some(entry)) = (entries.offset_to_next_entry(&bytes), entries.next()) {
            let entry =
                entry.map_err(|_| io::Error::other("a directory of the commit is malformed"))?;
            named.push((name(&entry), start));
        }
        named.sort();
        let starts = named.iter().map(|(_, start)| *start).collect();
        Ok(Self {
            bytes,
            hash,
            starts,
        })
    }

    /// Sorted by [`name`].
    pub(super) fn entries(&self) -> impl Iterator<Item = EntryRef<'_>> {
        self.starts.iter().filter_map(|start| self.at(*start))
    }

    /// The first entry of that [`name`].
    pub(super) fn find(&self, wanted: &str) -> Option<EntryRef<'_>> {
        let is_before =
            |start: &usize| self.at(*start).is_some_and(|entry| *name(&entry) < *wanted);
        let start = self.starts.get(self.starts.partition_point(is_before))?;
        self.at(*start).filter(|entry| name(entry) == wanted)
    }

    fn at(&self, start: usize) -> Option<EntryRef<'_>> {
        let mut rest = TreeRefIter::from_bytes(&self.bytes[start..], self.hash);
        rest.next()?.ok()
    }
}

pub(super) fn name<'a>(entry: &EntryRef<'a>) -> Cow<'a, str> {
    String::from_utf8_lossy(entry.filename)
}

/// A cache of recently read trees, since every path lookup starts again at the root.
pub(crate) struct Trees(pub(super) Mutex<Cache<TreeKey, Arc<Tree>, BySize>>);

type TreeKey = (crate::RemoteId, ObjectId);

pub(super) struct BySize;

impl quick_cache::Weighter<TreeKey, Arc<Tree>> for BySize {
    fn weight(&self, _: &TreeKey, tree: &Arc<Tree>) -> u64 {
        (tree.bytes.len() + size_of_val(&*tree.starts) + 256) as u64
    }
}

impl Default for Trees {
    fn default() -> Self {
        let capacity = MAX_TREE_BYTES as u64 * 3 / 2;
        Self(Mutex::new(Cache::with_weighter(capacity, BySize)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_found_in_any_order_and_the_first_of_a_name_counts() {
        let names: [&[u8]; 6] = [b"z", b"a.b", b"a", b"caf\xe9", b"z", b"b"];
        let encode = |(id, name): (u8, &[u8])| [b"100644 ", name, b"\0", &[id; 20]].concat();
        let bytes: Vec<u8> = (0..).zip(names).flat_map(encode).collect();
        let tree = Tree::parse(bytes.clone(), gix_hash::Kind::Sha1).unwrap();

        let id = |name| tree.find(name).map(|entry| entry.oid.as_bytes()[0]);
        let found = ["z", "a.b", "a", "caf\u{fffd}", "b"].map(id);
        assert_eq!(found, [0, 1, 2, 3, 5].map(Some));
        assert_eq!(["", "a.", "caf", "zz"].map(id), [None; 4]);
        let listed: Vec<_> = tree.entries().map(|entry| name(&entry)).collect();
        assert_eq!(listed, ["a", "a.b", "b", "caf\u{fffd}", "z", "z"]);

        let cut = bytes[..bytes.len() - 1].to_vec();
        assert!(Tree::parse(cut, gix_hash::Kind::Sha1).is_err());
    }
}
