//! What must hold for any pack and any `.gitmodules`. The targets in `e2e/fuzz` call these.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a panic is how a check fails"
)]

use std::fs;
use std::io::{self, Seek, Write};
use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::time::Instant;

use build_pool::{Disk, Pool};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use gix_hash::Kind::Sha1;
use gix_hash::ObjectId;
use gix_object::Kind;
use gix_object::bstr::ByteSlice;
use gix_pack::data::entry::Header;

use super::unpack::Unpacking;
use super::{Checkout, submodule};
use crate::{Address, Client, Credential, ProxySettings, Remote};

const ROOM: usize = 1 << 20;

/// Takes a whole pack, or else a blob, a delta against it and a tree, with `|` between them. In the
/// tree, `$` stands for the blob's hash.
pub fn pack(data: &[u8]) {
    if data.starts_with(b"PACK") {
        return with_unpacked(data, Sha1.null(), |checkout, _| drop(stored(checkout)));
    }
    let mut parts = data.splitn_str(3, "|");
    let [base, delta, tree] = [(); 3].map(|()| parts.next().unwrap_or_default());
    check_delta(base, delta);
    check_tree(base, tree);
}

/// The store gets what the delta describes and nothing else, whether it comes before or after its base.
fn check_delta(base: &[u8], delta: &[u8]) {
    let base_id = id_of(Kind::Blob, base);
    let entries = [(Header::Blob, base), (Header::RefDelta { base_id }, delta)];
    let expected = patched(base, delta);
    for entries in [entries, [entries[1], entries[0]]] {
        with_unpacked(&packed(&entries), Sha1.null(), |checkout, ended| {
            let stored = stored(checkout);
            let is_expected = |own: &Vec<u8>| own == base || Some(own) == expected.as_ref();
            assert!(stored.iter().all(is_expected));
            if let Some(expected) = expected.as_ref().filter(|own| own.len() < ROOM / 2) {
                ended.unwrap();
                assert!(stored.contains(expected));
            }
        });
    }
}

