//! Warns of fields that fleet.yaml has, but that do nothing as they are written.
//!
//! The rules follow the behaviour of the controller and the agent in Fleet 0.16.

use serde_json::Value;

use crate::config::{Config, HelmBlock, Scope};
use crate::resources::Files;
use crate::tree::{self, Reader};
use crate::warning::quoted;
use crate::{Options, inherit, json, targets};

/// Fleet's controller reads these only from the top level, and ignores them in a target.
const NOT_PER_TARGET: [&str; 9] = [
    "allowedTargetNamespaceSelector",
    "createNamespace",
    "deleteCRDResources",
    "deleteNamespace",
    "ignore",
    "overwrites",
    "helm.disableDependencyUpdate",
    "helm.maxHistory",
    "helm.skipSchemaValidation",
];

pub(crate) fn warn(reader: Reader<'_>, options: &Options, config: &Config, files: &Files) {
    let check = Check {
        reader,
        config,
        files,
    };
    check.replaced_by_gitrepo(options);
    check.targets();
    check.charts();
    for scope in config.scopes() {
        check.directories(&scope);
        let drift = &scope.settings["correctDrift"];
        if drift["enabled"] != true && drift.as_object().is_some_and(|set| !set.is_empty()) {
            check.warn(
                &scope.field("correctDrift"),
                "has no effect without `enabled: true`",
            );
        }
    }
}

struct Check<'a> {
    reader: Reader<'a>,
    config: &'a Config,
    files: &'a Files,
}

