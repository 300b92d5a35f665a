//! Takes a pack's objects into the store. Everything streams from disk to disk, so the memory that
//! it takes does not depend on the pack.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::time::Instant;

use flate2::bufread::ZlibDecoder;
use gix_hash::ObjectId;
use gix_pack::data::entry::Header;
use gix_pack::data::{self, Entry};

use super::store::{HEADER_BYTES, Object, Store};

/// The most deltas that may wait for a base that comes later in the pack. Git sends a base before
/// its deltas, so real packs have none.
const MAX_EARLY_DELTAS: usize = 10_000;

/// A pack that is being read. An error of the kind `FileTooLarge` means that the store is full.
pub(super) struct Unpacking {
    store: Store,
    hash: gix_hash::Kind,
    /// How large the store may become.
    room: u64,
    pack: BufReader<File>,
    unread: u32,
    /// The pack offsets of deltas whose base has not been read yet, by that base.
    waiting: HashMap<ObjectId, Vec<u64>>,
    early_deltas: usize,
    /// The offsets of deltas whose base has since been stored.
    ready: Vec<u64>,
}

impl Unpacking {
    pub(super) fn new(
        store: Store,
        pack: File,
        hash: gix_hash::Kind,
        room: u64,
    ) -> io::Result<Self> {
        let (mut pack, mut header) = (BufReader::new(pack), [0; data::header::SIZE]);
        pack.read_exact(&mut header)?;
        let (_, unread) = data::header::decode(&header).map_err(|_| corrupt("it is no pack"))?;
        Ok(Self {
            store,
            hash,
            room,
            pack,
            unread,
            waiting: HashMap::new(),
            early_deltas: 0,
            ready: Vec::new(),
        })
    }

    /// Unpacks until the pack ends or the time `until` has passed, so that other builds get a turn.
    /// Returns whether the pack ended.
    pub(super) fn run(&mut self, until: Instant) -> io::Result<bool> {
        loop {
            let offset = if self.unread > 0 {
                self.unread -= 1;
                self.pack.stream_position()?
            } else if let Some(offset) = self.ready.pop() {
                self.pack.seek(SeekFrom::Start(offset))?
            } else {
                return Ok(true);
            };
            if let Some(id) = self.take(offset)? {
                self.ready
                    .extend(self.waiting.remove(&id).unwrap_or_default());
            }
            if Instant::now() >= until {
                return Ok(false);
            }
        }
    }

    fn take(&mut self, offset: u64) -> io::Result<Option<ObjectId>> {
        let entry = Entry::from_read(&mut self.pack, offset, self.hash.len_in_bytes())?;
        let room = self.room.saturating_sub(self.store.0.size());
        let fitting = |size| (size < room).then_some(size).ok_or(ErrorKind::FileTooLarge);
        let size = fitting(entry.decompressed_size)?;
        let mut content = BufReader::new(ZlibDecoder::new(&mut self.pack));
        let id = match (entry.header, entry.header.as_kind()) {
            (_, Some(kind)) => {
                let fill = |out: &mut dyn Write| copy(&mut content, size, out);
                Some(self.store.write((self.hash, kind, size), fill)?)
            }
            (Header::RefDelta { base_id }, _) => {
                let mut delta = (&mut content).take(size);
                let (base_size, size) = (varint(&mut delta)?, fitting(varint(&mut delta)?)?);
                let base = self.store.open(&base_id);
                if let Some(base) = base.filter(|base| base.size == base_size) {
                    let head = (self.hash, base.kind, size);
                    let fill = |out: &mut dyn Write| apply(&mut delta, &base, size, out);
                    Some(self.store.write(head, fill)?)
                } else {
                    self.early_deltas += 1;
                    if self.early_deltas <= MAX_EARLY_DELTAS {
                        self.waiting.entry(base_id).or_default().push(offset);
                    }
                    io::copy(&mut delta, &mut io::sink())?;
                    None
                }
            }
            _ => return Err(corrupt("it has a kind of delta that was not asked for")),
        };
        // Reading to the end also leaves the pack at the next entry.
        if !content.fill_buf()?.is_empty() {
            return Err(corrupt("an object is longer than it says"));
        }
        Ok(id)
    }
}

/// Follows a delta's instructions: each inserts some bytes, or copies a part of the base.
fn apply(
    delta: &mut impl BufRead,
    base: &Object,
    size: u64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut left = size;
    while !delta.fill_buf()?.is_empty() {
        let instruction = byte(delta)?;
        let mut take = |length| {
            let rest = left.checked_sub(length).filter(|_| length > 0);
            left = rest.ok_or_else(|| corrupt("a delta is malformed"))?;
            Ok::<_, io::Error>(length)
        };
        if instruction & 0x80 == 0 {
            copy(&mut *delta, take(instruction.into())?, out)?;
            continue;
        }
        // Seven bits say which bytes follow: four of the offset, then three of the length.
        let mut fields = [0; 8];
        for bit in (0..7).filter(|bit| instruction & (1 << bit) != 0) {
            fields[bit] = byte(delta)?;
        }
        let fields = u64::from_le_bytes(fields);
        let length = Some(fields >> 32).filter(|length| *length > 0);
        (&base.file).seek(SeekFrom::Start(HEADER_BYTES + (fields & 0xffff_ffff)))?;
        copy(&base.file, take(length.unwrap_or(0x1_0000))?, out)?;
    }
    if left > 0 {
        return Err(corrupt("a delta is malformed"));
    }
    Ok(())
}

fn copy(from: impl Read, length: u64, to: &mut dyn Write) -> io::Result<()> {
    if io::copy(&mut from.take(length), to)? < length {
        return Err(corrupt("an object is shorter than it says"));
    }
    Ok(())
}

fn varint(from: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    for shift in (0..63).step_by(7) {
        let next = byte(from)?;
        value |= u64::from(next & 0x7f) << shift;
        if next & 0x80 == 0 {
            return Ok(value);
        }
    }
    Err(corrupt("a delta is malformed"))
}

fn byte(from: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    from.read_exact(&mut byte).map(|()| byte[0])
}

fn corrupt(cause: &'static str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}
