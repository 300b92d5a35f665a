//! Unpacks a chart into memory.

use std::io::{self, Cursor, Read};

use flate2::read::{GzDecoder, MultiGzDecoder};
use tar::EntryType;

use crate::budget::Budget;
use crate::{Error, Kind, MemoryTree, Place, limits, tree};

/// The memory of an entry in a [`MemoryTree`], beside its name and content.
const ENTRY_BYTES: usize = 1200;
/// The decompression window that `xz -9` and `zstd --long` need.
const WINDOW_BYTES: u32 = 66 << 20;
/// About what a zip file's directory takes in memory, for each byte of the file.
const ZIP_FACTOR: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Codec {
    None,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

/// The extension of a compressed file, and that of a tar archive compressed in this way.
const CODECS: [(Codec, &str, &str); 5] = [
    (Codec::Gzip, ".gz", ".tgz"),
    (Codec::Bzip2, ".bz2", ".tbz2"),
    (Codec::Xz, ".xz", ".txz"),
    (Codec::Zstd, ".zst", ".tzst"),
    (Codec::Zstd, ".zstd", ".tzst"),
];

/// Whether Helm takes a file in `charts` for a chart.
pub(crate) fn is_archive_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [".tgz", ".tar.gz"].iter().any(|end| name.ends_with(end))
}

/// Why unpacking stopped.
enum Stop {
    /// The archive is corrupt. The I/O error is dropped, since its text may quote the download.
    Damaged,
    Refused(Error),
}

impl From<io::Error> for Stop {
    fn from(_: io::Error) -> Self {
        Self::Damaged
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// Unpacks `content`, or returns `None` if it is damaged. The archive type comes from `format`, or
/// else from the extension of `name`. Content that is not an archive becomes a single file. `label`
/// names the archive in messages.
pub(crate) fn unpack(
    content: &[u8],
    name: &str,
    format: &str,
    label: &str,
    budget: &Budget,
) -> Result<Option<MemoryTree>, Error> {
    let kind = match format {
        "" => name.to_ascii_lowercase(),
        format => format!(".{}", format.to_ascii_lowercase()),
    };
    let (codec, extension, short) = CODECS
        .into_iter()
        .find(|(_, extension, short)| kind.ends_with(extension) || kind.ends_with(short))
        .unwrap_or((Codec::None, "", ".tar"));
    let at = || Place::file(label);
    let is_zip = kind.rsplit('.').next() == Some("zip");
    let decoder = match codec {
        Codec::Xz | Codec::Zstd => WINDOW_BYTES as usize,
        Codec::Bzip2 => 4 << 20,
        _ => usize::from(is_zip) * ZIP_FACTOR * content.len(),
    };
    budget.hold(decoder, at)?;

    // A buffer that grows may be twice as large as what it holds.
    let allowed = limits::ARCHIVE.max.min(budget.room() / 2) as u64 + 1;
    let mut unpacker = Unpacker {
        tree: MemoryTree::default(),
        label,
        budget,
        count: 0,
    };
    // Limiting the stream also covers long names and other headers, which `tar` reads whole.
    let Ok(mut stream) = decode(codec, content).map(|stream| stream.take(allowed)) else {
        return Ok(None);
    };
    let mut left = allowed;
    let ended = if is_zip {
        unpacker.zip(content, &mut left)
    } else if kind.ends_with(short) || kind.ends_with(&format!(".tar{extension}")) {
        unpacker.tar(&mut stream)
    } else {
        let name = name.strip_suffix(extension).unwrap_or(name);
        unpacker.add(
            if name.is_empty() { "file" } else { name },
            Kind::File,
            &mut stream,
        )
    };
    let left = left.min(stream.limit());
    drop(stream);
    budget.release(decoder);
    let size = usize::try_from(allowed - left).unwrap_or(usize::MAX);
    limits::ARCHIVE.check(size, at)?;
    budget.hold(if left == 0 { usize::MAX } else { size }, at)?;
    budget.spend_bytes(size, at)?;
    // The tar reader stops before gzip's trailing checksum, so verifying that takes a second pass.
    let has_wrong_checksum = || {
        let mut stream = GzDecoder::new(content).take(limits::ARCHIVE.max as u64);
        codec == Codec::Gzip && io::copy(&mut stream, &mut io::sink()).is_err()
    };
    match ended {
        Ok(()) if !has_wrong_checksum() => Ok(Some(unpacker.tree)),
        Ok(()) | Err(Stop::Damaged) => Ok(None),
        Err(Stop::Refused(error)) => Err(error),
    }
}

fn decode(codec: Codec, content: &[u8]) -> io::Result<Box<dyn Read + '_>> {
    use ruzstd::decoding::StreamingDecoder;
    Ok(match codec {
        Codec::None => Box::new(content),
        Codec::Gzip => Box::new(MultiGzDecoder::new(content)),
        Codec::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(content)),
        Codec::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(
            content,
            true,
            WINDOW_BYTES >> 10,
        )),
        Codec::Zstd => Box::new(
            StreamingDecoder::new_with_max_window_size(content, WINDOW_BYTES.into())
                .map_err(io::Error::other)?,
        ),
    })
}

