//! A kubeconfig's `exec` plugin that prints a token and fails.

use anyhow::{Result, ensure};
use e2e::{Launch, Operator, Scenario};
use serde_json::{Value, json};

use crate::marks::Marks;

const MESSAGE: &str = "credential plugin";

/// Launches the operator with a kubeconfig whose plugin is this shell script.
fn with_plugin<'a>(scenario: &'a Scenario, script: &str) -> Result<Launch<'a>> {
    let mut config: Value = serde_json::from_str(&scenario.identity().to_file_content())?;
    config["users"][0]["user"] = json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "/bin/sh",
        "args": ["-c", script],
    }});
    let file = scenario.scratch().unique("kubeconfig");
    std::fs::write(&file, config.to_string())?;
    let launch = scenario.launch().env("RUST_LOG", "trace");
    Ok(launch.env("KUBECONFIG", file.display().to_string()))
}

/// Scripts that print the token: one fails, and the others print no credential.
fn faults(token: &str) -> [String; 3] {
    [
        format!(r#"echo '{{"status": {{"token": "{token}"}}}}'; exit 3"#),
        format!("echo '{token}'"),
        format!(r#"echo '{{"status": {{"token": "{token}", "expirationTimestamp": "{token}"}}}}'"#),
    ]
}

async fn its_output_is_not_logged_at_start(operator: Operator) -> Result<()> {
    let (scenario, marks) = (Scenario::new(operator).await?, Marks::default());
    for script in faults(&marks.token("token")?) {
        let replica = with_plugin(&scenario, &script)?.spawn().await?;
        ensure!(!replica.exited().await?.success());
        marks.ensure_absent(&[("the log", replica.logs())])?;
        ensure!(replica.logs().contains(MESSAGE), "{}", replica.logs());
    }
    scenario.finish().await
}
e2e::test_each_operator!(its_output_is_not_logged_at_start);

#[tokio::test]
async fn its_output_is_not_logged_when_a_token_is_renewed() -> Result<()> {
    let (scenario, marks) = (
        Scenario::new(Operator::GitReceiver).await?,
        Marks::default(),
    );
    // An expired token makes each request run the plugin again.
    let expired = json!({"status": {
        "token": scenario.identity().token,
        "expirationTimestamp": "2020-01-01T00:00:00Z",
    }});
    for fault in faults(&marks.token("token")?) {
        let broken = scenario.scratch().unique("broken");
        let script = format!(
            "if [ -e '{}' ]; then {fault}; else echo '{expired}'; fi",
            broken.display()
        );
        // Renewing the Lease keeps the requests coming.
        let launch = with_plugin(&scenario, &script)?.arg("--leader-elect");
        let replica = launch.start().await?;
        std::fs::write(&broken, "")?;
        replica.wait_log(MESSAGE).await?;
        replica.kill().await?;
        marks.ensure_absent(&[("the log", replica.logs())])?;
    }
    scenario.finish().await
}
