//! What a GitRepo contributes to its Bundles.

use std::collections::BTreeMap;

use serde_json::Value;

/// The parts of a GitRepo that shape its Bundles. An empty field is unset.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The GitRepo's name, which starts each Bundle's.
    pub name: String,
    /// The GitRepo's namespace.
    pub namespace: String,
    /// The GitRepo's labels.
    pub labels: BTreeMap<String, String>,
    /// The commit that the tree is of.
    pub commit: String,
    /// `spec.paths`: directories or globs to search. Defaults to the root.
    pub paths: Vec<String>,
    /// `spec.bundles`, which replaces the search.
    pub bundles: Vec<BundlePath>,
    /// `spec.targets`, as JSON without empty fields. Defaults to the cluster group `default`.
    pub targets: Vec<Value>,
    /// `spec.targetNamespace`.
    pub target_namespace: String,
    /// `spec.serviceAccount`.
    pub service_account: String,
    /// `spec.paused`.
    pub paused: bool,
    /// `spec.keepResources`.
    pub keep_resources: bool,
    /// `spec.deleteNamespace`.
    pub delete_namespace: bool,
    /// `spec.forceSyncGeneration`.
    pub force_sync_generation: i64,
    /// `spec.correctDrift`, if it is enabled.
    pub correct_drift: Option<CorrectDrift>,
    /// Whether fleet.yaml may ask for ImageScans.
    pub image_scans: bool,
    /// The keys of `helmSecretNameForPaths`, sorted: directories or globs.
    pub credential_paths: Vec<String>,
    /// Whether contents belong in an OCI registry: the feature is on, and `spec.ociRegistrySecret`
    /// is set or the Secret `ocistorage` exists.
    pub oci_storage: bool,
}

impl Options {
    /// The directories or globs below which a build looks at everything.
    pub fn searched(&self) -> Vec<&str> {
        match (self.bundles.as_slice(), self.paths.as_slice()) {
            ([], []) => vec!["."],
            ([], paths) => paths.iter().map(String::as_str).collect(),
            (bundles, _) => bundles.iter().map(|bundle| bundle.base.as_str()).collect(),
        }
    }
}

/// One entry of `spec.bundles`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BundlePath {
    /// The Bundle's directory.
    pub base: String,
    /// The file that stands for its fleet.yaml, relative to `base`.
    pub options: String,
}

/// How drift is corrected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CorrectDrift {
    /// Resources may be deleted and made again.
    pub force: bool,
    /// Failed rollbacks stay in Helm's history.
    pub keep_fail_history: bool,
}