struct Unpacker<'a> {
    tree: MemoryTree,
    label: &'a str,
    budget: &'a Budget,
    count: usize,
}

impl Unpacker<'_> {
    fn tar(&mut self, stream: impl Read) -> Result<(), Stop> {
        for entry in tar::Archive::new(stream).entries()? {
            let mut entry = entry?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            match entry.header().entry_type() {
                // The oldest format marks a directory only by its slash.
                EntryType::Regular if !path.ends_with('/') => {
                    let size = entry.size();
                    let mut content = (&mut entry).take(size);
                    self.add(&path, Kind::File, &mut content)?;
                    if content.limit() > 0 {
                        return Err(Stop::Damaged);
                    }
                }
                EntryType::Symlink => {
                    let target = entry.link_name_bytes().unwrap_or_default();
                    self.add(&path, Kind::Symlink, &mut &*target)?;
                }
                EntryType::Regular | EntryType::Directory | EntryType::XGlobalHeader => {
                    self.add(&path, Kind::Directory, &mut io::empty())?;
                }
                _ => {
                    let problem = "only files, directories and symbolic links are unpacked";
                    let cause =
                        Place::file(&path[..path.floor_char_boundary(256)]).invalid(problem);
                    return Err(Place::file(self.label).invalid(cause).into());
                }
            }
        }
        Ok(())
    }

    /// `left` is how many more bytes it may unpack.
    fn zip(&mut self, content: &[u8], left: &mut u64) -> Result<(), Stop> {
        let mut archive = zip::ZipArchive::new(Cursor::new(content)).map_err(io::Error::from)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index).map_err(io::Error::from)?;
            let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
            let kind = match (entry.is_dir(), entry.is_symlink()) {
                (true, _) => Kind::Directory,
                (_, true) => Kind::Symlink,
                _ => Kind::File,
            };
            let mut content = entry.take(*left);
            let added = self.add(&path, kind, &mut content);
            *left = content.limit();
            added?;
        }
        Ok(())
    }

    fn add(&mut self, path: &str, kind: Kind, content: &mut dyn Read) -> Result<(), Stop> {
        let at = || Place::file(self.label);
        self.count += 1;
        limits::ARCHIVE_ENTRIES.check(self.count, at)?;
        limits::PATH.check(path.len(), at)?;
        // Each component of the path may create a directory, so each counts as an entry.
        self.budget
            .spend_entries(tree::components(path).count(), at)?;
        let Some(inside) = tree::clean(path).filter(|_| !path.starts_with('/')) else {
            return Err(Stop::Refused(Error::Outside {
                at: at(),
                target: path.to_owned(),
                boundary: "the archive",
            }));
        };
        let (mut bytes, before) = (Vec::new(), self.tree.entries());
        content.read_to_end(&mut bytes)?;
        let added = match kind {
            Kind::File => self.tree.add_file(&inside, bytes.into_boxed_slice()),
            Kind::Symlink => self.tree.add_symlink(&inside, bytes),
            Kind::Directory => Ok(()),
        };
        added.map_err(|error| at().invalid(error))?;
        limits::ARCHIVE_ENTRIES.check(self.tree.entries(), at)?;
        let size = (self.tree.entries() - before) * ENTRY_BYTES + path.len();
        Ok(self.budget.hold(size, at)?)
    }
}
