//! The charts that are already in a chart's `charts` directory.

use super::archive;
use super::ignore::Ignore;
use crate::Error;
use crate::budget::if_fetched;
use crate::tree::{self, Found, Reader};
use crate::{MemoryTree, Place, lfs, limits};

pub(super) struct Subchart {
    /// Its name in `charts`.
    pub(super) entry: String,
    /// The name and version in its Chart.yaml.
    pub(super) name: String,
    pub(super) version: String,
    pub(super) is_archive: bool,
    /// Helm does not see what `.helmignore` lists.
    pub(super) is_visible: bool,
}

pub(super) fn list(reader: Reader<'_>, chart: &str) -> Result<Vec<Subchart>, Error> {
    let Found::Directory(directory) = reader.find(chart, "charts")? else {
        return Ok(Vec::new());
    };
    let ignore = Ignore::read(reader, chart)?;
    let mut subcharts = Vec::new();
    for (entry, _) in reader.list(&directory)? {
        let _scope = reader.budget.scope();
        let (identity, is_archive) = match reader.find(&directory, &entry)? {
            _ if entry.starts_with(['_', '.']) => continue,
            Found::Directory(path) => (identity(reader, &path), false),
            Found::File(path) if archive::is_archive_name(&entry) => {
                (identity_of_file(reader, &path), true)
            }
            _ => continue,
        };
        let identity = if_fetched(identity)?.flatten();
        let is_visible = !ignore.hides(reader, "charts", false)?
            && !ignore.hides(reader, &tree::join("charts", &entry), is_archive)?;
        subcharts.extend(identity.map(|(name, version)| Subchart {
            entry,
            name,
            version,
            is_archive,
            is_visible,
        }));
    }
    if reader.budget.has_missed() {
        return Err(Error::NotFetched);
    }
    Ok(subcharts)
}

fn identity_of_file(reader: Reader<'_>, path: &str) -> Result<Option<(String, String)>, Error> {
    let (content, label) = (
        reader.read(path, limits::BUNDLE_CONTENT)?,
        reader.name(path),
    );
    if lfs::is_pointer(&content) {
        return Err(Place::file(&label).invalid(lfs::PROBLEM));
    }
    let unpacked = archive::unpack(&content, "", "tgz", &label, reader.budget)?
        .ok_or_else(|| Place::file(&label).invalid("this is not a whole .tgz archive"))?;
    archive_identity(reader, &unpacked, &label)
}

/// The name and version of a packaged chart.
pub(super) fn archive_identity(
    reader: Reader<'_>,
    unpacked: &MemoryTree,
    label: &str,
) -> Result<Option<(String, String)>, Error> {
    let reader = reader.of_archive(unpacked, label);
    for (top, _) in reader.list(tree::ROOT)? {
        if let Found::Directory(top) = reader.find(tree::ROOT, &top)? {
            return identity(reader, &top);
        }
    }
    Ok(None)
}

pub(super) fn identity(reader: Reader<'_>, chart: &str) -> Result<Option<(String, String)>, Error> {
    let Some((file, chart)) = reader.yaml(chart, "Chart.yaml")? else {
        return Ok(None);
    };
    let (name, version) = (chart.text("name"), chart.text("version"));
    // The name and version stay in memory after the archive is freed, so their size must be
    // limited.
    limits::CHART_IDENTITY.check(name.len() + version.len(), || Place::file(&file))?;
    Ok(Some((name, version)))
}
