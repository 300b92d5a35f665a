//! A local cluster, and black-box tests of the operators on it.
//!
//! A test takes a [`Scenario`]: a namespace on a real control plane, with one operator's shipped
//! RBAC in it. It starts the real binary under that identity, acts as an administrator through
//! plain JSON ([`Api`]), waits for conditions, and ends with [`Scenario::finish`].
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use anyhow::{Result, ensure};
//! use e2e::kinds::{GIT_REPO, JOB};
//! use e2e::{GitServer, Mark, Object, Operator, Scenario, consistently, eventually};
//! use serde_json::json;
//!
//! // In a test target, this has `#[tokio::test]` on it.
//! async fn a_commit_gets_one_job() -> Result<()> {
//!     let git = GitServer::start().await?;
//!     let repository = git.create("team/app").await?;
//!     let commit = repository.commit(&[("app.yaml", "kind: ConfigMap")]).await?;
//!
//!     let scenario = Scenario::new(Operator::FleetGitops).await?;
//!     let operator = scenario.launch().arg("--bundle-builder=job").start().await?;
//!     scenario
//!         .apply(json!({
//!             "apiVersion": "fleet.cattle.io/v1alpha1",
//!             "kind": "GitRepo",
//!             "metadata": {
//!                 "name": "app",
//!                 "labels": {"fleet.cattle.io/shard-ref": scenario.namespace()},
//!             },
//!             "spec": {"repo": repository.url(), "branch": "main"},
//!         }))
//!         .await?;
//!
//!     scenario.wait_for(GIT_REPO, "app", |repo| repo.text("/status/commit") == commit).await?;
//!     eventually("one Job", async || {
//!         let jobs = scenario.list(JOB).await?;
//!         ensure!(jobs.len() == 1, "{jobs:?}");
//!         Ok(())
//!     })
//!     .await?;
//!
//!     let mark = Mark::now();
//!     operator.restart().await?;
//!     consistently("no second Job", Duration::from_secs(2), async || {
//!         let writes = scenario.writes_since(mark)?;
//!         ensure!(writes.iter().all(|write| write.resource != "jobs"), "{writes:?}");
//!         Ok(())
//!     })
//!     .await?;
//!
//!     scenario.finish().await
//! }
//! ```
//!
//! Run it with `cargo xtask test --only fleet-gitops --tier control-plane a_commit`. A failing test
//! prints the last value that it saw and the end of the operator's log.
//!
//! The controller manager runs, but no node does. Deployments and Jobs get pods that stay Pending:
//! to move a workload on, patch the status of its pods.

mod api;
mod audit;
pub mod cargo;
pub mod charts;
pub mod command;
pub mod control_plane;
pub mod crds;
mod forward_proxy;
pub mod git;
pub mod gitea;
pub mod ironic;
pub mod jaeger;
pub mod kinds;
pub mod kubelet;
pub mod manifests;
pub mod manual;
pub mod metrics;
pub mod node;
pub mod oci_registry;
mod operator;
mod overlay;
mod paths;
pub mod pki;
mod port;
pub mod process;
pub mod programs;
pub mod progress;
pub mod proxy;
mod revision;
mod scenario;
pub mod servers;
pub mod signing;
pub mod sources;
pub mod sshd;
mod wait;
pub mod web;

pub use api::{Api, ApiError, Kubeconfig};
pub use audit::{ApiRequest, Audit, Mark, RECORDED_NAMESPACE};
pub use control_plane::ControlPlane;
pub use crds::Crds;
pub use forward_proxy::ForwardProxy;
pub use git::GitServer;
pub use jaeger::{Jaeger, Protocol};
pub use kinds::Kind;
pub use manifests::Object;
pub use metrics::Metrics;
pub use operator::{Descriptor, Listener, Objects, Operator, Work};
pub use overlay::Overlay;
pub use paths::{build_dir, workspace_root};
pub use port::Port;
pub use process::{Process, Scratch, Signal};
pub use revision::Revision;
pub use scenario::{Launch, Replica, Scenario, ScenarioBuilder, ledger};
pub use wait::{consistently, eventually, eventually_within, patience};

/// Random lowercase hexadecimal digits, for names and passwords.
pub fn random_hex(digits: usize) -> anyhow::Result<String> {
    let mut bytes = vec![0; digits.div_ceil(2)];
    aws_lc_rs::rand::fill(&mut bytes)
        .map_err(|_| anyhow::anyhow!("the system has no randomness"))?;
    let mut text = hex::encode(bytes);
    text.truncate(digits);
    Ok(text)
}
