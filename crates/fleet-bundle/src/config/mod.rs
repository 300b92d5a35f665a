//! fleet.yaml: a Bundle's spec, with a few fields that shape it.

mod decode;
mod json_schema;
mod schema;
mod unknown;

pub use self::json_schema::fleet_yaml_schema;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::decode::Lines;
pub(crate) use self::schema::CRITERIA;
use crate::discover::{self, BundleDir};
use crate::tree::{self, Found, Reader};
use crate::yaml::Node;
use crate::{Error, Place, inherit, json, limits, names};

const STATES: [&str; 7] = [
    "Ready",
    "NotReady",
    "Pending",
    "OutOfSync",
    "Modified",
    "WaitApplied",
    "ErrApplied",
];

pub(crate) struct Config {
    pub(crate) name: Option<String>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    /// The Bundle's spec. Its `targets` include the `targetCustomizations`, and each has a name.
    pub(crate) spec: Value,
    pub(crate) override_targets: Option<Vec<Value>>,
    pub(crate) image_scans: Vec<Value>,
    file: String,
    lines: Lines,
    /// How many of the spec's targets were written under `targets`.
    plain_targets: usize,
}

/// The top level, or one of its targets.
pub(crate) struct Scope<'a> {
    pub(crate) settings: &'a Value,
    /// Its path in fleet.yaml, which is empty for the top level.
    pub(crate) path: String,
}

impl Scope<'_> {
    /// The path of one of its fields.
    pub(crate) fn field(&self, name: &str) -> String {
        match self.path.as_str() {
            "" => name.to_owned(),
            path => format!("{path}.{name}"),
        }
    }
}

/// The `helm` field of the top level or of a target.
pub(crate) struct HelmBlock<'a> {
    pub(crate) helm: &'a Value,
    pub(crate) target: Option<&'a str>,
    /// Its path in fleet.yaml.
    pub(crate) field: String,
}

impl<'a> HelmBlock<'a> {
    pub(crate) fn names_chart(&self) -> bool {
        self.helm.get("chart").or(self.helm.get("repo")).is_some()
    }

    pub(crate) fn values_files(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        json::items(self.helm, "valuesFiles")
            .iter()
            .filter_map(Value::as_str)
    }
}

impl Config {
    pub(crate) fn read(reader: Reader<'_>, bundle: &BundleDir) -> Result<Self, Error> {
        let directory = &bundle.directory;
        let (file, root) = if !bundle.options_file.is_empty() {
            reader.yaml_named_at(directory, &bundle.options_file, reader.place(directory))?
        } else if let Some(name) = discover::fleet_yaml(reader, directory)? {
            if name != "fleet.yml" && reader.find(directory, "fleet.yml")? != Found::Missing {
                let at = reader.place(&tree::join(directory, "fleet.yml"));
                reader.warn(at, "this is ignored, since there is a fleet.yaml; keep one");
            }
            reader.yaml_named_at(directory, name, reader.place(directory))?
        } else {
            (tree::join(directory, "fleet.yaml"), Node::null(1))
        };
        let (mut spec, lines) = decode::decode(reader, &root, &file)?;

        let mut take = |field| spec.as_object_mut().and_then(|spec| spec.remove(field));
        let customizations = take("targetCustomizations").map(into_items);
        let mut config = Self {
            name: take("name").and_then(|name| name.as_str().map(str::to_owned)),
            labels: take("labels").map(into_texts).unwrap_or_default(),
            annotations: take("annotations").map(into_texts).unwrap_or_default(),
            override_targets: take("overrideTargets").map(into_items),
            image_scans: take("imageScans").map(into_items).unwrap_or_default(),
            plain_targets: json::items(&spec, "targets").len(),
            spec,
            file,
            lines,
        };
        config.complete_targets(customizations.unwrap_or_default())?;
        config.check_metadata()?;
        config.check_depends_on()?;
        config.check_mode()?;
        config.check_internal_fields()?;
        Ok(config)
    }

    /// Where a field such as `helm.chart` is written.
    pub(crate) fn place(&self, field: &str) -> Place {
        Place {
            path: self.file.clone(),
            line: self.lines.get(field).copied(),
        }
    }

