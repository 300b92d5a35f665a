//! Packs that no ordinary `git` would send. Real ones are fetched in the `git-remote` end-to-end
//! tests.

use std::io::{Seek, Write};
use std::num::NonZeroUsize;
use std::time::Instant;

use build_pool::{Disk, Pool};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use gix_pack::data::entry::Header;
use proptest::prelude::*;

use super::unpack::Unpacking;
use super::*;
use crate::ProxySettings;

const MIB: usize = 1024 * 1024;

struct Pack {
    data: Vec<u8>,
    commit: ObjectId,
}

#[derive(Default)]
struct Builder {
    entries: Vec<Vec<u8>>,
}

fn id_of(kind: Kind, content: &[u8]) -> ObjectId {
    gix_object::compute_hash(gix_hash::Kind::Sha1, kind, content).unwrap()
}

impl Builder {
    fn entry(&mut self, header: Header, content: &[u8]) {
        let mut entry = Vec::new();
        header.write_to(content.len() as u64, &mut entry).unwrap();
        let mut encoder = ZlibEncoder::new(entry, Compression::fast());
        encoder.write_all(content).unwrap();
        self.entries.push(encoder.finish().unwrap());
    }

    fn blob(&mut self, content: &[u8]) -> ObjectId {
        self.entry(Header::Blob, content);
        id_of(Kind::Blob, content)
    }

    fn tree(&mut self, entries: &[(&str, &str, ObjectId)]) -> ObjectId {
        let rows = entries.iter().map(|(mode, name, id)| {
            [format!("{mode} {name}\0").as_bytes(), id.as_bytes()].concat()
        });
        let content = rows.collect::<Vec<_>>().concat();
        self.entry(Header::Tree, &content);
        id_of(Kind::Tree, &content)
    }

    fn commit(mut self, tree: ObjectId) -> Pack {
        let commit = format!("tree {tree}\nauthor a <a> 0 +0000\ncommitter a <a> 0 +0000\n\n");
        self.entry(Header::Commit, commit.as_bytes());
        let count = u32::try_from(self.entries.len()).unwrap().to_be_bytes();
        let data = [
            b"PACK\0\0\0\x02".as_slice(),
            &count,
            &self.entries.concat(),
            &[0; 20],
        ]
        .concat();
        let commit = id_of(Kind::Commit, commit.as_bytes());
        Pack { data, commit }
    }

    fn commit_file(mut self, name: &str, blob: ObjectId) -> Pack {
        let tree = self.tree(&[("100644", name, blob)]);
        self.commit(tree)
    }
}

/// Unpacks into a store of 1 MiB, one object at a time, and reads the first file.
fn unpack(pack: &Pack) -> io::Result<Vec<u8>> {
    static CLIENT: std::sync::LazyLock<Client> =
        std::sync::LazyLock::new(|| Client::new(&ProxySettings::default()).unwrap());
    let parent = tempfile::tempdir()?;
    let pool = Pool::new(Disk::open(parent.path(), 1 << 30)?, NonZeroUsize::MIN);
    let remote = Remote::new(&format!("http://127.0.0.1{}", parent.path().display())).unwrap();
    let checkout = Checkout::new(
        CLIENT.clone(),
        pool.ticket(""),
        remote,
        &pack.commit.to_string(),
    );

    let mut file = tempfile::tempfile()?;
    file.write_all(&pack.data)?;
    file.rewind()?;
    let store = checkout.root.store.clone();
    let mut unpacking = Unpacking::new(store, file, gix_hash::Kind::Sha1, MIB as u64)?;
    while !unpacking.run(Instant::now())? {}
    checkout.read(&checkout.list("")?[0].0, usize::MAX)
}

/// `base!`, as a delta that comes before its base.
fn with_early_delta() -> Pack {
    let mut builder = Builder::default();
    builder.entry(
        Header::RefDelta {
            base_id: id_of(Kind::Blob, b"base"),
        },
        b"\x04\x05\x90\x04\x01!",
    );
    builder.blob(b"base");
    builder.commit_file("a", id_of(Kind::Blob, b"base!"))
}

#[test]
fn a_delta_may_come_before_its_base() {
    assert_eq!(unpack(&with_early_delta()).unwrap(), b"base!");
}

#[test]
fn content_other_than_the_commits_is_not_read() {
    let mut builder = Builder::default();
    builder.blob(b"swapped in");
    let error = unpack(&builder.commit_file("a", id_of(Kind::Blob, b"committed"))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WouldBlock);
}

#[test]
fn no_name_leaves_the_tree() {
    for name in ["..", ".", ".GIT", "a/../../b", "/etc"] {
        let mut builder = Builder::default();
        let blob = builder.blob(b"");
        let error = unpack(&builder.commit_file(name, blob)).unwrap_err();
        assert!(
            error.to_string().contains("forbidden name"),
            "{name}: {error}"
        );
    }
}

#[test]
fn a_small_pack_that_expands_beyond_the_limit_is_refused() {
    let mut whole = Builder::default();
    let blob = whole.blob(&vec![0; 2 * MIB]);
    // It copies all of a 64 KiB base 64 times.
    let mut by_delta = Builder::default();
    let base_id = by_delta.blob(&vec![0; 0x1_0000]);
    by_delta.entry(
        Header::RefDelta { base_id },
        &[b"\x80\x80\x04\x80\x80\x80\x02".as_slice(), &[0x80; 64]].concat(),
    );
    for builder in [whole, by_delta] {
        let error = unpack(&builder.commit_file("a", blob)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::FileTooLarge);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

    #[test]
    fn a_damaged_or_cut_pack_gives_an_error_or_the_same_file(at: prop::sample::Index, byte: u8, cut: bool) {
        let mut pack = with_early_delta();
        let at = at.index(pack.data.len());
        pack.data[at] = byte;
        pack.data.truncate(if cut { at } else { usize::MAX });
        if let Ok(content) = unpack(&pack) {
            prop_assert_eq!(content, b"base!");
        }
    }
}
