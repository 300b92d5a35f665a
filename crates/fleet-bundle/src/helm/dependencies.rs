//! What `helm dependency build` would do to a chart that lacks a dependency.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;

use super::lock::{self, Dependency};
use super::subcharts::{self, Subchart};
use super::{Chart, ChartSource, Pin, Supply, VersionRange, package, source, version};
use crate::tree::Reader;
use crate::warning::quoted;
use crate::yaml::Node;
use crate::{Error, Place, limits};

/// Changes to a chart's directory.
pub(crate) struct Update {
    /// Files to put in `charts`.
    pub(crate) archives: BTreeMap<String, Bytes>,
    /// Files to take out of it first.
    pub(crate) outdated: HashSet<String>,
    /// The name and text of a new lock file, or `None` if the existing one is up to date.
    pub(crate) lock: Option<(&'static str, String)>,
    /// The dependencies whose versions the lock file chose.
    pub(crate) pins: Vec<Pin>,
}

/// Checks the chart in `directory`. If any dependency is missing, all are fetched: in the version
/// that the lock file has, or else in the newest that is allowed.
pub(crate) fn update_dependencies(
    reader: Reader<'_>,
    directory: &str,
    supply: &mut Supply<'_>,
) -> Result<Option<Update>, Error> {
    let Some((file, chart)) = reader.yaml(directory, "Chart.yaml")? else {
        return Ok(None);
    };
    check_chart(&chart, &file)?;
    // Parse values.yaml, so that a chart with broken defaults does not replace one that works. A
    // downloaded chart is left for Helm to check, since the user cannot fix it.
    if !reader.is_archive() {
        let _defaults = reader.budget.scope();
        reader.yaml(directory, "values.yaml")?;
    }

    let wanted = declared(reader, directory, &file, &chart)?;
    if wanted.is_empty() {
        return Ok(None);
    }
    let present = subcharts::list(reader, directory)?;
    let visible: HashSet<_> = present
        .iter()
        .filter(|chart| chart.is_visible)
        .map(|chart| &chart.name)
        .collect();
    if wanted
        .iter()
        .all(|dependency| visible.contains(&dependency.name))
    {
        warn_of_other_versions(reader, &wanted, &present);
        return Ok(None);
    }

    let is_legacy = matches!(chart.text("apiVersion").as_str(), "" | "v1");
    let lock_file = if is_legacy {
        "requirements.lock"
    } else {
        "Chart.lock"
    };
    let old_lock = reader.yaml(directory, lock_file)?;
    let mut archives = BTreeMap::new();
    let mut pins = Vec::new();
    let mut versions = Vec::new();
    for (index, dependency) in wanted.iter().enumerate() {
        let mut source = match origin(dependency, &present)? {
            Origin::Vendored => {
                versions.push(dependency.version.clone());
                continue;
            }
            Origin::Directory(path) => {
                let package = package::package(reader, directory, path, dependency)?;
                archives.insert(package.file_name, package.archive);
                versions.push(package.version);
                continue;
            }
            Origin::Download(source) => source,
        };
        if let Some((file, lock)) = &old_lock
            && let ChartSource::Repository { version, .. } | ChartSource::Registry { version, .. } =
                &mut source
        {
            if let Some(entry) = lock::entry(lock, index, dependency) {
                *version = entry.text("version");
                pins.push(Pin {
                    name: dependency.name.clone(),
                    version: version.clone(),
                    range: dependency.version.clone(),
                    at: Place::line(file, entry.line),
                    lock_file: lock_file.into(),
                    chart: String::new(),
                });
            } else {
                let problem =
                    "is out of date, so the newest is taken; run `helm dependency update`";
                reader.warn(
                    Place::file(file),
                    format!("the version of {} {problem}", quoted(&dependency.name)),
                );
            }
        }
        if let Some(chart) = supply.get(source, &dependency.at)? {
            archives.insert(
                chart.file_name.clone(),
                downloaded(reader, chart, &dependency.at)?,
            );
            versions.push(chart.version.clone());
        }
    }
    if versions.len() < wanted.len() {
        return Ok(None);
    }

    let is_vendored = |name: &str| {
        wanted
            .iter()
            .any(|wanted| wanted.name == name && wanted.repository.is_empty())
    };
    let outdated = present
        .into_iter()
        .filter(|chart| chart.is_archive && !is_vendored(&chart.name));
    let old_digest = old_lock.map(|(_, lock)| lock.text("digest"));
    let versions: Vec<_> = versions.iter().map(String::as_str).collect();
    let (digest, text) = lock::write(&wanted, &versions);
    Ok(Some(Update {
        archives,
        outdated: outdated.map(|chart| chart.entry).collect(),
        lock: (old_digest != Some(digest)).then_some((lock_file, text)),
        pins,
    }))
}

/// Reads a downloaded dependency. Fails unless the archive holds a chart.
fn downloaded(reader: Reader<'_>, chart: &Chart, at: &Place) -> Result<Bytes, Error> {
    let (archive, label) = (
        chart.read(reader, at)?,
        format!("{at}: {}", chart.file_name),
    );
    let _scope = reader.budget.scope();
    let unpacked = chart.unpack(reader, &archive, "tgz", &label)?;
    match subcharts::archive_identity(reader, &unpacked, &label)? {
        Some(_) => Ok(archive),
        None => Err(Place::file(&label).invalid("this archive holds no chart")),
    }
}

/// Helm uses what is in `charts`, whatever version the chart asks for.
fn warn_of_other_versions(reader: Reader<'_>, wanted: &[Dependency], present: &[Subchart]) {
    for dependency in wanted.iter().filter(|wanted| !wanted.version.is_empty()) {
        let own = present.iter().filter(|chart| chart.name == dependency.name);
        let versions = own.map(|chart| chart.version.as_str());
        if VersionRange::parse(&dependency.version)
            .is_some_and(|range| range.best(versions).is_none())
        {
            let problem = "is ignored, since charts/ holds another; run `helm dependency update`";
            reader.warn(
                dependency.at.clone(),
                format!("the version of {} {problem}", quoted(&dependency.name)),
            );
        }
    }
}

fn check_chart(chart: &Node, file: &str) -> Result<(), Error> {
    let at = |field| Place::line(file, chart.get(field).unwrap_or(chart).line);
    if chart.text("name").is_empty() {
        return Err(at("name").invalid("the chart needs a name"));
    }
    if version::parse(&chart.text("version")).is_none() {
        return Err(at("version").invalid("the chart needs a version such as 1.0.0"));
    }
    Ok(())
}

fn declared(
    reader: Reader<'_>,
    directory: &str,
    chart_file: &str,
    chart: &Node,
) -> Result<Vec<Dependency>, Error> {
    let requirements = reader.yaml(directory, "requirements.yaml")?;
    let legacy = requirements
        .as_ref()
        .and_then(|(file, node)| Some((file.as_str(), node.get("dependencies")?)));
    let Some((file, list)) = legacy.or_else(|| Some((chart_file, chart.get("dependencies")?)))
    else {
        return Ok(Vec::new());
    };
    limits::CHARTS.check(list.items().len(), || Place::line(file, list.line))?;
    list.items()
        .iter()
        .map(|node| Dependency::read(node, file))
        .collect::<Result<_, _>>()
}

enum Origin<'a> {
    /// It has no repository, and is in `charts` already.
    Vendored,
    Directory(&'a str),
    Download(ChartSource),
}

fn origin<'a>(dependency: &'a Dependency, present: &[Subchart]) -> Result<Origin<'a>, Error> {
    let Dependency {
        name,
        version,
        repository,
        at,
        ..
    } = dependency;
    let invalid = |problem: &str| {
        at.clone()
            .invalid(format!("the dependency {name:?} {problem}"))
    };
    limits::PATH.check(name.len() + version.len() + repository.len(), || at.clone())?;
    let range = VersionRange::parse(version)
        .filter(|_| !version.is_empty())
        .ok_or_else(|| invalid("needs a version, or a range such as ^1.2.0"))?;
    let version = version.clone();
    if repository.is_empty() {
        let fits = |chart: &Subchart| {
            chart.entry == *name && range.best([chart.version.as_str()]).is_some()
        };
        if present.iter().any(fits) {
            return Ok(Origin::Vendored);
        }
        Err(invalid(
            "has no repository, and charts/ has no directory with that name and version",
        ))
    } else if let Some(path) = repository.strip_prefix("file://") {
        Ok(Origin::Directory(path))
    } else if repository.starts_with("oci://") {
        let url = format!("{}/{name}", repository.trim_end_matches('/'));
        Ok(Origin::Download(ChartSource::Registry { url, version }))
    } else if source::is_http(repository) {
        Ok(Origin::Download(ChartSource::Repository {
            url: repository.clone(),
            name: name.clone(),
            version,
        }))
    } else {
        Err(invalid("needs its repository's URL, not an alias"))
    }
}
