//! Installations on a real API server, and what each one's account may then do.

use anyhow::{Context, Result, ensure};
use e2e::kinds::{CLUSTER_ROLE, DEPLOYMENT, SECRET};
use e2e::programs::KUBECTL;
use e2e::{Crds, Object, Operator, Overlay, Scenario, Scratch, eventually, workspace_root};
use serde_json::{Value, json};

use crate::chart::template;
use crate::cluster::Cluster;

impl Cluster {
    async fn kustomize(&self, kustomization: Value) -> Result<()> {
        let overlay = Overlay::new(&kustomization)?;
        self.run(
            KUBECTL,
            &[
                "apply",
                "--server-side",
                "-k",
                &overlay.path().to_string_lossy(),
            ],
        )
        .await
    }

    /// `kubectl auth can-i`, as the operator that runs in `namespace`.
    async fn can(&self, operator: Operator, namespace: &str, what: &str) -> Result<()> {
        let line = format!(
            "auth can-i {what} --as=system:serviceaccount:{namespace}:{}",
            operator.binary_name()
        );
        self.run(KUBECTL, &line.split(' ').collect::<Vec<_>>())
            .await
    }
}

#[tokio::test]
async fn installations_stand_side_by_side_and_one_goes_without_the_others() -> Result<()> {
    let cluster = Cluster::with_crds().await?;
    cluster
        .helm("install home deploy --set ironic.enabled=true")
        .await?;
    for name in ["a", "b"] {
        cluster.admin.ensure_namespace(name).await?;
        cluster
            .helm(&format!(
                "install {name} deploy --set ironic.enabled=true,ironic.namespace={name}"
            ))
            .await?;
    }
    cluster.kustomize(json!({"namespace": "c", "resources": ["deploy/ironic"], "transformers": ["deploy/side-by-side"]})).await?;
    let works = async |namespace| {
        cluster
            .can(Operator::Ironic, namespace, "list ironics -A")
            .await
    };
    eventually("the last binding", async || works("c").await).await?;
    works("a").await?;

    cluster.helm("uninstall a").await?;
    eventually("a's binding to go", async || {
        works("a").await.err().context("it is there")
    })
    .await?;
    for namespace in ["quintet-ironic", "b", "c"] {
        works(namespace).await?;
    }
    Ok(())
}

#[tokio::test]
async fn one_namespace_has_roles_only_with_either_tool() -> Result<()> {
    let cluster = Cluster::with_crds().await?;
    cluster.admin.ensure_namespace("served").await?;
    for operator in [Operator::Ironic, Operator::GitReceiver] {
        cluster.helm(&format!("install {operator} deploy --set {operator}.enabled=true,{operator}.args={{--namespace=served}}")).await?;
        cluster
            .kustomize(json!({
                "namespace": "team",
                "resources": [format!("deploy/{operator}")],
                "components": ["deploy/components/one-namespace"],
            }))
            .await?;
        for (home, served) in [
            (format!("quintet-{operator}"), "served"),
            ("team".into(), "team"),
        ] {
            let reads = async |namespace| {
                cluster
                    .can(operator, &home, &format!("get secrets -n {namespace}"))
                    .await
            };
            eventually("its Role", async || reads(served).await).await?;
            let refusal = reads("kube-system")
                .await
                .err()
                .context("it reads kube-system")?;
            ensure!(refusal.to_string().contains("no"), "{refusal}");
        }
        let wide = cluster.admin.list(CLUSTER_ROLE).await?;
        ensure!(
            wide.iter()
                .all(|role| !role.name().starts_with(operator.name()))
        );
    }
    Ok(())
}

#[tokio::test]
async fn what_the_chart_gives_for_a_setting_is_all_that_the_operator_needs() -> Result<()> {
    let cluster = Cluster::with_crds().await?;
    for (operator, flag, name) in [
        (Operator::Ironic, "--namespace=quintet-ironic", "app"),
        (
            Operator::GitReceiver,
            "--namespace=quintet-gitreceiver",
            "app",
        ),
        (
            Operator::Entitlement,
            "--manager-name=acme",
            "acme-entitlement",
        ),
    ] {
        let objects =
            template(&json!({operator.name(): {"enabled": true, "args": [flag]}})).await?;
        let scenario = Scenario::builder(operator)
            .on(&cluster.plane)
            .manifests(objects)
            .in_place()
            .build()
            .await?;
        scenario.start().await?;
        if operator.own_kind().is_some() {
            operator.work().give(&scenario, name, json!({}), "").await?;
            operator.work().wait_done(&scenario, name, "").await?;
        } else {
            scenario.wait_exists(SECRET, name).await?;
        }
        scenario.finish().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_crd_is_refused_with_the_remedy_and_a_namespace_made_beforehand_is_used()
-> Result<()> {
    let cluster = Cluster::start(&Crds::none()).await?;
    let home = cluster.admin.ensure_namespace("quintet-ironic").await?;
    home.put_secret("pull", &[("key", "value")]).await?;

    let install = "install quintet deploy --set ironic.enabled=true";
    let refusal = cluster.helm(install).await.err().context("it installed")?;
    ensure!(
        refusal.to_string().contains("set ironic.crds.enabled=true"),
        "{refusal}"
    );
    cluster
        .helm(&format!("{install},ironic.crds.enabled=true"))
        .await?;
    home.get(DEPLOYMENT, "ironic-operator").await?;

    cluster.helm("uninstall quintet").await?;
    home.get(SECRET, "pull").await?;
    home.list(e2e::kinds::IRONIC).await.map(drop)
}

#[tokio::test]
async fn the_chart_works_as_a_subchart() -> Result<()> {
    let (cluster, parent) = (Cluster::with_crds().await?, Scratch::new()?);
    parent.write(
        "Chart.yaml",
        "{apiVersion: v2, name: platform, version: 1.0.0}",
    )?;
    parent.write(
        "values.yaml",
        "{global: {team: a}, quintet: {ironic: {enabled: true, replicas: 3}}}",
    )?;
    std::fs::create_dir(parent.path().join("charts"))?;
    let (folder, chart) = (parent.path().display(), workspace_root().join("deploy"));
    cluster
        .helm(&format!(
            "package {} --destination {folder}/charts",
            chart.display()
        ))
        .await?;
    cluster.helm(&format!("install platform {folder}")).await?;
    let home = cluster.admin.in_namespace("quintet-ironic");
    assert_eq!(
        home.get(DEPLOYMENT, "ironic-operator").await?["spec"]["replicas"],
        3
    );
    Ok(())
}

#[tokio::test]
async fn only_with_kubeadm_may_the_kubeconfig_make_bootstrap_tokens() -> Result<()> {
    let cluster = Cluster::with_crds().await?;
    let ask = "auth can-i create secrets -n kube-system --as=system:serviceaccount:quintet-capi-kubeconfig:capi-kubeconfig";
    let may = async || {
        cluster
            .run(KUBECTL, &ask.split(' ').collect::<Vec<_>>())
            .await
    };
    cluster
        .helm("install quintet deploy --set capi-kubeconfig.enabled=true")
        .await?;
    ensure!(may().await.is_err());
    cluster
        .helm("upgrade quintet deploy --reuse-values --set capi-kubeconfig.kubeadm.enabled=true")
        .await?;
    eventually("the binding", may).await
}
