//! Each operator's job: a new change, and the wait for its result.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use e2e::kinds::{BUNDLE, GIT_RECEIVER, IRONIC, NAMESPACE, SECRET};
use e2e::node::STAND_IN_IMAGE;
use e2e::{Api, Kind, Kubeconfig, Object, Operator, eventually, random_hex};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::cluster::{Cluster, home, serial};
use crate::gitea;

/// Waits until each of these operators is Ready and has done its job.
pub async fn all_done(cluster: &Cluster, operators: &[Operator]) -> Result<()> {
    let one = async |&operator| {
        cluster.ready(operator).await?;
        done(cluster, operator).await?;
        cluster.ensure_untroubled(operator).await
    };
    try_join_all(operators.iter().map(one)).await.map(drop)
}

pub async fn done(cluster: &Cluster, operator: Operator) -> Result<()> {
    let own = cluster.in_namespace(&home(operator));
    let duty = async {
        match operator {
            Operator::Entitlement => entitlement_is_restored(&own).await,
            Operator::CapiKubeconfig => kubeconfig_is_restored(&own).await,
            Operator::Ironic => ironic_becomes_ready(cluster).await,
            Operator::FleetGitops => commit_becomes_bundle(cluster).await,
            _ => described_work_is_done(cluster, &own, operator).await,
        }
    };
    Box::pin(duty).await.context(operator)
}

/// The work of its descriptor, for an operator that needs neither Git nor a pod of its own.
async fn described_work_is_done(cluster: &Cluster, own: &Api, operator: Operator) -> Result<()> {
    let work = operator.work();
    let api: &Api = work.objects().map_or(own, |_| cluster);
    let name = format!("work-{}", serial());
    let name = work.give(api, &name, json!({}), "").await?;
    work.wait_done(api, &name, "").await.map(drop)
}

pub async fn entitlement_is_restored(api: &Api) -> Result<()> {
    const NAME: &str = "flux-operator-entitlement";
    let namespace = api.get(NAMESPACE, api.namespace()).await?;
    let identity = format!("controlplane-{}", namespace.text("/metadata/uid"));
    let expected = hex::encode(digest(&SHA256, identity.as_bytes()));
    api.delete(SECRET, NAME).await?;
    eventually("the namespace's token", async || {
        let data = api.secret_data(NAME).await?;
        ensure!(data.get("token") == Some(&expected), "{data:?}");
        Ok(())
    })
    .await
}

async fn kubeconfig_is_restored(api: &Api) -> Result<()> {
    const NAME: &str = "management-kubeconfig";
    api.delete(SECRET, NAME).await?;
    api.wait_exists(SECRET, NAME).await?;
    let data = api.secret_data(NAME).await?;
    let published = Kubeconfig::parse(data.get("value").context("it has no value")?)?;

    let service = api.in_namespace("default");
    let service = service.get(e2e::kinds::SERVICE, "kubernetes").await?;
    let expected = format!("https://{}", service.text("/spec/clusterIP"));
    ensure!(published.server.starts_with(&expected), published.server);
    // That address works only inside the cluster.
    let client = Api::new(Kubeconfig {
        server: api.kubeconfig().server.clone(),
        ..published
    })?;
    ensure!(!client.list(Kind::new("v1", "Node")).await?.is_empty());
    Ok(())
}

/// What a Git host needs to reach a Ready GitReceiver through the Service.
pub struct Hook {
    pub url: String,
    pub token: String,
}

impl Hook {
    pub async fn create(cluster: &Cluster, type_: &str) -> Result<Self> {
        let (name, token) = (format!("hook-{}", serial()), random_hex(32)?);
        cluster.put_secret(&name, &[("token", &token)]).await?;
        cluster
            .apply(json!({
                "apiVersion": GIT_RECEIVER.api_version,
                "kind": GIT_RECEIVER.kind,
                "metadata": {"name": name},
                "spec": {"type": type_, "secretRef": {"name": name}},
            }))
            .await?;
        let receiver = cluster.wait_condition(GIT_RECEIVER, &name, "Ready", "True");
        let url = format!(
            "http://gitreceiver-operator-receiver.quintet-gitreceiver.svc{}",
            receiver.await?.text("/status/webhookPath")
        );
        Ok(Self { url, token })
    }
}

/// An Ironic of stand-in programs, on host ports of its own.
pub fn ironic() -> Value {
    let number = serial();
    json!({
        "apiVersion": IRONIC.api_version,
        "kind": IRONIC.kind,
        "metadata": {"name": format!("ironic-{number}")},
        "spec": {
            "images": {"ironic": STAND_IN_IMAGE},
            "deployRamdisk": {"disableDownloader": true},
            "networking": {"apiPort": 16_000 + number, "imageServerPort": 17_000 + number},
        },
    })
}

async fn ironic_becomes_ready(cluster: &Cluster) -> Result<()> {
    let ironic = cluster.apply(ironic()).await?;
    let ready = cluster.wait_condition(IRONIC, ironic.name(), "Ready", "True");
    ready.await.map(drop)
}

async fn commit_becomes_bundle(cluster: &Cluster) -> Result<()> {
    let gitea = gitea::connect(cluster).await?;
    let repository = gitea::new_repository(&gitea).await?;
    let commit = gitea::push(&repository, "hello").await?;
    cluster.apply(gitea::git_repo(&repository)).await?;
    bundle_at(cluster, repository.name(), &commit)
        .await
        .map(drop)
}

pub async fn bundle_at(cluster: &Cluster, name: &str, commit: &str) -> Result<Value> {
    let built = |bundle: &Value| bundle["metadata"]["labels"]["fleet.cattle.io/commit"] == commit;
    cluster.wait_for(BUNDLE, name, built).await
}
