//! The GitReceiver resource.

#![expect(
    clippy::duplicated_attributes,
    reason = "printer columns share types and priorities"
)]

use git_webhook::Provider;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, CustomResourceExt, KubeSchema};
use operator_core::Key;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The annotation that holds the path of `previous-token`. It is not a status field, because
/// upstream's CRD would prune that.
pub const PREVIOUS_PATH: &str = "gitreceiver.quintet.dev/previous-path";

/// The CRDs that this operator serves.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![GitReceiver::crd()]
}

/// Which Git host calls, and the secret that it shares with the cluster.
#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, KubeSchema)]
#[kube(
    group = "configbutler.ai",
    version = "v1alpha3",
    kind = "GitReceiver",
    namespaced,
    status = "GitReceiverStatus",
    doc = "An endpoint for a Git host's push webhook. A push wakes the Flux GitRepositories, Fleet GitRepos and Argo CD Applications that follow it.",
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(
        name = "Path",
        type_ = "string",
        priority = 1,
        json_path = ".status.webhookPath"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct GitReceiverSpec {
    /// The Git host, which decides how deliveries are authenticated and read.
    #[serde(rename = "type")]
    pub host: Host,
    /// The Secret, in this namespace, that holds the webhook's secret under the key `token`.
    /// Changing the token moves `status.webhookPath`. While the Secret also has `previous-token`,
    /// that token and its path work too.
    #[x_kube(validation = Rule::new("self.name != ''").message("spec.secretRef.name must not be empty"))]
    pub secret_ref: SecretRef,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Host {
    Github,
    Gitlab,
    Gitea,
    GenericHmac,
    Gogs,
    Bitbucket,
    BitbucketServer,
    AzureDevops,
}

impl Host {
    /// As `spec.type` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Github => "github",
            Self::Gitlab => "gitlab",
            Self::Gitea => "gitea",
            Self::GenericHmac => "generic-hmac",
            Self::Gogs => "gogs",
            Self::Bitbucket => "bitbucket",
            Self::BitbucketServer => "bitbucket-server",
            Self::AzureDevops => "azure-devops",
        }
    }

    pub fn provider(self) -> Provider {
        match self {
            Self::Github => Provider::GitHub,
            Self::Gitlab => Provider::GitLab,
            Self::Gitea => Provider::Gitea,
            Self::GenericHmac => Provider::Generic,
            Self::Gogs => Provider::Gogs,
            Self::Bitbucket => Provider::BitbucketCloud,
            Self::BitbucketServer => Provider::BitbucketServer,
            Self::AzureDevops => Provider::AzureDevOps,
        }
    }
}

/// Where the receiver is served, and whether it works.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitReceiverStatus {
    /// The path to give the Git host, after the listener's address. It is a secret, and absent
    /// while there is no token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_path: Option<String>,
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    pub conditions: Vec<Condition>,
}

impl GitReceiver {
    pub fn secret_key(&self) -> Key {
        Key::of(self).sibling(&self.spec.secret_ref.name)
    }

    /// The earlier paths that are still served. There is at most one, except while a rotation is
    /// being undone.
    pub fn previous_paths(&self) -> Vec<&str> {
        let paths = self
            .metadata
            .annotations
            .as_ref()
            .and_then(|annotations| annotations.get(PREVIOUS_PATH));
        paths.iter().flat_map(|paths| paths.split(',')).collect()
    }

    pub fn published_path(&self) -> Option<&str> {
        self.status.as_ref()?.webhook_path.as_deref()
    }
}
