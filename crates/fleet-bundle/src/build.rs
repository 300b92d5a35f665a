//! One build, from the tree to its Bundles.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::config::Config;
use crate::discover::{self, Source};
use crate::error::Stop;
use crate::helm::{self, Supply};
use crate::limits::{self, Budget};
use crate::resources::{self, Files, Gatherer};
use crate::tree::{self, Reader};
use crate::{Bundle, ChartSource, Charts, Error, Options, Place, Tree, Unsupported};
use crate::{inherit, json, names, values};

/// How a build ended, other than in an [`Error`].
pub enum Outcome {
    /// Every Bundle, sorted by name. There is at least one.
    Built(Vec<Bundle>),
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
    let budget = Budget::until(deadline);
    match build_all(Reader::new(tree, &budget), options, Supply::new(charts)) {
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
    let mut bundles = BTreeMap::new();
    let mut total_size = 0;
    for source in discover::sources(reader, options)? {
        let config = Config::read(reader, &source)?;
        let files = gather(reader, &source, &config, &mut supply)?;
        if files.is_empty() || supply.is_short() {
            continue;
        }
        let (bundle, size) = assemble(reader, options, &source, config, &files)?;
        total_size += size;
        limits::OUTPUT.check(total_size, || source.place())?;
        if let Some((first, Bundle { name, .. })) =
            bundles.insert(bundle.name.clone(), (source.place(), bundle))
        {
            return Err(Error::NameClash {
                name,
                first,
                second: source.place(),
            }
            .into());
        }
    }
    if supply.is_short() {
        return Ok(Outcome::NeedsCharts(supply.into_missing()));
    }
    if bundles.is_empty() {
        return Err(Error::NothingToDeploy(discover::written_paths(options)).into());
    }
    Ok(Outcome::Built(
        bundles.into_values().map(|(_, bundle)| bundle).collect(),
    ))
}

/// The Bundle's own files, and those of the charts that it takes from elsewhere.
fn gather(
    reader: Reader<'_>,
    source: &Source,
    config: &Config,
    supply: &mut Supply<'_>,
) -> Result<Files, Stop> {
    let mut gatherer = Gatherer::new(source, config);
    if source.contributes_files() {
        gatherer.add(reader, &source.directory, "", supply)?;
    }
    for (prefix, (chart, at)) in helm::remote_charts(reader, source, config)? {
        let Some(chart) = supply.get(chart, &at)? else {
            continue;
        };
        let label = format!("{at}: {}", chart.file_name);
        let unpacked = helm::unpack(&chart.archive, &label, reader.budget)?;
        let reader = Reader::of_archive(&unpacked, &label, reader.budget);
        gatherer.add(reader, tree::ROOT, &prefix, supply)?;
    }
    Ok(gatherer.into_files())
}

/// The finished Bundle and its size.
fn assemble(
    reader: Reader<'_>,
    options: &Options,
    source: &Source,
    mut config: Config,
    files: &Files,
) -> Result<(Bundle, usize), Stop> {
    let values = values::extract(reader, &source.directory, &mut config)?;
    let mut bundle = Bundle {
        name: config
            .name
            .take()
            .unwrap_or_else(|| names::release(&source.identity(&options.name))),
        namespace: options.namespace.clone(),
        labels: inherit::labels(options, config.labels),
        annotations: config.annotations,
        spec: inherit::spec(options, config.spec, config.override_targets),
        values,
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
