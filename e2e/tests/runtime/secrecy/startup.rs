//! Settings that hold a credential and are wrong.

use anyhow::{Result, ensure};
use e2e::{Operator, Port};

use crate::marks::Marks;
use crate::subject::Subject;

#[tokio::test]
async fn a_bad_setting_is_refused_without_its_credential() -> Result<()> {
    let subject = Subject::new(Operator::FleetGitops).await?;
    let marks = Marks::default();
    let token = marks.token("token")?;
    let kubeconfig = |name, user: String| {
        let content = format!("users:\n- name: me\n  user:\n    {user}\n");
        let file = subject.scratch().write(name, content)?;
        anyhow::Ok(file.display().to_string())
    };
    let not_yaml = kubeconfig("not-yaml", format!("token: {token}\n   broken: ["))?;
    let wrong_type = kubeconfig("wrong-type", format!("exec: {token}"))?;
    let closed = Port::reserve()?;
    let launch = || subject.launch().env("RUST_LOG", "trace");
    let traced = || launch().env("OTEL_EXPORTER_OTLP_ENDPOINT", closed.url());

    let mut logs = Vec::new();
    for (launch, named) in [
        (
            launch().arg(format!("--kubeconfig={not_yaml}")),
            "--kubeconfig",
        ),
        (launch().env("KUBECONFIG", not_yaml), "KUBECONFIG"),
        (launch().env("KUBECONFIG", wrong_type), "KUBECONFIG"),
        (
            launch().env("HTTPS_PROXY", format!("socks://me:{token}@{closed}")),
            "HTTPS_PROXY",
        ),
    ] {
        let replica = launch.spawn().await?;
        ensure!(!replica.exited().await?.success());
        ensure!(replica.logs().contains(named), "{}", replica.logs());
        logs.push(("the log", replica.logs()));
    }
    // Tracing is no reason not to work.
    for (launch, named) in [
        (
            traced().env(
                "OTEL_EXPORTER_OTLP_HEADERS",
                format!("authorization: {token}"),
            ),
            "_HEADERS",
        ),
        (
            launch().env(
                "OTEL_EXPORTER_OTLP_ENDPOINT",
                format!("me:{token}@{closed}"),
            ),
            "_ENDPOINT",
        ),
    ] {
        let replica = launch.start().await?;
        replica.stop().await?;
        ensure!(replica.logs().contains(named), "{}", replica.logs());
        logs.push(("the log", replica.logs()));
    }
    marks.ensure_absent(&logs)?;
    subject.finish().await
}
