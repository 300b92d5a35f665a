//! From `git push` to a Bundle, as a user's monitoring sees it.

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE_DEPLOYMENT, JOB, NAMESPACE};
use e2e::{Object, Operator, Overlay, eventually, workspace_root};
use serde_json::{Value, json};

use crate::cluster::{self, Cluster};
use crate::duties::{Hook, bundle_at};
use crate::{gitea, prometheus};

const OPERATORS: [Operator; 2] = [Operator::GitReceiver, Operator::FleetGitops];

#[tokio::test]
async fn a_gitea_push_becomes_a_bundle_with_traces_and_series() -> Result<()> {
    cluster::run(async |cluster| {
        cluster.install("deploy/jaeger").await?;
        let mut monitoring = Vec::new();
        for operator in OPERATORS {
            let overlay = Overlay::with_components(operator, &["otlp", "network-policy"])?;
            cluster.install(overlay.path()).await?;
            let overlay = Overlay::with_components(operator, &["monitoring"])?;
            monitoring.extend(overlay.render().await?);
        }
        prometheus::start(cluster, &monitoring).await?;
        let gitea = gitea::connect(cluster).await?;
        cluster.rolled_out("quintet-jaeger", "jaeger").await?;
        for operator in OPERATORS {
            cluster.ready(operator).await?;
        }

        let repository = gitea::new_repository(&gitea).await?;
        let first = gitea::push(&repository, "first").await?;
        cluster.apply(gitea::git_repo(&repository)).await?;
        bundle_at(cluster, repository.name(), &first).await?;
        let hook = Hook::create(cluster, "gitea").await?;
        repository.add_hook(&hook.url, &hook.token, "json").await?;

        // A rate needs a sample from before the push.
        prometheus::wait_series(cluster, "quintet_push_to_bundle_seconds_count == 0").await?;

        // The next poll is an hour away, so only the delivery can bring this one.
        let commit = gitea::push(&repository, "pushed through the Service").await?;
        let bundle = bundle_at(cluster, repository.name(), &commit).await?;
        let content = bundle.text("/spec/resources/0/content");
        ensure!(content.contains("pushed through the Service"), "{bundle:#}");
        ensure!(cluster.list(JOB).await?.is_empty());

        report_ready(cluster, repository.name(), &commit).await?;
        wait_trace(cluster, &commit).await?;
        for operator in OPERATORS {
            cluster.ensure_untroubled(operator).await?;
        }
        wait_series(cluster, repository.name()).await?;
        cluster.delete(NAMESPACE, "quintet-jaeger").await
    })
    .await
}

/// Does what Fleet's controller and agent would, which this cluster lacks.
async fn report_ready(cluster: &Cluster, repo: &str, commit: &str) -> Result<()> {
    let labels = json!({
        "fleet.cattle.io/repo-name": repo,
        "fleet.cattle.io/bundle-namespace": cluster.namespace(),
        "fleet.cattle.io/cluster-namespace": cluster.namespace(),
        "fleet.cattle.io/cluster": "local",
        "fleet.cattle.io/commit": commit,
    });
    let deployment = json!({
        "apiVersion": BUNDLE_DEPLOYMENT.api_version,
        "kind": BUNDLE_DEPLOYMENT.kind,
        "metadata": {"name": repo, "labels": labels},
        "spec": {"deploymentID": "v1", "stagedDeploymentID": "v1"},
    });
    cluster.apply(deployment).await?;
    let status = json!({"appliedDeploymentID": "v1", "ready": true, "nonModified": true});
    cluster
        .patch_status(BUNDLE_DEPLOYMENT, repo, status)
        .await
        .map(drop)
}

async fn wait_trace(cluster: &Cluster, commit: &str) -> Result<()> {
    let path = format!("api/traces/{commit:.32}");
    eventually("the commit's trace", async || {
        let found = cluster.query("quintet-jaeger", "jaeger:query", &path);
        let found = found.await?.to_string();
        for operator in OPERATORS {
            let pod = format!("\"{}-", operator.binary_name());
            ensure!(found.contains(&pod), "no pod of {operator} in {found}");
        }
        ensure!(found.contains("cluster "), "{found}");
        Ok(())
    })
    .await
}

async fn wait_series(cluster: &Cluster, repo: &str) -> Result<()> {
    let namespace = cluster.namespace();
    let mut queries = vec![
        r#"gitopsreverser_receiver_deliveries_total{outcome="notified"} >= 1"#.to_owned(),
        format!(
            r#"fleet_gitrepo_fetch_latest_commit_success_total{{name="{repo}",namespace="{namespace}"}} >= 2"#
        ),
        // The shipped alerts name the jobs as the shipped monitors do.
        r#"absent(ALERTS{alertname=~"QuintetOperatorDown|QuintetNoLeader"})"#.to_owned(),
    ];
    for job in OPERATORS.map(Operator::binary_name) {
        queries.extend([
            format!(r#"count(up{{job="{job}"}}) == 1 and min(up{{job="{job}"}}) == 1"#),
            format!(r#"leader_election_master_status{{job="{job}"}} == 1"#),
            format!(r#"controller_runtime_reconcile_total{{job="{job}"}} > 0"#),
        ]);
    }
    let dashboard = std::fs::read(workspace_root().join("deploy/grafana/dashboard.json"))?;
    let dashboard: Value = serde_json::from_slice(&dashboard)?;
    ensure!(!dashboard.items("/panels").is_empty());
    let targets = dashboard
        .items("/panels")
        .iter()
        .flat_map(|panel| panel.items("/targets"));
    // The quantile of nothing is NaN, which no comparison lets through.
    queries.extend(
        targets.map(|target| format!("({}) >= 0", target.text("/expr").replace("$job", ".+"))),
    );
    for query in queries {
        prometheus::wait_series(cluster, &query).await?;
    }
    Ok(())
}
