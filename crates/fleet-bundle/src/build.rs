//! One build, from the tree to its Bundles.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Instant;

use crate::config::Config;
use crate::discover::{self, BundleDir};
use crate::error::Stop;
use crate::helm::{self, Pin, Supply};
use crate::limits::{self, Budget};
use crate::resources::{self, Files, Gatherer};
use crate::tree::{self, Reader};
use crate::warning::Warnings;
use crate::{Bundle, ChartSource, Charts, EmptyPath, Error, Options, Place, Tree, Unsupported};
use crate::{Warning, empty_path, ineffective, inherit, json, values};

/// What a tree gives.
#[derive(Clone, Default, PartialEq)]
pub struct Build {
    /// Every Bundle, sorted by name. There is none only if there are empty paths.
    pub bundles: Vec<Bundle>,
    /// While one of these [is an error](EmptyPath::is_error), nothing may be pruned.
    pub empty_paths: Vec<EmptyPath>,
    /// At most 100, sorted by file and line.
    pub warnings: Vec<Warning>,
}

/// How a build ended, other than in an [`Error`].
pub enum Outcome {
    /// Nothing more is needed.
    Built(Build),
    /// Download these, add them to the [`Charts`] and build again. Each comes with the first place
    /// that asks for it. They may in turn need their dependencies, but nothing after that.
    NeedsCharts(BTreeMap<ChartSource, Place>),
    /// Only Fleet's Job can build this tree.
    NeedsJob(Unsupported),
}

/// Builds a GitRepo's Bundles. It blocks, for a time that follows the size of the files it uses.
pub fn build(
    tree: &dyn Tree,
    options: &Options,
    charts: &Charts,
    deadline: Instant,
) -> Result<Outcome, Error> {
    let (budget, warnings) = (Budget::until(deadline), Warnings::default());
    match build_all(
        Reader::new(tree, &budget, &warnings),
        options,
        Supply::new(charts),
    ) {
        Ok(Outcome::Built(build)) => Ok(Outcome::Built(Build {
            warnings: warnings.into_list(),
            ..build
        })),
        Ok(outcome) => Ok(outcome),
        Err(Stop::NeedsJob(why)) => Ok(Outcome::NeedsJob(why)),
        Err(Stop::Failed(error)) => Err(error),
    }
}

fn build_all(
    reader: Reader<'_>,
    options: &Options,
    mut supply: Supply<'_>,
) -> Result<Outcome, Stop> {
    if options.oci_storage {
        return Err(Unsupported::OciStorage.into());
    }
    let found = discover::search(reader, options)?;
    let mut bundles = BTreeMap::new();
    let mut total_size = 0;
    let (mut fruitful_paths, mut fruitless) = (BTreeSet::<usize>::new(), Vec::new());
    for (source, paths) in &found.directories {
        let config = Config::read(reader, source)?;
        config.check_support()?;
        let (files, pins) = gather(reader, source, &config, &mut supply)?;
        if supply.is_short() {
            continue;
        }
        if files.is_empty() {
            fruitless.push((source, paths));
            continue;
        }
        ineffective::warn(reader, options, &config, &files);
        let (bundle, size) = assemble(reader, options, source, config, &files, pins)?;
        total_size += size;
        limits::OUTPUT.check(total_size, || source.place())?;
        fruitful_paths.extend(paths);
        if let Some((first, Bundle { name, .. })) =
            bundles.insert(bundle.name.clone(), (source, bundle))
        {
            let (first, second) = (first.place(), source.place());
            return Err(Error::NameClash {
                name,
                first,
                second,
            }
            .into());
        }
    }
    if supply.is_short() {
        return Ok(Outcome::NeedsCharts(supply.into_missing()));
    }

    for (source, paths) in fruitless {
        // A link, and a path that gives nothing at all, are reported as empty paths.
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
    let built: HashSet<_> = bundles
        .values()
        .map(|(source, _)| source.directory.as_str())
        .collect();
    empty_paths.extend(empty_path::of_links(reader, options, &found.links, &built)?);
    Ok(Outcome::Built(Build {
        bundles: bundles.into_values().map(|(_, bundle)| bundle).collect(),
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
) -> Result<(Files, Vec<Pin>), Stop> {
    let mut gatherer = Gatherer::new(reader, source, config)?;
    if source.contributes_files() {
        gatherer.add(reader, &source.directory, "", supply)?;
    }
    for (prefix, (chart, at)) in helm::remote_charts(reader, source, config)? {
        let Some(chart) = supply.get(chart, &at)? else {
            continue;
        };
        let label = format!("{at}: {}", chart.file_name);
        let unpacked = helm::unpack(&chart.archive, &label, reader.budget)?;
        gatherer.add(
            reader.of_archive(&unpacked, &label),
            tree::ROOT,
            &prefix,
            supply,
        )?;
    }
    Ok(gatherer.finish(reader)?)
}

/// The finished Bundle and its size.
fn assemble(
    reader: Reader<'_>,
    options: &Options,
    source: &BundleDir,
    mut config: Config,
    files: &Files,
    pins: Vec<Pin>,
) -> Result<(Bundle, usize), Stop> {
    let destinations = inherit::destinations(options, config.override_targets.take());
    let values = values::extract(reader, &source.directory, &mut config, &destinations)?;
    let mut bundle = Bundle {
        name: config
            .name
            .unwrap_or_else(|| source.default_name(&options.name)),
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
    let (resources, size) = resources::encode(
        files,
        settings_size + values_size,
        &source.place(),
        reader.budget,
    )?;
    limits::BUNDLE.check(settings_size + size, || source.place())?;
    bundle.spec["resources"] = resources;
    Ok((bundle, settings_size + values_size + size))
}
