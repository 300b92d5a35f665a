//! Flux's source-controller fetches a push once gitreceiver has woken its GitRepository.

use anyhow::Result;
use e2e::gitea::Gitea;
use e2e::kinds::GIT_RECEIVER;
use e2e::{Crds, Kind, Object, Operator, Port, Scenario};
use serde_json::{Value, json};

use crate::installation::{crds_in, program};

const GIT_REPOSITORY: Kind = Kind::new("source.toolkit.fluxcd.io/v1", "GitRepository");

#[tokio::test]
async fn source_controller_fetches_a_push_long_before_its_next_poll() -> Result<()> {
    let crds = crds_in("flux", Crds::plain(&[Operator::GitReceiver])?)?;
    let (scenario, gitea) = tokio::try_join!(
        Scenario::dedicated(Operator::GitReceiver, &crds),
        Gitea::start()
    )?;
    let (repository, storage) = (gitea.create("app").await?, Port::reserve()?);
    scenario
        .peer(program("flux/source-controller")?)
        .args(["--metrics-addr=0", "--health-addr=0"])
        .args([
            format!("--storage-addr={storage}"),
            format!("--storage-adv-addr={storage}"),
        ])
        .arg(format!(
            "--storage-path={}",
            scenario.scratch().path().display()
        ))
        .spawn()
        .await?;
    let fetched = async |commit: String| {
        let has_it = |source: &Value| source.text("/status/artifact/revision").ends_with(&commit);
        scenario.wait_for(GIT_REPOSITORY, "app", has_it).await
    };
    let first = repository.push_file("app.yaml", "a: 1").await?;
    scenario.apply(json!({
        "apiVersion": GIT_REPOSITORY.api_version, "kind": GIT_REPOSITORY.kind, "metadata": {"name": "app"},
        "spec": {"url": repository.url(), "ref": {"branch": "main"}, "interval": "10h"},
    }))
    .await?;
    fetched(first).await?;

    let operator = scenario.launch().with_webhook().start().await?;
    Operator::GitReceiver
        .work()
        .give(&scenario, "hook", json!({}), "")
        .await?;
    scenario
        .patch(GIT_RECEIVER, "hook", json!({"spec": {"type": "gitea"}}))
        .await?;
    let receiver = scenario
        .wait_condition(GIT_RECEIVER, "hook", "Ready", "True")
        .await?;
    let url = format!(
        "{}{}",
        operator.webhook_url(),
        receiver.text("/status/webhookPath")
    );
    repository
        .add_hook(&url, &scenario.secret_data("hook").await?["token"], "json")
        .await?;
    let source = fetched(repository.push_file("app.yaml", "a: 2").await?).await?;
    assert_ne!(source.text("/status/lastHandledReconcileAt"), "");
    scenario.finish().await
}
