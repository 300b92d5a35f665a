//! A Bundle's fleet.yaml and values files. They may hold Helm values, so they are left out of the
//! Bundle, which some users can read without access to Secrets.

use std::collections::HashSet;

use super::Files;
use crate::Error;
use crate::config::Config;
use crate::discover::{BundleDir, FLEET_YAML_NAMES};
use crate::tree::{self, Found, Reader};
use crate::yaml::{self, Data, Node};

/// The repository paths of a Bundle's settings files, both as written and with links resolved.
pub(super) fn paths(
    reader: Reader<'_>,
    bundle: &BundleDir,
    config: &Config,
) -> Result<HashSet<String>, Error> {
    let mut files = HashSet::new();
    let own = FLEET_YAML_NAMES
        .into_iter()
        .chain([bundle.options_file.as_str()]);
    let own = own.map(|file| (file, true));
    let values_files = config.helm_blocks().flat_map(|block| {
        let is_for_all = block.target.is_none();
        block.values_files().map(move |file| (file, is_for_all))
    });
    for (file, is_for_all) in own.chain(values_files) {
        let Found::File(resolved) = reader.find(&bundle.directory, file)? else {
            continue;
        };
        // Touch the file now, so that it is fetched together with the others. It is parsed only
        // later.
        reader.tree().read(&resolved, 0).ok();
        let written = tree::clean(&tree::join(&bundle.directory, file));
        for path in written.into_iter().chain([resolved]) {
            // A chart's own values.yaml stays in the Bundle if only a target lists it, since the
            // other targets need its defaults.
            if is_for_all || !is_chart_defaults(reader, &path)? {
                files.insert(path);
            }
        }
    }
    Ok(files)
}

fn is_chart_defaults(reader: Reader<'_>, path: &str) -> Result<bool, Error> {
    let (directory, name) = path.rsplit_once('/').unwrap_or((tree::ROOT, path));
    let chart_yaml = tree::join(directory, "Chart.yaml");
    Ok(name == "values.yaml" && reader.find(tree::ROOT, &chart_yaml)? != Found::Missing)
}

/// Whether the charts and kustomizations of an outer Bundle read a nested Bundle's values file.
pub(super) enum Use {
    None,
    /// A template or kustomization names the file, or it is a chart's values.yaml, so it is meant
    /// to be deployed.
    Named,
    /// The template at this path may read the file, since it picks files by a pattern or a computed
    /// name.
    Possible(String),
}

pub(super) fn use_of(file: &str, files: &Files) -> Use {
    let (directory, name) = file.rsplit_once('/').unwrap_or((tree::ROOT, file));
    if !files.contains_key(file) {
        return Use::None;
    }
    if name == "values.yaml" && files.contains_key(&tree::join(directory, "Chart.yaml")) {
        return Use::Named;
    }
    let mut found = Use::None;
    for (path, content) in files {
        let chart = path.split_once("templates/").map(|(chart, _)| chart);
        let in_chart = chart.and_then(|chart| file.strip_prefix(chart));
        let is_kustomization = tree::base_name(path).starts_with("kustomization.");
        if in_chart.is_none() && !is_kustomization {
            continue;
        }
        let text = String::from_utf8_lossy(content);
        let is_named = match in_chart {
            Some(relative) => text.contains(&format!("{relative:?}")),
            None => text
                .split(|c: char| c.is_whitespace() || "\"',=[]{}".contains(c))
                .filter_map(|word| tree::clean(&format!("{path}/../{word}")))
                .any(|named| named == file),
        };
        if is_named {
            return Use::Named;
        }
        let is_literal = |rest: &str| {
            [".Get \"", ".GetBytes \"", ".Lines \""]
                .iter()
                .any(|call| rest.starts_with(call))
        };
        if in_chart.is_some() && !text.split(".Files").skip(1).all(is_literal) {
            found = Use::Possible(path.clone());
        }
    }
    found
}

/// What the fleet.yaml of a nested Bundle says about values.
#[derive(Default)]
pub(super) struct NestedValues {
    pub(super) are_inline: bool,
    /// Relative to its directory.
    pub(super) files: Vec<String>,
}

impl NestedValues {
    /// Parse errors are ignored here, since the nested Bundle's own build reports them.
    pub(super) fn read(reader: Reader<'_>, content: &[u8]) -> Self {
        let (mut found, _scope) = (Self::default(), reader.budget.scope());
        let Ok(root) = yaml::parse(content, "", reader.budget) else {
            return found;
        };
        let lists = fields(&root, "targets").chain(fields(&root, "targetCustomizations"));
        for scope in lists.flat_map(Node::items).chain([&root]) {
            for helm in fields(scope, "helm") {
                found.are_inline |=
                    fields(helm, "values").any(|values| entries(values).count() > 0);
                let files = fields(helm, "valuesFiles").flat_map(Node::items);
                found
                    .files
                    .extend(files.filter_map(|file| file.data.as_text()));
            }
        }
        found
    }
}

fn entries(node: &Node) -> impl Iterator<Item = (&String, &Node)> {
    let map = match &*node.data {
        Data::Map(entries) => Some(entries),
        _ => None,
    };
    map.into_iter().flatten()
}

fn fields<'a>(node: &'a Node, name: &'a str) -> impl Iterator<Item = &'a Node> {
    entries(node).filter_map(move |(key, node)| key.eq_ignore_ascii_case(name).then_some(node))
}
