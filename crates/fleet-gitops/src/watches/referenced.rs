//! The Secrets and ConfigMaps that GitRepos name.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Client;
use operator_core::Key;
use operator_core::error::ApiError;
use operator_core::objects::Kind;
use operator_core::references::References;

#[derive(Clone)]
pub struct Referenced {
    pub secrets: References<Secret>,
    pub config_maps: References<ConfigMap>,
    /// Set for the `diff` command, whose user may have no rights outside the GitRepo's namespace.
    pub is_for_person: bool,
}

impl Referenced {
    pub fn for_person(client: &Client) -> Self {
        Self {
            secrets: References::unwatched(client.clone()),
            config_maps: References::unwatched(client.clone()),
            is_for_person: true,
        }
    }

    /// Reads certificates or host keys that all of Fleet shares. A user who may not read them goes
    /// without, which is safe because fewer servers are then trusted.
    pub async fn shared<K: Kind>(
        &self,
        from: &References<K>,
        key: &Key,
    ) -> Result<Option<Arc<K>>, ApiError> {
        match from.get(key).await {
            Err(error) if self.is_for_person && error.is_forbidden() => Ok(None),
            found => found,
        }
    }

    pub fn forget(&self, gitrepo: &Key) {
        self.secrets.forget(gitrepo);
        self.config_maps.forget(gitrepo);
    }
}
