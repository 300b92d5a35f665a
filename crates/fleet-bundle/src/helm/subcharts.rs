//! The charts that are already in a chart's `charts` directory.

use super::archive;
use crate::error::Stop;
use crate::glob::Glob;
use crate::tree::{self, Found, Reader};
use crate::{Place, limits, text};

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

pub(super) fn list(reader: Reader<'_>, chart: &str) -> Result<Vec<Subchart>, Stop> {
    let Found::Directory(directory) = reader.find(chart, "charts")? else {
        return Ok(Vec::new());
    };
    let helmignore = reader.settings(chart, ".helmignore")?;
    let patterns = helmignore
        .as_ref()
        .and_then(|(file, content)| text::decode(content, file).ok());
    let mut subcharts = Vec::new();
    for (entry, _) in reader.list(&directory)? {
        let (identity, is_archive) = match reader.find(&directory, &entry)? {
            _ if entry.starts_with(['_', '.']) => continue,
            Found::Directory(path) => (identity(reader, &path)?, false),
            Found::File(path) if archive::is_archive_name(&entry) => {
                let content = reader.read(&path, limits::BUNDLE_CONTENT)?;
                (
                    archive_identity(reader, &content, &reader.name(&path))?,
                    true,
                )
            }
            _ => continue,
        };
        let mut is_visible = true;
        for pattern in patterns.as_deref().unwrap_or_default().lines() {
            reader.budget.check_time()?;
            is_visible &= !hides(pattern.trim(), &entry, is_archive);
        }
        subcharts.extend(identity.map(|(name, version)| Subchart {
            entry,
            name,
            version,
            is_archive,
            is_visible,
        }));
    }
    Ok(subcharts)
}

/// The name and version of a packaged chart.
pub(super) fn archive_identity(
    reader: Reader<'_>,
    content: &[u8],
    label: &str,
) -> Result<Option<(String, String)>, Stop> {
    let unpacked = archive::unpack(content, label, reader.budget)?;
    let reader = reader.of_archive(&unpacked, label);
    for (top, _) in reader.list(tree::ROOT)? {
        if let Found::Directory(top) = reader.find(tree::ROOT, &top)? {
            return identity(reader, &top);
        }
    }
    Ok(None)
}

fn identity(reader: Reader<'_>, chart: &str) -> Result<Option<(String, String)>, Stop> {
    let Some((file, chart)) = reader.yaml(chart, "Chart.yaml")? else {
        return Ok(None);
    };
    let (name, version) = (chart.text("name"), chart.text("version"));
    // These outlive their archive, so those of many archives add up.
    limits::CHART_IDENTITY.check(name.len() + version.len(), || Place::file(&file))?;
    Ok(Some((name, version)))
}

/// Whether a line of `.helmignore` covers `charts/<entry>`.
fn hides(line: &str, entry: &str, is_file: bool) -> bool {
    let matches = |pattern: &str, name| Glob::parse(pattern).is_ok_and(|glob| glob.matches(name));
    let covers_entry = |pattern| matches(pattern, entry) && !(is_file && line.ends_with('/'));
    match tree::components(line).collect::<Vec<_>>()[..] {
        [only] => matches(only, "charts") || (!line.starts_with('/') && covers_entry(only)),
        [first, second] => matches(first, "charts") && covers_entry(second),
        _ => false,
    }
}
