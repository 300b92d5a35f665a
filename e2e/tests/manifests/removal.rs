//! No documented step deletes a Namespace, in which users keep Secrets.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use e2e::kinds::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, DEPLOYMENT, NAMESPACE, SECRET};
use e2e::programs::{HELM, KUBECTL};
use e2e::{Object, Operator, Revision, manifests, workspace_root};
use serde_json::Value;

use crate::cluster::Cluster;

/// Release 0.1.0, whose chart did not tell Helm to keep its Namespaces.
const FIRST_RELEASE: &str = "e0efff5";
const USERS_SECRET: &str = "gitjob-webhook";

fn home(operator: Operator) -> String {
    format!("quintet-{operator}")
}

impl Cluster {
    /// Installs every operator from a chart, and gives each namespace a user's Secret.
    async fn install_chart(&self, chart: &Path) -> Result<()> {
        let switches = Operator::ALL
            .iter()
            .map(|each| format!("{each}.enabled=true"));
        let switches = switches.collect::<Vec<_>>().join(",");
        let chart = chart.to_string_lossy();
        self.run(HELM, &["install", "quintet", &chart, "--set", &switches])
            .await?;
        self.add_users_secrets().await
    }

    async fn add_users_secrets(&self) -> Result<()> {
        for &operator in Operator::ALL {
            let api = self.admin.in_namespace(&home(operator));
            api.put_secret(USERS_SECRET, &[("github", "a user's token")])
                .await?;
        }
        Ok(())
    }

    /// A deletion marks the Namespace before the command that asked for it ends.
    async fn ensure_nothing_is_lost(&self) -> Result<()> {
        for name in Operator::ALL.iter().copied().map(home) {
            let namespace = self.admin.get(NAMESPACE, &name).await?;
            ensure!(namespace["status"]["phase"] == "Active", "{name} is going");
            let api = self.admin.in_namespace(&name);
            api.get(SECRET, USERS_SECRET).await?;
        }
        Ok(())
    }

    async fn deployment(&self, operator: Operator, namespace: &str) -> Result<Option<Value>> {
        let api = self.admin.in_namespace(namespace);
        api.find(DEPLOYMENT, &operator.binary_name()).await
    }

    async fn ensure_operators_are_gone(&self) -> Result<()> {
        let everywhere = self.admin.in_namespace("");
        for kind in [DEPLOYMENT, CLUSTER_ROLE, CLUSTER_ROLE_BINDING] {
            for object in everywhere.list(kind).await? {
                let is_its = |operator: &Operator| object.name().starts_with(operator.name());
                let is_left = Operator::ALL.iter().any(is_its);
                ensure!(!is_left, "{} {} is left", kind.kind, object.name());
            }
        }
        Ok(())
    }

    /// One upgrade names an operator's own namespace, moves a second and turns off a third.
    async fn upgrade_and_uninstall(&self) -> Result<()> {
        self.admin.ensure_namespace("elsewhere").await?;
        let named = async || {
            let found = self.deployment(Operator::FleetGitops, "quintet-fleet-gitops");
            found.await?.context("fleet-gitops is gone")
        };
        let before = named().await?;
        let upgrade = "upgrade quintet deploy --reuse-values";
        self.helm(&format!("{upgrade} --set fleet-gitops.namespace=quintet-fleet-gitops --set ironic.namespace=elsewhere --set gitreceiver.enabled=false"))
            .await?;
        self.ensure_nothing_is_lost().await?;
        ensure!(named().await?["metadata"]["uid"] == before["metadata"]["uid"]);
        for (operator, namespace, is_there) in [
            (Operator::Ironic, "elsewhere", true),
            (Operator::Ironic, "quintet-ironic", false),
            (Operator::GitReceiver, "quintet-gitreceiver", false),
        ] {
            let found = self.deployment(operator, namespace).await?;
            ensure!(found.is_some() == is_there, "{operator} in {namespace}");
        }

        // A namespace that its user deletes is not made again.
        self.helm(&format!("{upgrade} --set entitlement.enabled=false"))
            .await?;
        self.ensure_nothing_is_lost().await?;
        let unused = home(Operator::Entitlement);
        self.admin.delete(NAMESPACE, &unused).await?;
        self.admin.wait_gone(NAMESPACE, &unused).await?;
        self.helm(upgrade).await?;
        ensure!(self.admin.find(NAMESPACE, &unused).await?.is_none());
        self.helm(&format!("{upgrade} --set entitlement.enabled=true"))
            .await?;
        self.add_users_secrets().await?;

        self.helm("uninstall quintet").await?;
        self.ensure_operators_are_gone().await?;
        self.ensure_nothing_is_lost().await
    }
}

