//! Packs that no ordinary `git` would send. Real ones are fetched in the `git-remote` end-to-end tests.

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use gix_pack::data::entry::Header;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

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
        let id = CommitId::parse(&id_of(Kind::Commit, commit.as_bytes()).to_string()).unwrap();
        Pack::new(data, id, FetchLimits::default())
    }

    fn commit_file(mut self, name: &str, blob: ObjectId) -> Pack {
        let tree = self.tree(&[("100644", name, blob)]);
        self.commit(tree)
    }
}

fn unpack(pack: Pack) -> Result<Vec<(String, Node)>, Error> {
    Ok(pack.unpack(Instant::now() + Duration::from_hours(1))?.nodes)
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
    assert_eq!(
        unpack(with_early_delta()).unwrap(),
        [("a".into(), Node::File("base!".into()))]
    );
}

#[test]
fn content_other_than_the_commits_is_refused() {
    let mut builder = Builder::default();
    builder.blob(b"swapped in");
    let error = unpack(builder.commit_file("a", id_of(Kind::Blob, b"committed"))).unwrap_err();
    assert!(
        error.to_string().contains("the server sent no blob"),
        "{error}"
    );
}

#[test]
fn no_name_leaves_the_tree() {
    for name in ["..", ".", ".GIT", "a/../../b", "/etc"] {
        let mut builder = Builder::default();
        let blob = builder.blob(b"");
        let error = unpack(builder.commit_file(name, blob)).unwrap_err();
        assert!(
            error.to_string().contains("forbidden path"),
            "{name}: {error}"
        );
    }
}

#[test]
fn a_few_trees_that_expand_to_billions_of_files_are_refused() {
    let mut builder = Builder::default();
    let blob = builder.blob(b"");
    let mut tree = builder.tree(&[("100644", "file", blob)]);
    for _ in 0..40 {
        tree = builder.tree(&[("40000", "a", tree), ("40000", "b", tree)]);
    }
    let mut pack = builder.commit(tree);
    pack.limits.entries = 1000;
    assert_eq!(
        unpack(pack),
        Err(Error::CommitTooLarge {
            limit: 1000,
            of: "files and directories"
        })
    );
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
        let mut pack = builder.commit_file("a", blob);
        pack.limits.unpacked_bytes = MIB;
        assert_eq!(
            unpack(pack),
            Err(Error::CommitTooLarge {
                limit: MIB,
                of: "bytes unpacked"
            })
        );
    }
}

#[test]
fn unpacking_stops_at_the_deadline() {
    assert_eq!(
        with_early_delta().unpack(Instant::now()).unwrap_err(),
        Error::UnpackTimeout
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_or_cut_pack_gives_an_error_or_the_same_files(at: prop::sample::Index, byte: u8, cut: bool) {
        let mut pack = with_early_delta();
        let mut data = pack.data.to_vec();
        let at = at.index(data.len());
        data[at] = byte;
        data.truncate(if cut { at } else { usize::MAX });
        pack.data = data.into();
        if let Ok(nodes) = unpack(pack) {
            prop_assert_eq!(nodes, unpack(with_early_delta()).unwrap());
        }
    }
}
