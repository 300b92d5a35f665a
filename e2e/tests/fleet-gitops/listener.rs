//! How the webhook listener verifies and answers deliveries.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::kinds::GIT_REPO;
use e2e::{Replica, web};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::fixture::{Fleet, SHARD};
use crate::webhook::{TOKEN, announced, github, push_body, signature};

/// A GitRepo of a shard that nobody runs, so that only the listener writes to it.
async fn add_idle(fleet: &Fleet, name: &str, spec: Value) -> Result<Value> {
    let mut gitrepo = fleet.gitrepo(name, &spec);
    gitrepo["metadata"]["labels"][SHARD] = json!("nobody");
    fleet.create(gitrepo).await?;
    fleet
        .patch_status(
            GIT_REPO,
            name,
            json!({"conditions": [{"type": "Ready", "status": "Unknown"}]}),
        )
        .await
}

#[tokio::test]
async fn each_match_is_judged_by_its_own_secret() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet
        .put_secret("other", &[("github", "another-token")])
        .await?;
    fleet.put_secret("keyless", &[("gitlab", TOKEN)]).await?;
    fleet.put_secret("right", &[("github", TOKEN)]).await?;
    let scp = format!("git@127.0.0.1:{}/APP.git", fleet.namespace());
    for name in ["absent", "keyless", "other", "right"] {
        add_idle(&fleet, name, json!({"webhookSecret": name, "repo": scp})).await?;
    }
    add_idle(
        &fleet,
        "longer",
        json!({"repo": format!("{}-2", fleet.repository.url())}),
    )
    .await?;
    add_idle(
        &fleet,
        "alone",
        json!({"webhookSecret": "absent", "branch": "alone"}),
    )
    .await?;
    let operator = fleet.start().await?;
    let body = push_body(&fleet, "refs/heads/main", &fleet.first);

    assert_eq!(github(&operator, &body, None).await?, 401);
    assert_eq!(github(&operator, &body, Some("a guess")).await?, 401);
    assert_eq!(announced(&fleet, "right").await?, "");

    assert_eq!(github(&operator, &body, Some(TOKEN)).await?, 200);
    assert_eq!(announced(&fleet, "right").await?, fleet.first);
    assert_eq!(
        github(
            &operator,
            &push_body(&fleet, "refs/heads/alone", &fleet.first),
            Some(TOKEN)
        )
        .await?,
        500
    );
    for name in ["absent", "keyless", "other", "longer", "alone"] {
        assert_eq!(announced(&fleet, name).await?, "", "{name}");
    }
    fleet.finish().await
}

