//! The commands of `docs/install.md`, as they are written, on a cluster that has nothing of ours.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::{CRD, DEPLOYMENT, POD};
use e2e::{Api, Crds, Object, Scratch, manual, workspace_root};
use serde_json::json;

use crate::cluster::Cluster;

const ALL: [&str; 5] = [
    "capi-kubeconfig",
    "entitlement",
    "fleet-gitops",
    "gitreceiver",
    "ironic",
];

/// Stands in for a node, so that `rollout status` ends.
async fn make_pods_ready(admin: &Api) -> Result<()> {
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    loop {
        for pod in admin.in_namespace("").list(POD).await? {
            let api = admin.in_namespace(pod.text("/metadata/namespace"));
            // The pod may have been deleted since the list.
            api.patch_status(POD, pod.name(), ready.clone()).await.ok();
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

async fn installed(admin: &Api) -> Result<Vec<String>> {
    let deployments = admin.in_namespace("").list(DEPLOYMENT).await?;
    let names = deployments
        .iter()
        .map(|each| each.name().replace("-operator", ""));
    Ok(names.collect())
}

#[tokio::test]
async fn each_block_of_the_installation_page_leaves_the_operators_that_it_says() -> Result<()> {
    let expected: [(&str, &[&str]); 4] = [
        ("Install with kustomize", &["ironic"]),
        ("Remove", &[]),
        ("Helm", &[]),
        ("All five at once", &ALL),
    ];
    let mut blocks = manual::examples("install.md")?;
    // That is a release build. The node tier packs and runs images with the same code.
    blocks.retain(|(_, script)| !script.starts_with("cargo xtask image"));
    ensure!(blocks.len() == expected.len(), "{blocks:#?}");

    let (cluster, folder) = (Cluster::start(&Crds::none()).await?, Scratch::new()?);
    std::os::unix::fs::symlink(
        workspace_root().join("deploy"),
        folder.path().join("deploy"),
    )?;
    let admin = &cluster.admin;
    let follow_page = async {
        for (heading, operators) in expected {
            manual::run(&format!("install.md#{heading}"), admin, folder.path(), &[]).await?;
            assert_eq!(installed(admin).await?, operators, "{heading}");
            admin.get(CRD, "ironics.ironic.metal3.io").await?;
        }
        Ok(())
    };
    tokio::select! {
        followed = follow_page => followed,
        failed = make_pods_ready(admin) => failed,
    }
}
