//! Unpacks a chart into memory.

use std::io::{self, Read};

use flate2::read::{GzDecoder, MultiGzDecoder};
use tar::{Archive, EntryType};

use crate::limits::{self, Budget};
use crate::{Error, MemoryTree, Place, tree};

pub(super) fn is_archive_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [".tgz", ".tar.gz"]
        .iter()
        .any(|suffix| name.ends_with(suffix))
}

/// Whether a download is named as a `.tgz` but is cut short, corrupt or something else, such as an
/// error page. It blocks while it unpacks. One that is too large is left for the build to refuse.
pub fn is_damaged_chart(file_name: &str, content: &[u8]) -> bool {
    let allowed = limits::ARCHIVE.max as u64 + 1;
    // The tar archive ends before gzip's checksum, so each needs a reading of its own.
    let fails_as_gzip =
        || io::copy(&mut GzDecoder::new(content).take(allowed), &mut io::sink()).is_err();
    let fails_as_tar = || {
        let mut stream = MultiGzDecoder::new(content).take(allowed);
        let is_whole = Archive::new(&mut stream)
            .entries()
            .is_ok_and(|mut entries| entries.all(|entry| entry.is_ok()));
        !is_whole && stream.limit() > 0
    };
    is_archive_name(file_name) && (fails_as_gzip() || fails_as_tar())
}

/// `label` names the archive in messages. Limits are for one archive, so callers drop each tree
/// before the next, and keep only what another limit covers.
pub(crate) fn unpack(archive: &[u8], label: &str, budget: &Budget) -> Result<MemoryTree, Error> {
    let at = || Place::file(label);
    let allowed = limits::ARCHIVE.max as u64 + 1;
    // Limiting the stream also covers long names and other headers, which `tar` reads whole.
    let mut stream = MultiGzDecoder::new(archive).take(allowed);
    let unpacked = read_entries(&mut stream, label, budget);
    let size = usize::try_from(allowed - stream.limit()).unwrap_or(usize::MAX);
    limits::ARCHIVE.check(size, at)?;
    budget.spend_bytes(size, at)?;
    unpacked
}

fn read_entries(stream: impl Read, label: &str, budget: &Budget) -> Result<MemoryTree, Error> {
    let at = || Place::file(label);
    // The error's own text may quote the download.
    let broken = |_: io::Error| at().invalid("this is not a whole .tgz archive");
    let mut tree = MemoryTree::default();
    let mut archive = Archive::new(stream);
    for (index, entry) in archive.entries().map_err(broken)?.enumerate() {
        let mut entry = entry.map_err(broken)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        limits::ARCHIVE_ENTRIES.check(index + 1, at)?;
        limits::PATH.check(path.len(), at)?;
        // Each name on the way may become a directory.
        budget.spend_entries(tree::components(&path).count(), at)?;
        let Some(inside) = tree::clean(&path).filter(|_| !path.starts_with('/')) else {
            return Err(Error::Outside {
                at: at(),
                target: path,
                boundary: "the archive",
            });
        };
        let added = match entry.header().entry_type() {
            // The oldest format marks a directory only so.
            EntryType::Regular if path.ends_with('/') => Ok(()),
            EntryType::Regular => {
                let mut content = Vec::new();
                entry.read_to_end(&mut content).map_err(broken)?;
                if content.len() as u64 != entry.size() {
                    return Err(broken(io::ErrorKind::UnexpectedEof.into()));
                }
                tree.add_file(&inside, content.into_boxed_slice())
            }
            EntryType::Symlink => tree.add_symlink(
                &inside,
                entry.link_name_bytes().unwrap_or_default().into_owned(),
            ),
            EntryType::Directory | EntryType::XGlobalHeader => Ok(()),
            _ => Err(Place::file(&inside)
                .invalid("only files, directories and symbolic links are unpacked")),
        };
        added.map_err(|error| at().invalid(error))?;
        limits::ARCHIVE_ENTRIES.check(tree.entries(), at)?;
    }
    Ok(tree)
}
