//! 100 GitRepos on 100 clusters: summing up 10,000 BundleDeployments, and then 1,000 changes.

use anyhow::{Context, Result, ensure};
use e2e::kinds::{BUNDLE_DEPLOYMENT, GIT_REPO, LEASE};
use e2e::{Object, Port, Replica, eventually_within, progress};
use serde_json::{Value, json};

use super::{Site, namespace};
use crate::Options;
use crate::bare::Bare;
use crate::figure::Figure;
use crate::measure::{Memory, cpu_seconds};
use crate::peers::Peers;
use crate::stage::{Contender, DEADLINE, LOADERS};

const CLUSTERS: usize = 100;
/// The clusters on which every deployment changes.
const CHANGING: usize = 10;
const OF_THE_BUILD: [&str; 5] = [
    "commit",
    "pollingCommit",
    "observedGeneration",
    "gitJobStatus",
    "conditions",
];
const API: &str = "/apis/fleet.cattle.io/v1alpha1/namespaces";
const TIME: &str = "2026-01-01T00:00:00Z";

#[derive(Default)]
struct Samples {
    cpu: Vec<f64>,
    memory: Vec<f64>,
}

/// Nothing is left behind that another run would meet, so all share one cluster.
struct Rollout {
    site: Site,
    gitrepos: usize,
}

pub async fn run(options: &Options, peers: &Peers) -> Result<Vec<Figure>> {
    let gitrepos = usize::from(options.size) / 10;
    let rollout = Rollout {
        site: Site::new(options, gitrepos).await?,
        gitrepos,
    };
    progress::step("Creating BundleDeployments", Box::pin(rollout.populate())).await?;

    let (mut ours, mut theirs) = (Samples::default(), Samples::default());
    let (stage, ports) = (&rollout.site.stage, [Port::reserve()?, Port::reserve()?]);
    let mut are_ready = true;
    for contender in options.run_order(&Contender::all(peers.fleet_controller.as_ref())) {
        let (launch, samples) = match contender {
            Contender::Ours => (stage.launch(), &mut ours),
            Contender::Peer(program) => (super::peer(stage, program, &ports).await?, &mut theirs),
            Contender::Floor => continue,
        };
        let measure = async {
            rollout.reset().await?;
            let operator = launch.spawn().await?;
            rollout.wait_summed_up(&operator, are_ready).await?;
            are_ready = !are_ready;
            rollout.change(are_ready)?;
            rollout.wait_summed_up(&operator, are_ready).await?;
            samples.cpu.push(cpu_seconds(operator.pid())?);
            samples.memory.push(Memory::of(operator.pid())?.peak);
            operator.kill().await
        };
        progress::step(&format!("Rollout: {contender}"), Box::pin(measure)).await?;
    }
    let name = |what| {
        format!(
            "fleet-gitops, {} BundleDeployments: {what}",
            rollout.gitrepos * CLUSTERS
        )
    };
    Ok(vec![
        Figure::new(name("CPU"), "s", ours.cpu).against_peer(theirs.cpu, 0.12),
        Figure::new(name("peak memory"), "MiB", ours.memory).against_peer(theirs.memory, 0.17),
    ])
}

impl Rollout {
    async fn populate(&self) -> Result<()> {
        let (stage, home) = (&self.site.stage, namespace(0));
        stage.create_namespace(&home).await?;
        let gitrepo = |number| {
            let mut gitrepo =
                super::gitrepo(&home, &super::name(number), self.site.project(number));
            gitrepo["spec"]["pollingInterval"] = "1h".into();
            gitrepo
        };
        stage.create_all(GIT_REPO, self.gitrepos, gitrepo).await?;
        let builder = stage.launch().start().await?;
        self.site.until_built(&builder).await?;
        builder.stop().await?;

        for cluster in 0..CLUSTERS {
            stage.create_namespace(&cluster_namespace(cluster)).await?;
        }
        let count = self.gitrepos * CLUSTERS;
        stage
            .create_all(BUNDLE_DEPLOYMENT, count, |number| {
                deployment(number % self.gitrepos, number / self.gitrepos)
            })
            .await?;
        Bare::for_each(stage.kubeconfig(), LOADERS, count, |client, number| {
            report(client, number % self.gitrepos, number / self.gitrepos, true)
        })
        .map(drop)
    }

    /// Leaves GitRepos that have built their commit and have no summary, and no Lease.
    async fn reset(&self) -> Result<()> {
        let stage = &self.site.stage;
        let api = stage.in_namespace(&namespace(0));
        for mut gitrepo in api.list(GIT_REPO).await? {
            let status = gitrepo["status"].as_object_mut().context("no status")?;
            status.retain(|field, _| OF_THE_BUILD.contains(&field.as_str()));
            let path = format!("{}/{}/status", api.path(GIT_REPO).await?, gitrepo.name());
            api.call("PUT", &path, "application/json", &gitrepo).await?;
        }
        for lease in stage.list(LEASE).await? {
            stage.delete(LEASE, lease.name()).await?;
        }
        Ok(())
    }

