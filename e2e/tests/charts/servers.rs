//! Every row of the matrix of servers.

use anyhow::{Context, Result, ensure};
use e2e::servers::GROUPS;

async fn check(group: &str) -> Result<()> {
    let (_, rows) = GROUPS
        .into_iter()
        .find(|(name, _)| *name == group)
        .context("no such group")?;
    let mut failures = Vec::new();
    for row in rows() {
        let name = row.name.clone();
        failures.extend(
            row.check()
                .await
                .err()
                .map(|error| format!("{name}: {error:#}")),
        );
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

#[tokio::test]
async fn ssh() -> Result<()> {
    check("ssh").await
}

#[tokio::test]
async fn tls() -> Result<()> {
    check("tls").await
}

#[tokio::test]
async fn proxies() -> Result<()> {
    check("proxies").await
}

#[tokio::test]
async fn answers() -> Result<()> {
    check("answers").await
}

#[tokio::test]
async fn registries() -> Result<()> {
    check("registries").await
}