#[tokio::test]
async fn helm_keeps_every_namespace_and_installs_into_it_again() -> Result<()> {
    let cluster = Cluster::with_crds().await?;
    let chart = workspace_root().join("deploy");
    cluster.install_chart(&chart).await?;

    // Naming the namespace that the operator is in changes nothing.
    let generation = async || {
        let found = cluster.deployment(Operator::FleetGitops, "quintet-fleet-gitops");
        anyhow::Ok(found.await?.context("it is gone")?["metadata"]["generation"].take())
    };
    let before = generation().await?;
    cluster
        .helm("upgrade quintet deploy --reuse-values --set fleet-gitops.namespace=quintet-fleet-gitops")
        .await?;
    ensure!(generation().await? == before);

    cluster.upgrade_and_uninstall().await?;

    // Another release uses a kept namespace, and does not own it.
    cluster
        .helm("install other deploy --set ironic.enabled=true")
        .await?;
    cluster.helm("uninstall other").await?;
    cluster.ensure_nothing_is_lost().await?;
    cluster.install_chart(&chart).await
}

#[tokio::test]
async fn helm_keeps_every_namespace_of_the_first_release_too() -> Result<()> {
    let release = Revision::unpack(FIRST_RELEASE).await?;
    let cluster = Cluster::with_crds().await?;
    cluster
        .install_chart(&release.path().join("deploy"))
        .await?;
    cluster.upgrade_and_uninstall().await
}

/// The arguments of each `kubectl delete` in the manual and the README.
fn documented_deletions() -> Result<Vec<Vec<String>>> {
    let mut pages = vec![workspace_root().join("README.md")];
    for entry in fs::read_dir(workspace_root().join("docs"))? {
        pages.push(entry?.path());
    }
    let mut commands = Vec::new();
    for page in pages.iter().filter(|page| page.is_file()) {
        for command in fs::read_to_string(page)?.split("kubectl delete ").skip(1) {
            let line = command.split(['\n', '`', '#']).next().unwrap_or_default();
            commands.push(line.split_whitespace().map(str::to_owned).collect());
        }
    }
    Ok(commands)
}

#[tokio::test]
async fn each_documented_kubectl_delete_takes_the_operator_and_leaves_its_namespace() -> Result<()>
{
    let cluster = Cluster::with_crds().await?;
    let mut tried = 0;
    for command in documented_deletions()? {
        let mut args: Vec<_> = command.iter().map(String::as_str).collect();
        let Some(dir) = args.iter().position(|arg| arg.starts_with("deploy/")) else {
            continue;
        };
        if args[dir].starts_with("deploy/replace-upstream/") {
            // Another test shows that those hold no Namespace.
            continue;
        }
        ensure!(args[dir - 1] == "-k", "this test cannot judge {args:?}");
        // What is written for one operator is meant for each.
        args[dir] = "deploy/all";
        args.insert(0, "delete");
        cluster
            .run(KUBECTL, &["apply", "--server-side", "-k", "deploy/all"])
            .await?;
        cluster.add_users_secrets().await?;
        cluster.run(KUBECTL, &args).await?;
        cluster.ensure_operators_are_gone().await?;
        cluster.ensure_nothing_is_lost().await?;
        tried += 1;
    }
    ensure!(tried > 0, "the manual says nothing of removal");
    Ok(())
}

#[tokio::test]
async fn each_shipped_namespace_tells_every_tool_to_keep_it() -> Result<()> {
    let deploy = workspace_root().join("deploy");
    let mut objects = manifests::kustomize(&deploy.join("all")).await?;
    objects.extend(manifests::kustomize(&deploy.join("jaeger")).await?);
    objects.retain(|object| object["kind"] == NAMESPACE.kind);
    assert_eq!(objects.len(), Operator::ALL.len() + 1);
    for namespace in objects {
        let metadata = &namespace["metadata"];
        assert_eq!(metadata["labels"]["quintet.dev/keep"], "true");
        for (name, value) in [
            ("helm.sh/resource-policy", "keep"),
            ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
            (
                "argocd.argoproj.io/sync-options",
                "Prune=false,Delete=false",
            ),
        ] {
            assert_eq!(metadata["annotations"][name], value, "{metadata}");
        }
    }
    Ok(())
}

/// `kubectl delete -f` of an example would delete the Namespace and everything in it.
#[test]
fn no_example_holds_a_namespace() -> Result<()> {
    let mut folders: Vec<_> = Operator::ALL
        .iter()
        .map(|operator| operator.deploy_dir().join("examples"))
        .collect();
    let mut objects = Vec::new();
    while let Some(folder) = folders.pop() {
        if folder.is_dir() {
            objects.extend(manifests::read_dir(&folder)?);
            for entry in fs::read_dir(&folder)? {
                folders.push(entry?.path());
            }
        }
    }
    assert!(!objects.is_empty());
    for object in objects {
        assert_ne!(object["kind"], NAMESPACE.kind, "{object}");
    }
    Ok(())
}
