//! Floods, slow clients and large bodies.

use anyhow::Result;
use e2e::patience;
use futures::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::fixture::{add_receiver, add_shop, commit, scenario, webhook_commit};
use crate::hook::{Hook, push_body};

const MIB: usize = 1 << 20;

/// A push of exactly `size` bytes.
fn padded_push(number: usize, size: usize) -> String {
    let body = push_body("refs/heads/main", &commit(number));
    let padding = " ".repeat(size - body.len());
    body + &padding
}

#[tokio::test]
async fn a_flooded_receiver_does_not_starve_another() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "flooded", "github").await?;
    add_receiver(&scenario, "calm", "github").await?;
    add_shop(&scenario).await?;
    let operator = scenario
        .launch()
        .with_webhook()
        .arg("--max-body-size=1MiB")
        .start()
        .await?;
    let flooded = Hook::ready(&scenario, &operator, "flooded").await?;
    let calm = Hook::ready(&scenario, &operator, "calm").await?;

    let large = padded_push(1, MIB);
    let mut stalled = try_join_all((0..8).map(|_| flooded.stall(&large))).await?;
    stalled[0].send(&large[..MIB - 1]).await?;
    stalled[1].send(&large[..MIB - 1]).await?;
    assert_eq!(flooded.github("ping", "{}").await?.status, 202);

    assert_eq!(calm.github("push", &padded_push(2, MIB)).await?.status, 202);
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(2));

    drop(stalled);
    flooded.push_until(&commit(3), 202).await?;
    scenario.finish().await
}

#[tokio::test]
async fn by_default_a_body_may_be_as_large_as_githubs_and_no_larger() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_shop(&scenario).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    assert_eq!(
        hook.github("push", &padded_push(1, 25 * MIB + 1))
            .await?
            .status,
        413
    );
    assert_eq!(
        hook.github("push", &padded_push(2, 25 * MIB)).await?.status,
        202
    );
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(2));
    scenario.finish().await
}

#[tokio::test]
async fn clients_that_never_finish_their_head_or_body_are_dropped() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    let mut without_body = hook.stall("{}").await?;
    let mut without_head = TcpStream::connect(hook.address).await?;
    without_head.write_all(b"POST /git-push/").await?;
    timeout(patience(), without_head.read_to_end(&mut Vec::new())).await??;
    assert_eq!(without_body.status().await?, 400);
    assert_eq!(hook.push(&commit(1)).await?, 202);
    scenario.finish().await
}

#[tokio::test]
async fn a_wrong_signature_costs_no_request() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;
    hook.github("ping", "{}").await?;
    let mark = e2e::Mark::now();
    for _ in 0..20 {
        let headers = [
            ("X-GitHub-Event", "push"),
            ("X-Hub-Signature-256", "sha256=00"),
        ];
        assert_eq!(
            e2e::web::post(&hook.url(), &headers, "{}").await?.status,
            404
        );
    }
    let requests = scenario.requests_since(mark)?;
    assert!(
        requests.iter().all(|request| request.resource != "secrets"),
        "{requests:?}"
    );
    scenario.finish().await
}