    /// The top level, and then each target.
    pub(crate) fn scopes(&self) -> impl Iterator<Item = Scope<'_>> {
        let top = Scope {
            settings: &self.spec,
            path: String::new(),
        };
        let targets = json::items(&self.spec, "targets").iter().enumerate();
        let targets = targets.map(|(index, settings)| Scope {
            settings,
            path: match index.checked_sub(self.plain_targets) {
                Some(index) => format!("targetCustomizations[{index}]"),
                None => format!("targets[{index}]"),
            },
        });
        [top].into_iter().chain(targets)
    }

    /// The path and the value of the text field `name`, at the top level and in each target.
    pub(crate) fn texts<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (String, &'a str)> {
        self.scopes()
            .filter_map(move |scope| Some((scope.field(name), scope.settings.get(name)?.as_str()?)))
    }

    pub(crate) fn helm_blocks(&self) -> impl Iterator<Item = HelmBlock<'_>> {
        self.scopes().filter_map(|scope| {
            Some(HelmBlock {
                helm: scope.settings.get("helm")?,
                target: (!scope.path.is_empty()).then(|| json::text(scope.settings, "name")),
                field: scope.field("helm"),
            })
        })
    }

    fn complete_targets(&mut self, customizations: Vec<Value>) -> Result<(), Error> {
        for target in customizations {
            inherit::push(&mut self.spec, "targets", target);
        }
        let chart: Vec<_> = ["repo", "chart", "version"]
            .into_iter()
            .filter_map(|field| Some((field, self.spec["helm"].get(field)?.clone())))
            .collect();
        // Each target gets a copy, so a long value must not be multiplied before the size check.
        let copied: usize = chart.iter().map(|(_, value)| json::size(value)).sum();
        limits::BUNDLE.check(copied.saturating_mul(self.helm_blocks().count()), || {
            self.place("helm")
        })?;

        let targets = self.spec.get_mut("targets").and_then(Value::as_array_mut);
        for (index, target) in targets.into_iter().flatten().enumerate() {
            if target.get("name").is_none() {
                target["name"] = json!(format!("target{index:03}"));
            }
            if let Some(Value::Object(helm)) = target.get_mut("helm") {
                for (field, value) in &chart {
                    helm.entry(*field).or_insert_with(|| value.clone());
                }
            }
        }
        Ok(())
    }

    fn check_internal_fields(&self) -> Result<(), Error> {
        let mut fields = ["contentsId", "helmOpOptions"].into_iter();
        match fields.find(|field| self.spec.get(*field).is_some()) {
            Some(field) => Err(self
                .place(field)
                .invalid(format!("{field} is for Fleet itself to set; remove it"))),
            None => Ok(()),
        }
    }

    /// The API server would refuse these too, but only after other Bundles had been written.
    fn check_metadata(&self) -> Result<(), Error> {
        if let Some(name) = self
            .name
            .as_ref()
            .filter(|name| !names::is_object_name(name))
        {
            let problem = format!(
                "the name {name:?} may hold only lowercase letters and digits, joined by '-' or '.'"
            );
            return Err(self.place("name").invalid(problem));
        }
        for (key, value) in &self.labels {
            if !names::is_label_key(key) || !names::is_label_value(value) {
                let problem = format!("{key:?}: {value:?} is not a valid Kubernetes label");
                return Err(self.place(&format!("labels.{key}")).invalid(problem));
            }
        }
        match self
            .annotations
            .keys()
            .find(|key| !names::is_label_key(&key.to_ascii_lowercase()))
        {
            Some(key) => {
                let problem = format!("{key:?} is not a valid Kubernetes annotation key");
                Err(self.place(&format!("annotations.{key}")).invalid(problem))
            }
            None => Ok(()),
        }
    }

    fn check_mode(&self) -> Result<(), Error> {
        const FIELD: &str = "targetCustomizationMode";
        match json::text(&self.spec, FIELD) {
            "" | "FirstMatch" | "AllMatches" => Ok(()),
            _ => Err(self
                .place(FIELD)
                .invalid(format!("{FIELD} must be FirstMatch or AllMatches"))),
        }
    }

    fn check_depends_on(&self) -> Result<(), Error> {
        for (index, entry) in json::items(&self.spec, "dependsOn").iter().enumerate() {
            let field = format!("dependsOn[{index}]");
            if entry.get("name").or(entry.get("selector")).is_none() {
                return Err(self
                    .place(&field)
                    .invalid(format!("{field} needs a name or a selector")));
            }
            for (index, state) in json::items(entry, "acceptedStates").iter().enumerate() {
                if !STATES.iter().any(|known| state == known) {
                    let problem =
                        format!("{state} is not a state; use one of {}", STATES.join(", "));
                    return Err(self
                        .place(&format!("{field}.acceptedStates[{index}]"))
                        .invalid(problem));
                }
            }
        }
        Ok(())
    }
}

fn into_items(list: Value) -> Vec<Value> {
    serde_json::from_value(list).unwrap_or_default()
}

fn into_texts(map: Value) -> BTreeMap<String, String> {
    serde_json::from_value(map).unwrap_or_default()
}
