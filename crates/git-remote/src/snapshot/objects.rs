//! A pack's objects, by the hash of their content.

use std::collections::HashMap;
use std::path::PathBuf;

use bytes::Bytes;
use gix_hash::{ObjectId, oid};
use gix_object::Kind;
use gix_pack::cache::Never;
use gix_pack::data::decode::entry::ResolvedBase;
use gix_pack::data::entry::Header;
use gix_pack::data::{self, Entry};
use gix_zlib::Inflate;

use super::{Budget, corrupt};
use crate::Error;

pub(super) struct Objects(HashMap<ObjectId, (Kind, Bytes)>);

impl Objects {
    pub(super) fn read(
        pack: Bytes,
        hash: gix_hash::Kind,
        budget: &mut Budget,
    ) -> Result<Self, Error> {
        // Resolving a delta takes room for its base, its result and itself.
        let pack = data::File::from_data(pack, PathBuf::new(), hash).map_err(corrupt)?;
        let pack = pack.with_alloc_limit_bytes(Some(budget.limits.unpacked_bytes));
        let mut reader = Reader {
            pack,
            inflate: Inflate::default(),
            objects: Self(HashMap::new()),
            waiting: HashMap::new(),
        };

        let mut offset = data::header::SIZE as u64;
        for _ in 0..reader.pack.num_objects() {
            let entry = reader.pack.entry(offset).map_err(corrupt)?;
            offset = entry.data_offset;
            offset += reader.take(entry, budget)? as u64;
        }
        Ok(reader.objects)
    }

    pub(super) fn get(&self, id: &oid, kind: Kind) -> Result<&Bytes, Error> {
        match self.0.get(id) {
            Some((found, content)) if *found == kind => Ok(content),
            _ => Err(Error::InvalidCommit(format!(
                "the server sent no {kind} {id}"
            ))),
        }
    }
}

struct Reader {
    pack: data::File<Bytes>,
    inflate: Inflate,
    objects: Objects,
    /// Deltas that came before their base, by that base.
    waiting: HashMap<ObjectId, Vec<Entry>>,
}

impl Reader {
    /// Takes in the next entry, and returns its length in the pack.
    fn take(&mut self, entry: Entry, budget: &mut Budget) -> Result<usize, Error> {
        let size = usize::try_from(entry.decompressed_size).unwrap_or(usize::MAX);
        budget.check(size)?;
        if let Header::RefDelta { base_id } = entry.header
            && !self.objects.0.contains_key(&base_id)
        {
            budget.spend(size)?;
            // Only decompressing it tells where it ends.
            let length = self
                .pack
                .decompress_entry(&entry, &mut self.inflate, &mut vec![0; size])
                .map_err(corrupt)?;
            self.waiting.entry(base_id).or_default().push(entry);
            return Ok(length);
        }

        let (id, length) = self.decode(entry, budget)?;
        let mut bases = vec![id];
        while let Some(base) = bases.pop() {
            for delta in self.waiting.remove(&base).unwrap_or_default() {
                bases.push(self.decode(delta, budget)?.0);
            }
        }
        Ok(length)
    }

    fn decode(&mut self, entry: Entry, budget: &mut Budget) -> Result<(ObjectId, usize), Error> {
        let find_base = |id: &oid, out: &mut Vec<u8>| {
            Ok(self.objects.0.get(id).map(|(kind, base)| {
                out.clear();
                out.extend_from_slice(base);
                ResolvedBase::OutOfPack {
                    kind: *kind,
                    end: base.len(),
                }
            }))
        };
        let mut content = Vec::new();
        let decoded = self.pack.decode_entry(
            entry,
            &mut content,
            &mut self.inflate,
            &find_base,
            &mut Never,
        );
        let outcome = decoded.map_err(|error| {
            if error.is_resource_exhausted() {
                budget.too_many_bytes()
            } else {
                corrupt(error)
            }
        })?;
        budget.spend(content.len())?;

        let id = gix_object::compute_hash(self.pack.object_hash(), outcome.kind, &content)
            .map_err(corrupt)?;
        content.shrink_to_fit();
        self.objects.0.insert(id, (outcome.kind, content.into()));
        Ok((id, outcome.compressed_size))
    }
}
