//! One build, from the tree to its Bundles.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;

use serde_json::json;

use crate::budget::{Budget, if_fetched};
use crate::config::Config;
use crate::discover::{self, BundleDir};
use crate::helm::{self, Pin, Supply};
use crate::resources::{self, Files, Gatherer};
use crate::tree::Reader;
use crate::warning::Warnings;
use crate::{
    Bounds, Bundle, ChartRequest, Charts, EmptyPath, Error, Options, Place, Tree, Warning,
};
use crate::{empty_path, image_scans, ineffective, inherit, json, limits, values};

/// The memory to reserve per byte of the GitRepo's targets. Each Bundle gets two copies of them, as
/// JSON values that are many times larger than their text.
const TARGETS_FACTOR: usize = 200;

/// What a build reports besides its Bundles.
#[derive(Clone, Default, PartialEq)]
pub struct Build {
    /// The paths that gave no Bundle. While one of them [is an error](EmptyPath::is_error), no
    /// Bundle may be pruned. If there are none, at least one Bundle was built.
    pub empty_paths: Vec<EmptyPath>,
    /// At most 100, sorted by file and line.
    pub warnings: Vec<Warning>,
}

/// How a build ended, other than in an [`Error`].
pub enum Outcome {
    /// Nothing more is needed.
    Built(Build),
    /// Download these charts, add them to the [`Charts`] and build again. Each comes with the first
    /// place that asks for it. The next build may ask for their dependencies, but it goes no
    /// deeper.
    NeedsCharts(BTreeMap<ChartRequest, Place>),
}

/// Builds a GitRepo's Bundles. It blocks for a time proportional to the size of the files it uses.
///
/// Each Bundle is passed to `take` as soon as it is done, so that only one is in memory. Discard
/// them unless the outcome is [`Outcome::Built`].
pub fn build(
    tree: &dyn Tree,
    options: &Options,
    charts: &Charts,
    bounds: Bounds,
    mut take: impl FnMut(Bundle) -> io::Result<()>,
) -> Result<Outcome, Error> {
    let warnings = Warnings::default();
    let mut outcome = Budget::within(bounds, |budget| {
        let reader = Reader::new(tree, budget, &warnings);
        build_all(reader, options, Supply::new(charts), &mut take)
    })?;
    if let Outcome::Built(build) = &mut outcome {
        build.warnings = warnings.into_list();
    }
    Ok(outcome)
}

fn build_all(
    reader: Reader<'_>,
    options: &Options,
    mut supply: Supply<'_>,
    take: &mut dyn FnMut(Bundle) -> io::Result<()>,
) -> Result<Outcome, Error> {
    let targets = json::size(&options.targets) * TARGETS_FACTOR;
    reader
        .budget
        .hold(targets, || Place::file("spec.targets"))?;
    let found = discover::search(reader, options)?;
    let mut sources = BTreeMap::new();
    let mut total_size = 0;
    let (mut fruitful_paths, mut fruitless) = (BTreeSet::<usize>::new(), Vec::new());
    for (source, paths) in &found.directories {
        let _scope = reader.budget.scope();
        supply.credential_path = source.best_match(&options.credential_paths).cloned();
        let Some(config) = if_fetched(Config::read(reader, source))? else {
            continue;
        };
        let gathered = if_fetched(gather(reader, source, &config, &mut supply))?;
        let is_short = supply.is_short() || reader.budget.has_missed();
        let Some((files, pins)) = gathered.filter(|_| !is_short) else {
            continue;
        };
        if files.is_empty() {
            fruitless.push((source, paths));
            continue;
        }
        ineffective::warn(reader, options, &config, &files);
        let assembled = assemble(reader, options, source, config, &files, pins);
        let Some((bundle, size)) = if_fetched(assembled)? else {
            continue;
        };
        total_size += size;
        limits::OUTPUT.check(total_size, || source.place())?;
        fruitful_paths.extend(paths);
        if let Some(first) = sources.insert(bundle.name.clone(), source) {
            return Err(Error::NameClash {
                name: bundle.name,
                first: first.place(),
                second: source.place(),
            });
        }
        take(bundle).map_err(Error::NotKept)?;
    }
    if supply.is_short() {
        return Ok(Outcome::NeedsCharts(supply.into_missing()));
    }

    for (source, paths) in fruitless {
        // Links, and paths that give no Bundle at all, need no warning: they are reported as empty
        // paths below.
        if source.is_declared && !source.is_link && paths.is_subset(&fruitful_paths) {
            reader.warn(
                source.place(),
                format!("this {}, so it is no Bundle", source.why_empty()),
            );
        }
    }
    let paths = found.paths.iter().enumerate();
    let paths = paths.filter(|(index, _)| !fruitful_paths.contains(index));
    let mut empty_paths: Vec<_> = paths.map(|(_, path)| EmptyPath::written(path)).collect();
    let built: HashSet<_> = sources
        .values()
        .map(|source| source.directory.as_str())
        .collect();
    empty_paths.extend(empty_path::of_links(reader, options, &found.links, &built)?);
    Ok(Outcome::Built(Build {
        empty_paths,
        warnings: Vec::new(),
    }))
}

