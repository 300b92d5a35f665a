//! Packages a `file://` dependency, as `helm package` would, but the same every time.

use std::io;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::ignore::Ignore;
use super::lock::Dependency;
use super::{VersionRange, subcharts};
use crate::budget::if_fetched;
use crate::tree::{self, Found, Reader};
use crate::{Error, limits};

pub(super) struct Package {
    pub(super) file_name: String,
    pub(super) version: String,
    pub(super) archive: Bytes,
}

/// `path` is relative to the directory of the `chart` that depends on it.
pub(super) fn package(
    reader: Reader<'_>,
    chart: &str,
    path: &str,
    dependency: &Dependency,
) -> Result<Package, Error> {
    let at = || dependency.at.clone();
    let invalid =
        |problem: &str| at().invalid(format!("the dependency {:?} {problem}", dependency.name));
    let root = match reader.find(chart, path)? {
        Found::Directory(root) if !path.starts_with('/') => root,
        Found::File(_) | Found::Missing if !path.starts_with('/') => {
            return Err(invalid(&format!(
                "is not in {path:?}, which is no directory"
            )));
        }
        _ => return Err(reader.outside(at(), path)),
    };
    let (name, version) = subcharts::identity(reader, &root)?
        .filter(|(name, _)| !name.is_empty() && !name.contains('/'))
        .ok_or_else(|| {
            invalid(&format!(
                "is not in {path:?}, which has no Chart.yaml with a name"
            ))
        })?;
    let range = VersionRange::parse(&dependency.version);
    if range.is_none_or(|range| range.best([version.as_str()]).is_none()) {
        return Err(invalid(&format!(
            "has the version {version:?}, which is not the one asked for"
        )));
    }

    let mut packager = Packager {
        reader,
        ignore: Ignore::read(reader, &root)?,
        name: &name,
        dependency,
        archive: tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default())),
    };
    packager.directory(&root, "")?;
    let archive = packager.archive.into_inner().and_then(GzEncoder::finish);
    Ok(Package {
        file_name: format!("{name}-{version}.tgz"),
        archive: archive.map_err(|error| at().invalid(error))?.into(),
        version,
    })
}

struct Packager<'a> {
    reader: Reader<'a>,
    ignore: Ignore,
    name: &'a str,
    dependency: &'a Dependency,
    archive: tar::Builder<GzEncoder<Vec<u8>>>,
}

impl Packager<'_> {
    /// Links are followed, as Helm does, but only within the tree.
    fn directory(&mut self, directory: &str, relative: &str) -> Result<(), Error> {
        let (reader, at) = (self.reader, || self.dependency.at.clone());
        limits::DEPTH.check(tree::components(relative).count(), at)?;
        for (name, _) in reader.list(directory)? {
            let inside = tree::join(relative, &name);
            let found = reader.find(directory, &name)?;
            let is_file = !matches!(found, Found::Directory(_));
            let is_hidden_template = relative == "templates" && name.starts_with('.');
            if is_hidden_template || self.ignore.hides(reader, &inside, is_file)? {
                continue;
            }
            let link = || reader.place(&tree::join(directory, &name));
            match found {
                Found::Directory(path) => self.directory(&path, &inside)?,
                Found::File(path) => {
                    if let Some(content) = if_fetched(reader.read(&path, limits::ARCHIVE))? {
                        reader.budget.hold(2 * content.len(), link)?;
                        self.add(&inside, &content)
                            .map_err(|error| link().invalid(error))?;
                    }
                }
                Found::Missing => return Err(link().invalid("links to nothing")),
                Found::Outside => return Err(reader.outside(link(), &name)),
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &str, content: &[u8]) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        let path = tree::join(self.name, path);
        self.archive.append_data(&mut header, path, content)
    }
}