/// A push of `commit` to `main` from `host`, with its headers, as signed with `token`.
fn delivery(
    host: &str,
    url: &str,
    commit: &str,
    token: &str,
) -> (Vec<(&'static str, String)>, String) {
    let reference = "refs/heads/main";
    let body = match host {
        "gogs" => json!({"ref": reference, "after": commit, "repository": {"html_url": url}}),
        "gitlab" => json!({"ref": reference, "checkout_sha": commit, "project": {"web_url": url}}),
        "bitbucket" => json!({
            "push": {"changes": [{"new": {"type": "branch", "name": "main", "target": {"hash": commit}}}]},
            "repository": {"links": {"html": {"href": url}}},
        }),
        "bitbucket-server" => json!({
            "changes": [{"refId": reference, "toHash": commit}],
            "repository": {"links": {"clone": [{"name": "http", "href": url}]}},
        }),
        _ => json!({
            "eventType": "git.push",
            "resource": {"refUpdates": [{"name": reference, "newObjectId": commit}], "repository": {"remoteUrl": url}},
        }),
    };
    let body = body.to_string();
    let signed = signature(token, &body);
    let (event, credential) = match host {
        "gogs" => (("X-Gogs-Event", "push"), ("X-Gogs-Signature", signed)),
        "gitlab" => (
            ("X-Gitlab-Event", "Push Hook"),
            ("X-Gitlab-Token", token.into()),
        ),
        "bitbucket" => (("X-Event-Key", "repo:push"), ("X-Hook-UUID", token.into())),
        "bitbucket-server" => (
            ("X-Event-Key", "repo:refs_changed"),
            ("X-Hub-Signature", format!("sha256={signed}")),
        ),
        _ => (
            ("X-Vss-Activityid", "1"),
            (
                "Authorization",
                format!("Basic {}", BASE64_STANDARD.encode(format!("hook:{token}"))),
            ),
        ),
    };
    (vec![(event.0, event.1.into()), credential], body)
}

#[tokio::test]
async fn every_host_is_verified_by_its_own_key() -> Result<()> {
    let fleet = Fleet::new().await?;
    let hosts = [
        "gogs",
        "gitlab",
        "bitbucket",
        "bitbucket-server",
        "azure-password",
    ];
    let tokens = hosts.map(|host| format!("token-of-{host}"));
    let mut entries: Vec<_> = hosts
        .into_iter()
        .zip(tokens.iter().map(String::as_str))
        .collect();
    entries.push(("azure-username", "hook"));
    fleet.put_secret("gitjob-webhook", &entries).await?;
    add_idle(&fleet, "app", json!({})).await?;
    let operator = fleet.start().await?;

    for (index, host) in hosts.into_iter().enumerate() {
        let commit = (index + 1).to_string().repeat(40);
        let another_hosts = &tokens[(index + 1) % tokens.len()];
        for (token, status) in [(another_hosts, 401), (&tokens[index], 200)] {
            let (headers, body) = delivery(host, fleet.repository.url(), &commit, token);
            let headers: Vec<_> = headers
                .iter()
                .map(|(name, value)| (*name, value.as_str()))
                .collect();
            assert_eq!(
                web::post(&operator.webhook_url(), &headers, body)
                    .await?
                    .status,
                status,
                "{host}"
            );
            assert_eq!(
                announced(&fleet, "app").await? == commit,
                status == 200,
                "{host}"
            );
        }
    }
    fleet.finish().await
}

/// Sends a request's head alone, and returns the answer's status line.
async fn status_line(operator: &Replica, head: &str) -> Result<String> {
    let mut stream = TcpStream::connect(operator.webhook_address()).await?;
    stream
        .write_all(format!("{head}\r\nHost: fleet\r\nX-GitHub-Event: push\r\n\r\n").as_bytes())
        .await?;
    let mut line = [0; 12];
    stream.read_exact(&mut line).await?;
    Ok(String::from_utf8_lossy(&line).into_owned())
}

#[tokio::test]
async fn bad_input_gets_an_ordinary_answer_and_the_next_push_works() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.put_webhook_secret().await?;
    add_idle(&fleet, "app", json!({})).await?;
    let operator = fleet.start().await?;

    let odd =
        json!({"changes": [{"refId": "refs/heads/main"}], "repository": {"links": {"clone": [1]}}})
            .to_string();
    let deletion = push_body(&fleet, "refs/heads/main", &"0".repeat(40));
    for (header, body, status, answer) in [
        (("X-Other", "push"), "{}", 200, ""),
        (
            ("X-GitHub-Event", "ping"),
            "{}",
            200,
            "Webhook received successfully",
        ),
        (
            ("X-GitHub-Event", "issues"),
            "{}",
            200,
            "ignored: not a push",
        ),
        (
            ("X-GitHub-Event", "push"),
            &deletion,
            401,
            "Webhook processing failed",
        ),
        (
            ("X-GitHub-Event", "push"),
            "{\"ref\":",
            400,
            "Webhook processing failed",
        ),
        (
            ("X-Event-Key", "repo:refs_changed"),
            &odd,
            400,
            "Webhook processing failed",
        ),
    ] {
        let reply = web::post(
            &format!("{}/any/path", operator.webhook_url()),
            &[header],
            body.to_owned(),
        )
        .await?;
        assert_eq!(
            (reply.status, reply.text().as_str()),
            (status, answer),
            "{header:?} {body}"
        );
    }
    assert_eq!(
        status_line(&operator, "GET / HTTP/1.1").await?,
        "HTTP/1.1 405"
    );
    assert_eq!(
        status_line(&operator, "POST / HTTP/1.1\r\nContent-Length: 26214401").await?,
        "HTTP/1.1 413"
    );
    assert_eq!(announced(&fleet, "app").await?, "");

    assert_eq!(
        github(
            &operator,
            &push_body(&fleet, "refs/heads/main", &fleet.first),
            Some(TOKEN)
        )
        .await?,
        200
    );
    assert_eq!(announced(&fleet, "app").await?, fleet.first);
    fleet.finish().await
}

#[tokio::test]
async fn wrongly_signed_deliveries_cost_no_request_once_the_secrets_are_known() -> Result<()> {
    let fleet = Fleet::new().await?;
    for name in (0..10).map(|index| format!("app-{index}")) {
        fleet.put_secret(&name, &[("github", TOKEN)]).await?;
        add_idle(&fleet, &name, json!({"webhookSecret": name})).await?;
    }
    let operator = fleet.start().await?;
    let body = push_body(&fleet, "refs/heads/main", &fleet.first);
    assert_eq!(github(&operator, &body, Some(TOKEN)).await?, 200);
    let mark = e2e::Mark::now();
    for _ in 0..50 {
        assert_eq!(github(&operator, &body, Some("wrong")).await?, 401);
    }
    let requests = fleet.requests_since(mark)?;
    assert!(
        requests.iter().all(|request| request.resource != "secrets"),
        "{requests:?}"
    );
    fleet.finish().await
}

#[tokio::test]
async fn idle_and_stalled_connections_give_way_to_a_large_push() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.put_webhook_secret().await?;
    add_idle(&fleet, "app", json!({})).await?;
    let operator = fleet.start().await?;
    let idle = "GET / HTTP/1.1\r\nHost: fleet\r\n\r\n".to_owned();
    let head =
        "POST / HTTP/1.1\r\nHost: fleet\r\nX-GitHub-Event: push\r\nContent-Length: 1048576\r\n\r\n";
    let stalled = format!("{head}{}", " ".repeat(70_000));
    let mut connections = Vec::new();
    for request in [&idle, &stalled, &idle].into_iter().cycle().take(600) {
        let mut connection = TcpStream::connect(operator.webhook_address()).await?;
        connection.write_all(request.as_bytes()).await?;
        connections.push(connection);
    }

    let body = push_body(&fleet, "refs/heads/main", &fleet.first) + &" ".repeat(100 << 10);
    assert_eq!(github(&operator, &body, Some(TOKEN)).await?, 200);
    // The oldest idle connection has been closed, and the stalled one beside it is still waited for.
    connections[0].read_to_end(&mut Vec::new()).await.ok();
    let waiting = connections[598].try_read(&mut [0]).unwrap_err();
    assert_eq!(waiting.kind(), std::io::ErrorKind::WouldBlock);
    fleet.finish().await
}