impl Check<'_> {
    fn warn(&self, field: &str, problem: &str) {
        self.reader
            .warn(self.config.place(field), format!("{field} {problem}"));
    }

    fn replaced_by_gitrepo(&self, options: &Options) {
        let replaced = |field: &str, by: &str| {
            self.warn(
                field,
                &format!("is ignored, since the GitRepo's {by} replaces it"),
            );
        };
        let differs = |own: &str, given: &str| !own.is_empty() && !given.is_empty() && own != given;
        for (field, own) in self.config.texts("namespace") {
            if differs(own, &options.target_namespace) {
                replaced(&field, "targetNamespace");
            }
        }
        let spec = &self.config.spec;
        if differs(json::text(spec, "serviceAccount"), &options.service_account) {
            replaced("serviceAccount", "serviceAccount");
        }
        if spec.get("forceSyncGeneration").is_some() {
            replaced("forceSyncGeneration", "forceSyncGeneration");
        }
        if let (Some(own), Some(given)) = (spec.get("correctDrift"), options.correct_drift)
            && *own != inherit::correct_drift(given)
        {
            replaced("correctDrift", "correctDrift");
        }
        for label in inherit::OWN_LABELS {
            if self.config.labels.contains_key(label) {
                self.warn(
                    &format!("labels.{label}"),
                    "is ignored, since the operator sets it",
                );
            }
        }
    }

    fn targets(&self) {
        let mut catch_all = None;
        for scope in self.config.scopes().skip(1) {
            let target = scope.settings;
            if targets::selects_nothing(target) {
                let remedy = "add clusterName, clusterGroup or clusterSelector ({} for all)";
                self.warn(&scope.path, &format!("matches no cluster; {remedy}"));
            } else if let Some(first) = &catch_all {
                let problem = format!("is never used, since {first} matches every cluster first");
                self.warn(&scope.path, &format!("{problem}; put that one last"));
            } else if targets::selects_all(target) && targets::is_first_match(&self.config.spec) {
                catch_all = Some(scope.path.clone());
            }
            for field in NOT_PER_TARGET {
                let own = at_path(target, field);
                if !own.is_null() && own != at_path(&self.config.spec, field) {
                    self.warn(
                        &scope.field(field),
                        "is ignored in a target; set it at the top level",
                    );
                }
            }
            for field in ["namespaceLabels", "namespaceAnnotations"] {
                if target.get(field).is_some() && !targets::selects_all(target) {
                    let problem = "is applied on every cluster, not only on this target's";
                    self.warn(
                        &scope.field(field),
                        &format!("{problem}; set it at the top level"),
                    );
                }
            }
        }
        let Some(overrides) = &self.config.override_targets else {
            return;
        };
        if overrides.is_empty() {
            let problem = "is empty, which does not mean no cluster: the Bundle goes to those of its \
                customizations, or else to the group default; list the clusters";
            self.warn("overrideTargets", problem);
        }
        for (index, target) in overrides.iter().enumerate() {
            if targets::selects_nothing(target) {
                let problem =
                    "matches no cluster; add clusterName, clusterGroup or clusterSelector";
                self.warn(&format!("overrideTargets[{index}]"), problem);
            }
        }
    }

    fn charts(&self) {
        let has_chart = self
            .files
            .keys()
            .any(|name| tree::base_name(name) == "Chart.yaml");
        let is_versioned = |block: &HelmBlock<'_>| {
            block.helm.get("repo").is_some()
                || json::text(block.helm, "chart").starts_with("oci://")
        };
        let any_is_versioned = self.config.helm_blocks().any(|block| is_versioned(&block));
        for block in self.config.helm_blocks() {
            // A target inherits some fields from the top level. Warn only where the field is
            // written.
            let warn = |name: &str, problem: &str| {
                let field = format!("{}.{name}", block.field);
                if block.helm.get(name).is_some() && self.config.place(&field).line.is_some() {
                    self.warn(&field, problem);
                }
            };
            let chart = json::text(block.helm, "chart");
            if !(is_versioned(&block) || (block.target.is_none() && any_is_versioned)) {
                warn(
                    "version",
                    "is ignored, since it applies only to a chart from helm.repo",
                );
            }
            if json::text(block.helm, "repo").starts_with("oci://") {
                warn(
                    "chart",
                    "is ignored beside an OCI helm.repo, which must end in the chart's name",
                );
            } else if block.helm.get("repo").is_none()
                && !chart.contains("://")
                && tree::clean(chart).is_none_or(|inside| !inside.is_empty())
                && !self.has_file(chart, "Chart.yaml")
            {
                warn(
                    "chart",
                    "is ignored, since the Bundle has no Chart.yaml there; name a chart's \
                    directory inside the Bundle's",
                );
            }
            for name in ["repo", "chart"] {
                let authority = json::text(block.helm, name).split('/').nth(2);
                if json::text(block.helm, name).contains("://")
                    && authority.is_some_and(|host| host.contains('@'))
                {
                    warn(
                        name,
                        "holds a login, which can be read in the Bundle; use the GitRepo's helmSecretName",
                    );
                }
            }
            if !has_chart {
                for name in ["values", "valuesFiles", "valuesFrom", "templateValues"] {
                    warn(name, "has no effect, since the Bundle has no chart");
                }
            }
        }
    }

    /// Warns of a `kustomize.dir` or an overlay that is missing. Fleet's agent would silently
    /// deploy the files without it.
    fn directories(&self, scope: &Scope<'_>) {
        let directory = json::text(&scope.settings["kustomize"], "dir");
        if !directory.is_empty() && !self.has_file(directory, "kustomization.yaml") {
            let problem = format!("has no kustomization.yaml in {}", quoted(directory));
            self.warn(
                &scope.field("kustomize.dir"),
                &format!("is ignored, since the Bundle {problem}"),
            );
        }
        for (index, overlay) in json::items(&scope.settings["yaml"], "overlays")
            .iter()
            .enumerate()
        {
            let prefix = format!("overlays/{}/", overlay.as_str().unwrap_or_default());
            let first = self.files.range(prefix.clone()..).next();
            if !first.is_some_and(|(name, _)| name.starts_with(&prefix)) {
                let problem = format!(
                    "is ignored, since the Bundle has no file in {}",
                    quoted(&prefix)
                );
                self.warn(&scope.field(&format!("yaml.overlays[{index}]")), &problem);
            }
        }
    }

    fn has_file(&self, directory: &str, name: &str) -> bool {
        tree::clean(&tree::join(directory, name)).is_some_and(|path| self.files.contains_key(&path))
    }
}

fn at_path<'a>(settings: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(settings, |value, name| &value[name])
}
