//! Service-account tokens, requested or read, and the kubeconfig that holds them.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::kinds::SECRET;
use e2e::proxy::Fault;
use e2e::{Operator, eventually};
use serde_json::json;

use super::damage_first_answers;
use crate::recorder::Recorder;
use crate::subject::KUBECONFIG;

async fn wait_published(recorder: &Recorder, text: &str) -> Result<()> {
    eventually("a kubeconfig", async || {
        let data = recorder.secret_data(KUBECONFIG).await?;
        ensure!(data.get("value").is_some_and(|value| value.contains(text)));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_requested_token_and_a_damaged_kubeconfig() -> Result<()> {
    let recorder = Recorder::new(Operator::CapiKubeconfig).await?;
    recorder
        .proxy
        .inject_first(1, Fault::Truncate, |request| request.is_for("token"));
    recorder.start(recorder.launch()).await?;
    recorder
        .wait_event(SECRET, KUBECONFIG, "TokenRequestFailed")
        .await?;
    wait_published(&recorder, "current-context").await?;

    damage_first_answers(&recorder);
    let damaged = format!("token: {}\n broken: [", recorder.marks.token("old token")?);
    let edit = json!({"stringData": {"value": damaged}});
    recorder.patch(SECRET, KUBECONFIG, edit).await?;
    recorder
        .wait_event(SECRET, KUBECONFIG, "ApiUnavailable")
        .await?;
    wait_published(&recorder, "current-context").await?;
    recorder.finish().await.map(drop)
}

#[tokio::test]
async fn a_token_from_a_secret_that_is_not_text_at_first() -> Result<()> {
    const SOURCE: &str = "cluster-capi-operator-secret";

    let recorder = Recorder::new(Operator::CapiKubeconfig).await?;
    let token = recorder.marks.token("token")?;
    let data = [("token", token.as_str()), ("ca.crt", "an authority")];
    recorder.put_secret(SOURCE, &data).await?;
    let not_text = BASE64_STANDARD.encode([token.as_bytes(), b"\xff"].concat());
    recorder
        .patch(SECRET, SOURCE, json!({"data": {"token": not_text}}))
        .await?;
    let launch = recorder
        .scenario
        .launch()
        .kubeconfig(recorder.proxy.kubeconfig())
        .args([
            "--token-source=secret",
            "--cluster-name=management",
            &format!("--server={}", recorder.identity().server),
        ]);
    recorder.start(launch).await?;
    recorder
        .wait_event(SECRET, KUBECONFIG, "TokenMalformed")
        .await?;

    damage_first_answers(&recorder);
    recorder.put_secret(SOURCE, &data).await?;
    wait_published(&recorder, &token).await?;
    recorder.proxy.wait_faults(2).await?;
    recorder.finish().await.map(drop)
}
