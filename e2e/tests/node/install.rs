//! Installing and removing.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::{
    BUNDLE, CRD, DEPLOYMENT, GIT_RECEIVER, GIT_REPO, IRONIC, LEASE, NAMESPACE, POD, SECRET, SERVICE,
};
use e2e::{Object, Operator, Overlay, consistently, eventually};
use serde_json::json;

use crate::cluster::{self, Cluster, home};
use crate::duties;

/// The user's objects that exist and are not being deleted.
async fn user_data(cluster: &Cluster) -> Result<BTreeSet<String>> {
    let mut alive = BTreeSet::new();
    for kind in [
        BUNDLE,
        CRD,
        DEPLOYMENT,
        GIT_RECEIVER,
        GIT_REPO,
        IRONIC,
        SECRET,
        SERVICE,
    ] {
        for object in cluster.list(kind).await? {
            if object["metadata"]["deletionTimestamp"].is_null() {
                let uid = object.text("/metadata/uid");
                alive.insert(format!("{} {} {uid}", kind.kind, object.name()));
            }
        }
    }
    Ok(alive)
}

/// Runs `removal`, which must take these operators away and nothing of the user's.
pub async fn removes_only(
    cluster: &Cluster,
    operators: &[Operator],
    removal: impl Future<Output = Result<()>>,
) -> Result<()> {
    let own = |&operator: &Operator| cluster.in_namespace(&home(operator));
    for api in operators.iter().map(own) {
        api.put_secret("users", &[("key", "value")]).await?;
    }
    let before = user_data(cluster).await?;
    removal.await?;
    for api in operators.iter().map(own) {
        eventually("the operator's pods to go", async || {
            ensure!(api.list(POD).await?.is_empty(), "{}", api.namespace());
            Ok(())
        })
        .await?;
        api.get(SECRET, "users").await?;
    }
    consistently("the user's data", Duration::from_secs(1), async || {
        let after = user_data(cluster).await?;
        let lost: Vec<_> = before.difference(&after).collect();
        ensure!(lost.is_empty(), "lost {lost:?}");
        Ok(())
    })
    .await
}

e2e::test_each_operator!(works_alone);
async fn works_alone(operator: Operator) -> Result<()> {
    cluster::run(async |cluster| {
        cluster.install(operator.deploy_dir()).await?;
        duties::all_done(cluster, &[operator]).await?;
        removes_only(cluster, &[operator], cluster.remove(operator.deploy_dir())).await
    })
    .await
}

#[tokio::test]
async fn all_work_together_and_the_others_go_on_when_one_is_removed() -> Result<()> {
    cluster::run(async |cluster| {
        // As OpenShift does, which gives each namespace a range of ids.
        let patch = json!([{"op": "add", "path": "/spec/template/spec/securityContext/runAsUser", "value": 1_000_680_000}]);
        let any_user = Overlay::new(&json!({
            "resources": ["deploy/all"],
            "patches": [{"target": {"kind": "Deployment"}, "patch": patch.to_string()}],
        }))?;
        cluster.install(any_user.path()).await?;
        duties::all_done(cluster, Operator::ALL).await?;

        let gone = Operator::FleetGitops;
        removes_only(cluster, &[gone], cluster.remove(gone.deploy_dir())).await?;
        let mut others = Operator::ALL.to_vec();
        others.retain(|&operator| operator != gone);
        duties::all_done(cluster, &others).await
    })
    .await
}

#[tokio::test]
async fn replacing_upstream_takes_its_lease_and_leaves_its_namespace_as_it_was() -> Result<()> {
    // capi-kubeconfig's overlay needs OpenShift.
    const REPLACED: [(Operator, &str, &str); 4] = [
        (Operator::Entitlement, "flux-system", "entitlement-operator"),
        (
            Operator::GitReceiver,
            "gitops-reverser",
            "gitreceiver-operator",
        ),
        (
            Operator::Ironic,
            "ironic-standalone-operator-system",
            "ironic.metal3.io",
        ),
        (
            Operator::FleetGitops,
            "cattle-fleet-system",
            "fleet-gitops-leader-election-shard",
        ),
    ];
    cluster::run(async |cluster| {
        let replace = async |(operator, namespace, lease): (Operator, &str, &str)| {
            let before = cluster.create_namespace(namespace).await?;
            let upstream = cluster.in_namespace(namespace);
            let theirs = upstream.put_secret("theirs", &[("key", "value")]).await?;

            let overlay = format!("deploy/replace-upstream/{operator}");
            cluster.install(&overlay).await?;
            let name = operator.binary_name();
            let works = async {
                cluster.rolled_out(namespace, &name).await?;
                let ours =
                    |lease: &_| Object::text(lease, "/spec/holderIdentity").starts_with(&name);
                upstream.wait_for(LEASE, lease, ours).await?;
                if operator == Operator::Entitlement {
                    duties::entitlement_is_restored(&upstream).await?;
                }
                cluster.ensure_untroubled(operator).await
            };
            works.await.and(cluster.remove(&overlay).await)?;

            ensure!(cluster.get(NAMESPACE, namespace).await? == before);
            ensure!(upstream.get(SECRET, "theirs").await? == theirs);
            ensure!(upstream.list(DEPLOYMENT).await?.is_empty());
            cluster.delete(NAMESPACE, namespace).await
        };
        // Every one runs to its end, and so removes what it installed.
        let outcomes = futures::future::join_all(REPLACED.map(replace)).await;
        outcomes.into_iter().collect()
    })
    .await
}
