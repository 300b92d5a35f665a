//! A remote that lags, signed deliveries, and what the Bundles are at.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use e2e::kinds::BUNDLE;
use e2e::web::{Bytes, Request};
use e2e::{Object, Replica, consistently, eventually};
use serde_json::Value;

use crate::fixture::{A_WHILE, Fleet};
use crate::webhook::{TOKEN, github, push_body};

pub const COMMIT: &str = "fleet.cattle.io/commit";
/// The files of a chart in `chart/`, whose Bundle has a values Secret.
pub const CHART: [(&str, &str); 2] = [
    ("chart/Chart.yaml", "name: web\nversion: 1.0.0\n"),
    ("chart/fleet.yaml", "helm:\n  values:\n    replicas: 2\n"),
];

impl Fleet {
    /// From now on, a commit reaches `main` on the server only with [`Self::show`].
    pub async fn let_remote_lag(&self) -> Result<()> {
        let switch = ["checkout", "-b", "unseen"];
        self.repository.git(&switch).await.map(drop)
    }

    /// Points `main` on the server at `commit`, forwards or backwards.
    pub async fn show(&self, commit: &str) -> Result<()> {
        let served = format!("--git-dir={}", self.repository.bare_dir().display());
        let update = [&served, "update-ref", "refs/heads/main", commit];
        self.repository.git(&update).await.map(drop)
    }

    pub async fn put_webhook_secret(&self) -> Result<()> {
        let data = [("github", TOKEN)];
        self.put_secret("gitjob-webhook", &data).await.map(drop)
    }

    /// Delivers a signed push, which must be accepted.
    pub async fn deliver(&self, operator: &Replica, branch: &str, commit: &str) -> Result<()> {
        let body = push_body(self, &format!("refs/heads/{branch}"), commit);
        let code = github(operator, &body, Some(TOKEN)).await?;
        ensure!(code == 200, "the delivery got {code}");
        Ok(())
    }

    /// Fails unless just these Bundles exist, each at the commit beside it.
    pub async fn ensure_bundles(&self, expected: &[(&str, &str)]) -> Result<()> {
        let bundles = self.list(BUNDLE).await?;
        let found: BTreeMap<_, _> = bundles
            .iter()
            .map(|bundle| (bundle.name(), commit_of(bundle)))
            .collect();
        ensure!(found == expected.iter().copied().collect(), "{found:?}");
        Ok(())
    }
}

pub fn commit_of(bundle: &Value) -> &str {
    bundle["metadata"]["labels"][COMMIT].text("")
}

pub fn is_git_command(request: &Request<Bytes>, command: &str) -> bool {
    String::from_utf8_lossy(request.body()).contains(&format!("command={command}"))
}

/// Waits until `probe` holds, and goes on holding.
pub async fn settles(what: &str, probe: impl AsyncFn() -> Result<()>) -> Result<()> {
    eventually(what, async || consistently(what, A_WHILE, &probe).await).await
}
