//! What a GitRepo contributes to its Bundles.

use fleet_bundle::{BundlePath, CorrectDrift, Options};
use kube::ResourceExt;
use serde_json::json;

use crate::api::{GitRepo, Text};

/// The options for building `commit`. What depends on Secrets and on the operator's settings is
/// left off.
pub fn options(repo: &GitRepo, commit: &str) -> Options {
    let spec = &repo.spec;
    let bundles = spec.bundles.iter().map(|bundle| BundlePath {
        base: bundle.base.text().to_owned(),
        options: bundle.options.text().to_owned(),
    });
    let drift = spec.correct_drift.filter(|drift| drift.enabled);
    Options {
        name: repo.name_any(),
        namespace: repo.namespace().unwrap_or_default(),
        labels: repo.labels().clone(),
        commit: commit.to_owned(),
        paths: spec.paths.clone().unwrap_or_default(),
        bundles: bundles.collect(),
        targets: spec.targets.iter().map(|target| json!(target)).collect(),
        target_namespace: spec.target_namespace.text().to_owned(),
        service_account: spec.service_account.text().to_owned(),
        paused: spec.paused,
        keep_resources: spec.keep_resources,
        delete_namespace: spec.delete_namespace,
        force_sync_generation: spec.force_sync_generation,
        correct_drift: drift.map(|drift| CorrectDrift {
            force: drift.force,
            keep_fail_history: drift.keep_fail_history,
        }),
        ..Options::default()
    }
}
