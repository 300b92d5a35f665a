//! Cluster API's core controller manages its own cluster through our kubeconfig.

use std::process::Command;

use anyhow::{Result, ensure};
use e2e::kinds::{POD, SERVICE_ACCOUNT};
use e2e::pki::Authority;
use e2e::{Audit, Crds, Kind, Mark, Operator, Scenario, eventually, patience, process};
use serde_json::{Value, json};

use crate::installation::{crds_in, program};

const CLUSTER: Kind = Kind::new("cluster.x-k8s.io/v1beta2", "Cluster");
const MACHINE: Kind = Kind::new("cluster.x-k8s.io/v1beta2", "Machine");
const SERVER: Kind = Kind::new("infrastructure.cluster.x-k8s.io/v1", "TestMachine");
const NODE: Kind = Kind::new("v1", "Node");
const INSIDE: &str = "QUINTET_OWN_NETWORK";

/// The controller's webhook listens on every interface, so the test runs itself where there is only loopback.
#[tokio::test]
async fn it_connects_outlasts_renewals_and_drains_and_deletes_a_node() -> Result<()> {
    if std::env::var_os(INSIDE).is_some() {
        return Box::pin(manage()).await;
    }
    let mut unshare = Command::new("unshare");
    unshare.args([
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        r#"ip link set lo up && exec "$0" cluster_api:: >&2"#,
    ]);
    unshare.arg(std::env::current_exe()?).env(INSIDE, "1");
    let output = process::output(unshare, &[], patience() * 5).await?;
    let printed = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success() && printed.contains("1 passed"),
        "{printed}"
    );
    Ok(())
}

fn object(kind: Kind, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}, "spec": spec})
}

/// A Machine whose server is up and has joined.
async fn add_machine(scenario: &Scenario, name: &str, labels: Value) -> Result<()> {
    let id = json!({"providerID": format!("test://{name}")});
    scenario.create(object(NODE, name, &id)).await?;
    scenario.create(object(SERVER, name, &id)).await?;
    scenario
        .patch_status(
            SERVER,
            name,
            json!({"initialization": {"provisioned": true}}),
        )
        .await?;
    let server =
        json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": SERVER.kind, "name": name});
    let mut machine = object(
        MACHINE,
        name,
        &json!({"clusterName": "self", "bootstrap": {"dataSecretName": "unused"}, "infrastructureRef": server}),
    );
    machine["metadata"]["labels"] = labels;
    scenario.create(machine).await?;
    scenario
        .wait_for(MACHINE, name, |machine| {
            machine["status"]["nodeRef"]["name"] == name
        })
        .await
        .map(drop)
}

async fn manage() -> Result<()> {
    let mut server = e2e::crds::stand_in(SERVER);
    server["metadata"]["labels"] = json!({"cluster.x-k8s.io/v1beta2": "v1"});
    let scenario = Scenario::dedicated(
        Operator::CapiKubeconfig,
        &crds_in("cluster-api", Crds::none().with(server))?,
    )
    .await?;
    let (namespace, scratch) = (scenario.namespace(), scenario.scratch());
    let audit = Audit::starting_now(
        scenario.plane().audit_log(),
        format!("system:serviceaccount:{namespace}:capi-kubeconfig"),
    );
    scenario
        .launch()
        .args([
            "--cluster-name=self",
            "--token-lifetime=10m",
            "--token-renew-at=0.005",
        ])
        .start()
        .await?;

    let identity = Authority::new()?.issue(&["127.0.0.1"])?;
    scratch.write("tls.crt", identity.certificate)?;
    scratch.write("tls.key", identity.key)?;
    let controller = scenario
        .peer(program("cluster-api/manager")?)
        .args([
            "--health-addr=0",
            "--diagnostics-address=0",
            "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
        ])
        .arg(format!("--webhook-cert-dir={}", scratch.path().display()))
        .spawn()
        .await?;
    scenario
        .create(object(
            CLUSTER,
            "self",
            &json!({"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 6443}}),
        ))
        .await?;
    scenario
        .wait_condition(CLUSTER, "self", "RemoteConnectionProbe", "True")
        .await?;
    add_machine(
        &scenario,
        "control",
        json!({"cluster.x-k8s.io/control-plane": ""}),
    )
    .await?;
    add_machine(&scenario, "worker", json!({})).await?;

    let mark = Mark::now();
    eventually("a health probe after several renewals", async || {
        let renewals = scenario
            .writes_since(mark)?
            .into_iter()
            .filter(|write| write.subresource == "token");
        ensure!(
            renewals.count() >= 5
                && audit
                    .since(mark)?
                    .iter()
                    .any(|request| request.uri.starts_with("/?"))
        );
        Ok(())
    })
    .await?;

    scenario.wait_exists(SERVICE_ACCOUNT, "default").await?;
    let pod = json!({"nodeName": "worker", "terminationGracePeriodSeconds": 0, "containers": [{"name": "app", "image": "none"}]});
    scenario.create(object(POD, "app", &pod)).await?;
    scenario.delete(MACHINE, "worker").await?;
    for (kind, name) in [(POD, "app"), (NODE, "worker"), (MACHINE, "worker")] {
        scenario.wait_gone(kind, name).await?;
    }
    let requests = audit.since(Mark::START)?;
    ensure!(
        requests
            .iter()
            .any(|request| request.subresource == "eviction")
    );
    let refused: Vec<_> = requests
        .iter()
        .filter(|request| matches!(request.code, 401 | 403))
        .collect();
    ensure!(refused.is_empty(), "{refused:#?}");
    let logs = controller.logs();
    ensure!(logs.matches(r#""Connected""#).count() == 1, "{logs}");
    scenario.finish().await
}