/// A second reading of Git's delta format, all in memory.
fn patched(base: &[u8], delta: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = delta.iter().copied();
    let mut number = || {
        let mut value = 0;
        for digit in 0..9 {
            let byte = bytes.next()?;
            value += usize::from(byte & 0x7f) << (7 * digit);
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    };
    let (base_size, size) = (number()?, number()?);
    let mut result = Vec::new();
    while let Some(instruction) = bytes.next() {
        if instruction == 0 || result.len() > ROOM {
            return None;
        } else if instruction < 0x80 {
            for _ in 0..instruction {
                result.push(bytes.next()?);
            }
            continue;
        }
        let mut field = |first_bit: usize, count| {
            (0..count)
                .filter(|place| instruction & (1 << (first_bit + place)) != 0)
                .map(|place| Some(usize::from(bytes.next()?) << (8 * place)))
                .sum::<Option<usize>>()
        };
        let (offset, length) = (field(0, 4)?, field(4, 3)?);
        let length = if length == 0 { 0x1_0000 } else { length };
        result.extend(base.get(offset..offset + length)?);
    }
    (base_size == base.len() && size == result.len()).then_some(result)
}

/// Each listed name stays in its directory and can be found again.
fn check_tree(blob: &[u8], tree: &[u8]) {
    let tree = tree.replace("$", id_of(Kind::Blob, blob).as_bytes());
    let commit = format!("tree {}\n", id_of(Kind::Tree, &tree));
    let entries = [
        (Header::Blob, blob),
        (Header::Tree, &tree),
        (Header::Commit, commit.as_bytes()),
    ];
    let commit = id_of(Kind::Commit, commit.as_bytes());
    with_unpacked(&packed(&entries), commit, |checkout, ended| {
        ended.unwrap();
        let listing = checkout.list("").unwrap_or_default();
        for (name, _) in &listing {
            assert!(
                !name.contains('/') && !["", ".", "..", ".git"].contains(&&*name.to_lowercase())
            );
            let found = checkout.node(name).unwrap().unwrap();
            assert!(listing.contains(&(name.clone(), found)));
            assert!(
                checkout
                    .read(name, ROOM)
                    .ok()
                    .is_none_or(|read| read == blob)
            );
        }
    });
}

fn id_of(kind: Kind, content: &[u8]) -> ObjectId {
    gix_object::compute_hash(Sha1, kind, content).unwrap()
}

fn packed(entries: &[(Header, &[u8])]) -> Vec<u8> {
    let mut pack = b"PACK\0\0\0\x02".to_vec();
    pack.extend(u32::try_from(entries.len()).unwrap().to_be_bytes());
    for (header, content) in entries {
        header.write_to(content.len() as u64, &mut pack).unwrap();
        let mut encoder = ZlibEncoder::new(&mut pack, Compression::none());
        encoder.write_all(content).unwrap();
        encoder.finish().unwrap();
    }
    pack
}

/// Unpacks into an empty store, and calls `check` with a checkout of it and the way that unpacking ended.
fn with_unpacked(pack: &[u8], commit: ObjectId, check: impl FnOnce(&Checkout, io::Result<()>)) {
    static CLIENT: LazyLock<Client> =
        LazyLock::new(|| Client::new(&ProxySettings::default()).unwrap());
    let parent = tempfile::tempdir().unwrap();
    let pool = Pool::new(
        Disk::open(parent.path(), 1 << 30).unwrap(),
        NonZeroUsize::MIN,
    );
    let remote = Remote::new("https://git.example/app").unwrap();
    let checkout = Checkout::new(CLIENT.clone(), pool.ticket(""), remote, &commit.to_string());

    let mut file = tempfile::tempfile().unwrap();
    file.write_all(pack).unwrap();
    file.rewind().unwrap();
    let unpacking = Unpacking::new(checkout.root.store.clone(), file, Sha1, ROOM as u64);
    let ended = unpacking.and_then(|mut unpacking| {
        while !unpacking.run(Instant::now())? {}
        Ok(())
    });
    check(&checkout, ended);
}

/// The content of each object in the store. All are whole, and together they fit its room.
fn stored(checkout: &Checkout) -> Vec<Vec<u8>> {
    let store = &checkout.root.store;
    let read = |file: io::Result<fs::DirEntry>| {
        let id = ObjectId::from_hex(file.unwrap().file_name().as_encoded_bytes()).unwrap();
        store.read(&id, ROOM).unwrap().unwrap().1
    };
    let files = fs::read_dir(store.0.path()).into_iter().flatten();
    let objects: Vec<_> = files.map(read).collect();
    assert!(objects.iter().map(Vec::len).sum::<usize>() <= ROOM);
    objects
}

/// Takes the parent's URL on one line, and then the `.gitmodules` of a submodule at `lib`.
pub fn gitmodules(data: &[u8]) {
    let (parent, file) = data.split_once_str("\n").unwrap_or((data, b""));
    let (Ok(parent), Ok(Some(url))) = (
        Address::parse(&parent.to_str_lossy()),
        submodule::url_of(file, "lib"),
    ) else {
        return;
    };
    let Ok(remote) = Remote::at(&parent) else {
        return;
    };
    let remote = remote
        .with_credential(Credential::basic("me", "password"))
        .with_insecure_skip_tls_verify(true);
    let Ok(address) = submodule::address(&remote.address, &url) else {
        return;
    };
    if url.starts_with("./") || url.starts_with("../") {
        assert_eq!(
            address.host(),
            parent.host(),
            "a relative URL changed the host"
        );
    }
    let Ok(own) = submodule::remote(&remote, &address) else {
        return;
    };
    if own.trust.skip_verify || !matches!(own.credential, Credential::Anonymous) {
        assert_eq!(address.host(), parent.host());
        assert_eq!(own.location.endpoint(), remote.location.endpoint());
        assert_eq!(own.is_ssh(), remote.is_ssh());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::string::bytes_regex;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_checks_hold_for_packs(
            data in bytes_regex(
                r"(?-u)base\|\x04[\x00-\x04](\x01x|\x90[\x00-\x04]|\x91[\x00-\x04]\x01){0,2}\|((100644|120000|40000|160000) [a./]{1,2}\x00\$){0,3}",
            ).unwrap(),
        ) {
            super::pack(&data);
        }

        #[test]
        fn the_checks_hold_for_gitmodules(
            text in r#"(https://h|ssh://h|git@h:)(/a){0,2}\n\[submodule "a"\]\npath = lib/?\nurl = (\./|\.\./|https://h|git@h:)[a1./:@]{0,6}\n"#,
        ) {
            super::gitmodules(text.as_bytes());
        }
    }
}
