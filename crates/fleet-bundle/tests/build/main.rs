//! Whole builds, from a tree to its Bundles.
#![cfg(test)]

mod charts;
mod dependencies;
mod discovery;
mod empty_paths;
mod files;
mod properties;
mod settings;
mod unknown_keys;
mod untrusted;
mod values;
mod warnings;

use std::io::Read;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use fleet_bundle::{
    Build, Bundle, Chart, ChartSource, Charts, Error, MemoryTree, Options, Outcome, Tree,
    Unsupported,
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

fn deadline() -> Instant {
    Instant::now() + Duration::from_hours(1)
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
    fn supply(mut self, name: &str, version: &str, archive: Vec<u8>) -> Self {
        let chart = Chart {
            file_name: format!("{name}-{version}.tgz"),
            version: version.into(),
            archive: archive.into(),
        };
        self.charts.insert(self.wanted().remove(0), chart);
        self
    }

    fn build_from(&self, tree: &dyn Tree) -> Result<Outcome, Error> {
        fleet_bundle::build(tree, &self.options, &self.charts, deadline())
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
        match self.build_from(&self.tree).unwrap() {
            Outcome::NeedsCharts(charts) => charts.into_keys().collect(),
            _ => panic!("the build wants no chart"),
        }
    }

    fn unsupported(&self) -> Unsupported {
        match self.build_from(&self.tree).unwrap() {
            Outcome::NeedsJob(why) => why,
            _ => panic!("the build needs no Job"),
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
        Outcome::NeedsJob(why) => panic!("the build needs a Job: {why}"),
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
