//! Labels, annotations and the finalizer.

/// On a GitRepo: holds its deletion until its Bundles are gone.
pub const FINALIZER: &str = "fleet.cattle.io/gitrepo-finalizer";
/// On a GitRepo and what it makes: the shard that handles it.
pub const SHARD: &str = "fleet.cattle.io/shard-ref";
/// On a GitRepo: the Rancher user who made it.
pub const CREATED_BY_USER_ID: &str = "fleet.cattle.io/created-by-user-id";
/// On a GitRepo: a person's name, which older Rancher versions left behind.
pub const CREATED_BY_DISPLAY_NAME: &str = "fleet.cattle.io/created-by-display-name";

/// On a GitRepo: the time of a delivery, where the CRD drops `status.lastWebhookTime`.
pub const ANNOUNCED_AT: &str = "fleet-gitops.quintet.dev/announced-at";
/// On a GitRepo: a further ConfigMap of keys, one of which must have signed its commit.
pub const SIGNERS: &str = "fleet-gitops.quintet.dev/signers";
/// On a GitRepo: the Secret with which to tell its Git host what became of each commit.
pub const COMMIT_STATUS: &str = "fleet-gitops.quintet.dev/commit-status";
/// On a Namespace: the GitRepo, as `namespace/name`, whose `deleteNamespace` may delete it.
pub const DELETABLE_BY: &str = "fleet-gitops.quintet.dev/deletable-by";

/// On a GitRepo and its Job: the content hash of `clientSecretName`.
pub const CLIENT_SECRET_HASH: &str = "fleet.cattle.io/client-secret-hash";
/// On a GitRepo and its Job: the content hash of `helmSecretName`.
pub const HELM_SECRET_HASH: &str = "fleet.cattle.io/helm-secret-hash";
/// On a GitRepo and its Job: the content hash of `helmSecretNameForPaths`.
pub const HELM_PATHS_SECRET_HASH: &str = "fleet.cattle.io/helm-secret-for-paths-hash";

/// On a Bundle or BundleDeployment: its GitRepo's name.
pub const REPO_NAME: &str = "fleet.cattle.io/repo-name";
/// On a Bundle or its values Secret: the commit that it was built from.
pub const BUILT_COMMIT: &str = "fleet.cattle.io/commit";
/// A Bundle's annotation: when it took objects over from another.
pub const TOOK_OVER_AT: &str = "fleet-gitops.quintet.dev/took-over-at";
/// A Bundle's annotation: when the agent was last asked to deploy it again.
pub const REDEPLOYED_AT: &str = "fleet-gitops.quintet.dev/redeployed-at";
/// On a BundleDeployment: its GitRepo's namespace.
pub const BUNDLE_NAMESPACE: &str = "fleet.cattle.io/bundle-namespace";
/// On a BundleDeployment: its cluster's name.
pub const CLUSTER: &str = "fleet.cattle.io/cluster";
/// On a BundleDeployment: its cluster's namespace.
pub const CLUSTER_NAMESPACE: &str = "fleet.cattle.io/cluster-namespace";

/// A Job's label: the generation of the GitRepo that it serves.
pub const GENERATION: &str = "fleet.cattle.io/gitrepo-generation";
/// A Job's label: the `forceSyncGeneration` that it serves.
pub const FORCE_SYNC_GENERATION: &str = "fleet.cattle.io/force-sync-generation";
/// A Job's annotation: the commit that it serves.
pub const COMMIT: &str = "commit";
/// A Job's annotation: how many Jobs for the same trigger failed before it.
pub const RETRIES: &str = "fleet.cattle.io/retries";
/// A Job's annotation: a newer commit waits for this Job.
pub const PROTECTED: &str = "fleet-gitops.quintet.dev/protected";

/// The longest label value, and so the longest name of a Job, or of a GitRepo that has Bundles.
pub const MAX_LABEL_LEN: usize = 63;
/// On the Secret that tells Fleet where an artifact is.
pub const INTERNAL_SECRET: &str = "fleet.cattle.io/bundle-internal-secret";
/// On that Secret: which objects the artifact deploys, so that their moves can be followed.
pub const FOOTPRINT: &str = "fleet-gitops.quintet.dev/footprint";
