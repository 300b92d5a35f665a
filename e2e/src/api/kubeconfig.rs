//! Reads and writes kubeconfig files.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::{Object, manifests};

/// What a client needs to reach an API server with a bearer token.
#[derive(Clone)]
pub struct Kubeconfig {
    /// The API server's URL.
    pub server: String,
    /// The authority that signed its certificate, as PEM.
    pub ca: String,
    /// The bearer token.
    pub token: String,
    /// The default namespace.
    pub namespace: String,
}

impl Kubeconfig {
    /// Reads the current context of a kubeconfig.
    pub fn parse(yaml: &str) -> Result<Self> {
        let documents = manifests::parse(yaml)?;
        let config = documents.first().context("the kubeconfig is empty")?;
        let entry = |list: &str, name: &str| {
            let found = config
                .items(list)
                .iter()
                .find(|entry| entry["name"] == name);
            found.with_context(|| format!("the kubeconfig has no {name:?} under {list}"))
        };
        let context = entry("/contexts", config.text("/current-context"))?;
        let cluster = entry("/clusters", context.text("/context/cluster"))?;
        let token = entry("/users", context.text("/context/user"))?.text("/user/token");
        ensure!(!token.is_empty(), "the kubeconfig has no token");
        let ca = BASE64_STANDARD.decode(cluster.text("/cluster/certificate-authority-data"))?;
        Ok(Self {
            server: cluster.text("/cluster/server").to_owned(),
            ca: String::from_utf8(ca)?,
            token: token.to_owned(),
            namespace: context["context"]["namespace"]
                .as_str()
                .unwrap_or("default")
                .to_owned(),
        })
    }

    /// The content of a kubeconfig file.
    pub fn to_file_content(&self) -> String {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": {
                "server": self.server,
                "certificate-authority-data": BASE64_STANDARD.encode(&self.ca),
            }}],
            "users": [{"name": "local", "user": {"token": self.token}}],
            "contexts": [{"name": "local", "context": {
                "cluster": "local", "user": "local", "namespace": self.namespace,
            }}],
            "current-context": "local",
        });
        format!("{config:#}\n")
    }
}
