//! Whole builds, from a tree to its Bundles.
#![cfg(test)]

mod charts;
mod dependencies;
mod discovery;
mod empty_paths;
mod files;
mod memory;
mod properties;
mod settings;
mod sources;
mod unknown_keys;
mod untrusted;
mod values;
mod warnings;

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use fleet_bundle::{
    Bounds, Bundle, Chart, ChartRequest, ChartSource, Charts, EmptyPath, Error, MemoryTree,
    Options, Tree, Warning,
};
use serde_json::Value;

/// A GitRepo named `app`, its tree, and the charts downloaded for it.
struct Repo {
    tree: MemoryTree,
    options: Options,
    charts: Charts,
}

fn repo(files: &[(&str, &str)]) -> Repo {
    let options = Options {
        name: "app".into(),
        namespace: "fleet-local".into(),
        ..Options::default()
    };
    let empty = Repo {
        tree: MemoryTree::default(),
        options,
        charts: Charts::new(),
    };
    files
        .iter()
        .fold(empty, |repo, (path, content)| repo.file(path, *content))
}

/// A repository with this fleet.yaml and one manifest.
fn configured(fleet_yaml: &str) -> Repo {
    repo(&[("fleet.yaml", fleet_yaml), ("a.yaml", "")])
}

fn bounds() -> Bounds {
    Bounds {
        bytes: 1 << 30,
        deadline: Instant::now() + Duration::from_hours(1),
    }
}

#[derive(PartialEq)]
struct Build {
    /// Sorted by name.
    bundles: Vec<Bundle>,
    empty_paths: Vec<EmptyPath>,
    warnings: Vec<Warning>,
}

enum Outcome {
    Built(Build),
    NeedsCharts(Vec<ChartRequest>),
}

impl Repo {
    fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.tree.add_file(path, content.into()).unwrap();
        self
    }

    fn link(mut self, path: &str, target: &str) -> Self {
        self.tree.add_symlink(path, target.to_owned()).unwrap();
        self
    }

    fn paths(mut self, paths: &[&str]) -> Self {
        self.options.paths = paths.iter().map(ToString::to_string).collect();
        self
    }

    /// Downloads the first chart that the build asks for.
    fn supply(self, name: &str, version: &str, archive: Vec<u8>) -> Self {
        let file_name = format!("{name}-{version}.tgz");
        let files = repo(&[]).file(&file_name, archive);
        self.supply_as(&file_name, version, files)
    }

    fn supply_as(mut self, file_name: &str, version: &str, files: Self) -> Self {
        let chart = Chart {
            file_name: file_name.into(),
            version: version.into(),
            files: Arc::new(files.tree),
        };
        self.charts.insert(self.requests().remove(0), chart);
        self
    }

    fn build_from(&self, tree: &dyn Tree) -> Result<Outcome, Error> {
        self.build_within(tree, bounds())
    }

    fn build_within(&self, tree: &dyn Tree, bounds: Bounds) -> Result<Outcome, Error> {
        let mut bundles = Vec::new();
        let take = |bundle| {
            bundles.push(bundle);
            Ok(())
        };
        let outcome = fleet_bundle::build(tree, &self.options, &self.charts, bounds, take)?;
        bundles.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(match outcome {
            fleet_bundle::Outcome::Built(build) => Outcome::Built(Build {
                bundles,
                empty_paths: build.empty_paths,
                warnings: build.warnings,
            }),
            fleet_bundle::Outcome::NeedsCharts(charts) => {
                Outcome::NeedsCharts(charts.into_keys().collect())
            }
        })
    }

    fn build(&self) -> Build {
        finished(self.build_from(&self.tree))
    }

    fn bundles(&self) -> Vec<Bundle> {
        self.build().bundles
    }

    fn warnings(&self) -> Vec<String> {
        self.build()
            .warnings
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    fn bundle(&self) -> Bundle {
        let [only] = self
            .bundles()
            .try_into()
            .ok()
            .expect("not exactly one Bundle");
        only
    }

    fn names(&self) -> Vec<String> {
        self.bundles()
            .into_iter()
            .map(|bundle| bundle.name)
            .collect()
    }

    fn error(&self) -> Error {
        self.build_from(&self.tree)
            .err()
            .expect("the build did not fail")
    }

    fn message(&self) -> String {
        self.error().to_string()
    }

    fn wanted(&self) -> Vec<ChartSource> {
        let requests = self.requests().into_iter();
        requests.map(|request| request.source).collect()
    }

    fn requests(&self) -> Vec<ChartRequest> {
        match self.build_from(&self.tree).unwrap() {
            Outcome::NeedsCharts(charts) => charts,
            Outcome::Built(_) => panic!("the build wants no chart"),
        }
    }
}

fn built(outcome: Result<Outcome, Error>) -> Vec<Bundle> {
    finished(outcome).bundles
}

fn finished(outcome: Result<Outcome, Error>) -> Build {
    match outcome.unwrap() {
        Outcome::Built(build) => build,
        Outcome::NeedsCharts(charts) => panic!("the build wants {charts:?}"),
    }
}

fn resources(bundle: &Bundle) -> &[Value] {
    bundle.spec["resources"].as_array().unwrap()
}

fn file_names(bundle: &Bundle) -> Vec<&str> {
    resources(bundle)
        .iter()
        .map(|file| file["name"].as_str().unwrap())
        .collect()
}

/// A file's bytes, however it is encoded.
fn content(bundle: &Bundle, name: &str) -> Vec<u8> {
    let file = resources(bundle)
        .iter()
        .find(|file| file["name"] == name)
        .expect(name);
    let text = file["content"].as_str().unwrap_or_default();
    if file["encoding"].is_null() {
        return text.into();
    }
    assert_eq!(file["encoding"], "base64+gz");
    let mut bytes = Vec::new();
    GzDecoder::new(&BASE64_STANDARD.decode(text).unwrap()[..])
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}

/// A `.tgz` of entries given as type, path and content or link target. Paths are not checked.
fn archive(entries: &[(tar::EntryType, &str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for &(kind, path, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        let data = if kind.is_file() {
            content
        } else {
            header.set_link_name_literal(content).unwrap();
            &[]
        };
        header.set_size(data.len() as u64);
        header.set_cksum();
        builder.append(&header, data).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

fn chart_yaml(name: &str, version: &str, rest: &str) -> String {
    format!("apiVersion: v2\nname: {name}\nversion: {version}\n{rest}")
}

/// A packaged chart. `rest` ends its Chart.yaml.
fn chart(name: &str, version: &str, rest: &str) -> Vec<u8> {
    archive(&[(
        tar::EntryType::Regular,
        &format!("{name}/Chart.yaml"),
        chart_yaml(name, version, rest).as_bytes(),
    )])
}