/// The Bundle's own files, and those of the charts that it takes from elsewhere.
fn gather(
    reader: Reader<'_>,
    source: &BundleDir,
    config: &Config,
    supply: &mut Supply<'_>,
) -> Result<(Files, Vec<Pin>), Error> {
    let mut gatherer = Gatherer::new(reader, source, config)?;
    if source.contributes_files() {
        gatherer.add(reader, &source.directory, "", supply)?;
    }
    for (prefix, remote) in helm::remote_charts(reader, source, config)? {
        let Some(chart) = supply.get(remote.source.clone(), &remote.at)? else {
            continue;
        };
        let add = |reader: Reader<'_>, root: &str| gatherer.add(reader, root, &prefix, supply);
        if_fetched(remote.open(reader, chart, add))?;
    }
    gatherer.finish(reader)
}

/// The finished Bundle and its size.
fn assemble(
    reader: Reader<'_>,
    options: &Options,
    source: &BundleDir,
    mut config: Config,
    files: &Files,
    pins: Vec<Pin>,
) -> Result<(Bundle, usize), Error> {
    let destinations = inherit::destinations(options, config.override_targets.take());
    let values = values::extract(reader, &source.directory, &mut config, &destinations)?;
    let default_name = source.default_name(&options.name);
    let mut bundle = Bundle {
        image_scans: image_scans::of(&config, &default_name, options)?,
        contents: None,
        name: config.name.unwrap_or(default_name),
        namespace: options.namespace.clone(),
        labels: inherit::labels(options, config.labels),
        annotations: config.annotations,
        spec: inherit::spec(options, config.spec, destinations),
        values,
        pins,
    };
    let annotations = bundle.annotations.iter();
    let annotations_size = annotations.map(|(key, value)| key.len() + value.len());
    limits::ANNOTATIONS.check(annotations_size.sum(), || source.place())?;
    let values_size: usize = bundle.values.values().map(String::len).sum();
    let settings_size = json::size(&bundle.manifest());
    let (at, other_size) = (source.place(), settings_size + values_size);
    let limit = if options.oci_storage {
        limits::CONTENTS
    } else {
        limits::BUNDLE
    };
    let (resources, size) = resources::encode(files, other_size, limit, &at, reader.budget)?;
    if options.oci_storage {
        limits::BUNDLE.check(settings_size, || at)?;
        let (contents, id) = resources::contents(&resources);
        (bundle.contents, bundle.spec["contentsId"]) = (Some(contents), id.into());
    } else {
        limits::BUNDLE.check(settings_size + size, || at)?;
        bundle.spec["resources"] = json!(resources);
    }
    Ok((bundle, other_size + size))
}