    /// One cluster after another reports, and Fleet's controller sums each report up in the Bundle.
    fn change(&self, is_ready: bool) -> Result<()> {
        Bare::for_each(self.site.stage.kubeconfig(), 1, CHANGING * self.gitrepos, |client, number| {
            let (gitrepo, cluster) = (number % self.gitrepos, number / self.gitrepos);
            report(client, gitrepo, cluster, is_ready)?;
            let not_ready = if is_ready { CHANGING - cluster - 1 } else { cluster + 1 };
            let summary = json!({"desiredReady": CLUSTERS, "ready": CLUSTERS - not_ready, "notReady": not_ready});
            let uri = format!("{API}/{}/bundles/app-{gitrepo}-app-{gitrepo}/status", namespace(0));
            client.send("PATCH", &uri, &json!({"status": {"summary": summary}}).to_string()).map(drop)
        })
        .map(drop)
    }

    async fn wait_summed_up(&self, operator: &Replica, are_ready: bool) -> Result<()> {
        let api = self.site.stage.in_namespace(&namespace(0));
        let ready = if are_ready {
            CLUSTERS
        } else {
            CLUSTERS - CHANGING
        };
        for number in 0..self.gitrepos {
            eventually_within("a GitRepo's summary", DEADLINE, async || {
                let summary =
                    &api.get(GIT_REPO, &format!("app-{number}")).await?["status"]["summary"];
                let is_right = summary["desiredReady"] == CLUSTERS && summary["ready"] == ready;
                ensure!(is_right || operator.ensure_running().is_err(), "{summary}");
                Ok(())
            })
            .await?;
        }
        operator.ensure_running()
    }
}

fn cluster_namespace(cluster: usize) -> String {
    format!("cluster-{}-downstream-{cluster}-1a3d67d0a899", namespace(0))
}

/// As long as Fleet's, which is two hashes.
fn deployment_id(gitrepo: usize) -> String {
    format!("s-{gitrepo:061}:{gitrepo:064}")
}

fn deployment(gitrepo: usize, cluster: usize) -> Value {
    let (name, id) = (format!("app-{gitrepo}"), deployment_id(gitrepo));
    let labels = json!({
        "fleet.cattle.io/bundle-name": format!("{name}-{name}"),
        "fleet.cattle.io/bundle-namespace": namespace(0),
        "fleet.cattle.io/cluster": format!("downstream-{cluster}"),
        "fleet.cattle.io/cluster-namespace": namespace(0),
        "fleet.cattle.io/commit": "c".repeat(40),
        "fleet.cattle.io/managed": "true",
        "fleet.cattle.io/repo-name": name,
    });
    let options = json!({"defaultNamespace": name, "helm": {"releaseName": name}});
    json!({
        "metadata": {"namespace": cluster_namespace(cluster), "name": name, "labels": labels},
        "spec": {"deploymentID": id, "stagedDeploymentID": id, "options": options, "stagedOptions": options},
    })
}

/// Writes what an agent would of five resources, of which one may not be ready.
fn report(client: &mut Bare, gitrepo: usize, cluster: usize, is_ready: bool) -> Result<()> {
    let name = format!("app-{gitrepo}");
    let resource = |(api_version, kind)| json!({"apiVersion": api_version, "kind": kind, "namespace": name, "name": name, "createdAt": TIME});
    let kinds = [
        ("apps/v1", "Deployment"),
        ("v1", "Service"),
        ("v1", "ConfigMap"),
        ("v1", "Secret"),
        ("v1", "ServiceAccount"),
    ];
    let condition = |type_| json!({"type": type_, "status": if is_ready || type_ != "Ready" { "True" } else { "False" }, "lastUpdateTime": TIME});
    let trouble = json!([{
        "apiVersion": "apps/v1", "kind": "Deployment", "namespace": name, "name": name,
        "uid": format!("00000000-0000-0000-{gitrepo:04}-{cluster:012}"),
        "summary": {"state": "updating", "transitioning": true, "message": ["Available: 0/1"]},
    }]);
    let status = json!({
        "appliedDeploymentID": deployment_id(gitrepo),
        "release": format!("{name}/{name}:1"),
        "ready": is_ready,
        "nonModified": true,
        "conditions": (["Installed", "Deployed", "Monitored", "Ready"].map(condition)),
        "resources": kinds.map(resource),
        "resourceCounts": {"desiredReady": 5, "ready": 4 + u8::from(is_ready), "notReady": u8::from(!is_ready)},
        "nonReadyStatus": (!is_ready).then_some(trouble),
    });
    let uri = format!(
        "{API}/{}/bundledeployments/{name}/status",
        cluster_namespace(cluster)
    );
    client
        .send("PATCH", &uri, &json!({"status": status}).to_string())
        .map(drop)
}
