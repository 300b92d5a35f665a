//! Service-account tokens, requested or read, and the kubeconfig that holds them.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::kinds::SECRET;
use e2e::proxy::Fault;
use e2e::{Operator, eventually};
use serde_json::json;

use super::damage_first_answers;
use crate::subject::KUBECONFIG;
use crate::witness::Witness;

async fn wait_published(witness: &Witness, text: &str) -> Result<()> {
    eventually("a kubeconfig", async || {
        let data = witness.secret_data(KUBECONFIG).await?;
        ensure!(data.get("value").is_some_and(|value| value.contains(text)));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_requested_token_and_a_damaged_kubeconfig() -> Result<()> {
    let witness = Witness::new(Operator::CapiKubeconfig).await?;
    witness
        .proxy
        .inject_first(1, Fault::Truncate, |request| request.is_for("token"));
    witness.start(witness.launch()).await?;
    witness
        .wait_event(SECRET, KUBECONFIG, "TokenRequestFailed")
        .await?;
    wait_published(&witness, "current-context").await?;

    damage_first_answers(&witness);
    let damaged = format!("token: {}\n broken: [", witness.marks.token("old token")?);
    let edit = json!({"stringData": {"value": damaged}});
    witness.patch(SECRET, KUBECONFIG, edit).await?;
    witness
        .wait_event(SECRET, KUBECONFIG, "ApiUnavailable")
        .await?;
    wait_published(&witness, "current-context").await?;
    witness.finish().await.map(drop)
}

#[tokio::test]
async fn a_token_from_a_secret_that_is_not_text_at_first() -> Result<()> {
    const SOURCE: &str = "cluster-capi-operator-secret";

    let witness = Witness::new(Operator::CapiKubeconfig).await?;
    let token = witness.marks.token("token")?;
    let data = [("token", token.as_str()), ("ca.crt", "an authority")];
    witness.put_secret(SOURCE, &data).await?;
    let not_text = BASE64_STANDARD.encode([token.as_bytes(), b"\xff"].concat());
    witness
        .patch(SECRET, SOURCE, json!({"data": {"token": not_text}}))
        .await?;
    let launch = witness
        .scenario
        .launch()
        .kubeconfig(witness.proxy.kubeconfig())
        .args([
            "--token-source=secret",
            "--cluster-name=test",
            &format!("--server={}", witness.identity().server),
        ]);
    witness.start(launch).await?;
    witness
        .wait_event(SECRET, KUBECONFIG, "TokenMalformed")
        .await?;

    damage_first_answers(&witness);
    witness.put_secret(SOURCE, &data).await?;
    wait_published(&witness, &token).await?;
    witness.proxy.wait_faults(2).await?;
    witness.finish().await.map(drop)
}
