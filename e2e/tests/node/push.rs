//! From `git push` to a Bundle, as a user's monitoring sees it.

use anyhow::{Result, ensure};
use e2e::kinds::{JOB, NAMESPACE};
use e2e::{Object, Operator, Overlay, eventually};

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

        // The next poll is an hour away, so only the delivery can bring this one.
        let commit = gitea::push(&repository, "pushed through the Service").await?;
        let bundle = bundle_at(cluster, repository.name(), &commit).await?;
        let content = bundle.text("/spec/resources/0/content");
        ensure!(content.contains("pushed through the Service"), "{bundle:#}");
        ensure!(cluster.list(JOB).await?.is_empty());

        for operator in OPERATORS {
            wait_trace(cluster, operator, &commit).await?;
            cluster.ensure_untroubled(operator).await?;
        }
        wait_series(cluster, repository.name()).await?;
        cluster.delete(NAMESPACE, "quintet-jaeger").await
    })
    .await
}

async fn wait_trace(cluster: &Cluster, operator: Operator, commit: &str) -> Result<()> {
    let service = operator.binary_name();
    let search = format!("api/traces?service={service}&tag=vcs.ref.head.revision:{commit}");
    eventually(&format!("the commit's trace from {service}"), async || {
        let found = cluster.query("quintet-jaeger", "jaeger:query", &search);
        let found = found.await?;
        ensure!(!found.items("/data").is_empty(), "{found}");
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
    for query in queries {
        prometheus::wait_series(cluster, &query).await?;
    }
    Ok(())
}
