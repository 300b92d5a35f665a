//! Rolling updates and lost leaders, with work arriving all the while.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use e2e::kinds::{DEPLOYMENT, GIT_REPO, LEASE, POD, ROLE, ROLE_BINDING};
use e2e::node::STAND_IN_IMAGE;
use e2e::{Object, Operator, eventually};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::cluster::{self, Cluster, home};
use crate::duties::{self, Hook};
use crate::install::removes_only;

/// The name of the live pod that holds the Lease, once there is one.
async fn leader(cluster: &Cluster, operator: Operator) -> Result<String> {
    eventually(&format!("a leader of {operator}"), async || {
        let leases = cluster.in_namespace(&home(operator)).list(LEASE).await?;
        let holder = leases.first().context("there is no Lease")?;
        let holder = holder.text("/spec/holderIdentity");
        let pods = cluster.pods(operator).await?;
        let pod = pods.iter().find(|pod| holder.starts_with(pod.name()));
        Ok(pod
            .with_context(|| format!("{holder:?}"))?
            .name()
            .to_owned())
    })
    .await
}

/// Replaces every pod, and waits until the old ones have ended and a new one leads.
async fn roll(cluster: &Cluster, operator: Operator) -> Result<()> {
    let own = cluster.in_namespace(&home(operator));
    let old = cluster.pods(operator).await?;
    let marked = json!({"metadata": {"annotations": {"example.com/release": "next"}}});
    let change = json!({"spec": {"template": marked}});
    own.patch(DEPLOYMENT, &operator.binary_name(), change)
        .await?;
    cluster.ready(operator).await?;
    for pod in old {
        own.wait_gone(POD, pod.name()).await?;
    }
    leader(cluster, operator).await.map(drop)
}

async fn delete_leader(cluster: &Cluster, operator: Operator) -> Result<()> {
    let own = cluster.in_namespace(&home(operator));
    let deposed = leader(cluster, operator).await?;
    own.delete(POD, &deposed).await?;
    own.wait_gone(POD, &deposed).await?;
    leader(cluster, operator).await?;
    cluster.ready(operator).await
}

/// Gives the operator one change after another from before `upheaval` starts until it has ended.
async fn keeps_working(
    cluster: &Cluster,
    operator: Operator,
    upheaval: impl Future<Output = Result<()>>,
) -> Result<()> {
    let over = Cell::new(false);
    let work = async {
        while !over.get() {
            duties::done(cluster, operator).await?;
            // Each change leaves objects, and for Ironic a pod, so keep their number small.
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
        duties::done(cluster, operator).await
    };
    let upheaval = async { upheaval.await.map(|()| over.set(true)) };
    tokio::try_join!(work, upheaval).map(drop)
}

#[tokio::test]
async fn the_charts_replicas_lose_no_change_to_an_update_or_a_deleted_leader() -> Result<()> {
    cluster::run(async |cluster| {
        let switches = Operator::ALL
            .iter()
            .map(|operator| format!("{operator}.enabled=true"));
        let switches = switches.collect::<Vec<_>>().join(",");
        let (release, replicas) = (cluster.namespace(), "highAvailability.enabled=true");
        let install = [
            "install", release, "deploy", "--set", &switches, "--set", replicas,
        ];
        cluster.helm(&install).await?;
        duties::all_done(cluster, Operator::ALL).await?;

        let survives = async |&operator| {
            ensure!(cluster.pods(operator).await?.len() == 2);
            let upheavals = async {
                roll(cluster, operator).await?;
                delete_leader(cluster, operator).await
            };
            keeps_working(cluster, operator, upheavals).await?;
            cluster.ensure_untroubled(operator).await
        };
        try_join_all(Operator::ALL.iter().map(survives)).await?;

        let uninstall = async { cluster.helm(&["uninstall", release]).await.map(drop) };
        removes_only(cluster, Operator::ALL, uninstall).await
    })
    .await
}

#[tokio::test]
async fn no_delivery_is_lost_to_an_update_or_a_deleted_leader() -> Result<()> {
    const OPERATOR: Operator = Operator::GitReceiver;
    cluster::run(async |cluster| {
        cluster.install(OPERATOR.deploy_dir()).await?;
        cluster.ready(OPERATOR).await?;
        let hook = Hook::create(cluster, "gitlab").await?;
        for object in sender(&hook) {
            cluster.apply(object).await?;
        }
        more_are_stored(cluster).await?;

        // One replica is enough for an update, since the new pod is Ready before the old one goes.
        roll(cluster, OPERATOR).await?;
        more_are_stored(cluster).await?;

        let replicated = e2e::Overlay::with_components(OPERATOR, &["high-availability"])?;
        cluster.install(replicated.path()).await?;
        cluster.ready(OPERATOR).await?;
        delete_leader(cluster, OPERATOR).await?;
        more_are_stored(cluster).await?;
        cluster.ensure_untroubled(OPERATOR).await
    })
    .await
}

/// Waits for further deliveries, and fails if any since the first success was not stored.
async fn more_are_stored(cluster: &Cluster) -> Result<()> {
    let outcomes = async || {
        let args = ["logs", "-n", cluster.namespace(), "sender"];
        let log = cluster.kubectl(&args).await?;
        // Until then, the Service's route and the operator's caches may be on their way.
        let settled = log.lines().skip_while(|line| !line.ends_with(" stored"));
        anyhow::Ok(settled.map(str::to_owned).collect::<Vec<_>>())
    };
    let before = eventually("the sender's log", outcomes).await?.len();
    let mut lines = eventually("more deliveries", async || {
        let lines = outcomes().await?;
        ensure!(lines.len() >= before + 5, "{} deliveries", lines.len());
        Ok(lines)
    })
    .await?;
    lines.retain(|line| !line.ends_with(" stored"));
    ensure!(lines.is_empty(), "{lines:#?}");
    Ok(())
}

/// A pod that delivers pushes through the Service without retrying, and the GitRepo that they wake.
fn sender(hook: &Hook) -> [Value; 4] {
    let metadata = json!({"name": "sender"});
    [
        json!({
            "apiVersion": GIT_REPO.api_version,
            "kind": GIT_REPO.kind,
            "metadata": {"name": "app"},
            "spec": {"repo": "https://git.example.com/team/app.git", "branch": "main"},
        }),
        json!({
            "apiVersion": ROLE.api_version,
            "kind": ROLE.kind,
            "metadata": metadata,
            "rules": [{"apiGroups": ["fleet.cattle.io"], "resources": ["gitrepos"], "verbs": ["get"]}],
        }),
        json!({
            "apiVersion": ROLE_BINDING.api_version,
            "kind": ROLE_BINDING.kind,
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "sender"},
            "subjects": [{"kind": "ServiceAccount", "name": "default"}],
        }),
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata,
            "spec": {"restartPolicy": "Never", "containers": [{
                "name": "sender",
                "image": STAND_IN_IMAGE,
                "args": ["deliver", hook.url, hook.token, "app"],
            }]},
        }),
    ]
}
