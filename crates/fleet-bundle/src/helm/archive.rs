//! Unpacks a chart into memory.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use tar::{Archive, EntryType};

use crate::limits::{self, Budget};
use crate::{Error, MemoryTree, Place, tree};

pub(super) fn is_archive_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [".tgz", ".tar.gz"]
        .iter()
        .any(|suffix| name.ends_with(suffix))
}

/// `label` names the archive in messages.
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
                tree.add_file(&inside, content)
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
    }
    Ok(tree)
}
