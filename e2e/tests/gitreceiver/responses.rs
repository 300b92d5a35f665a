//! The listener's answers, and the order of its checks.

use anyhow::{Result, ensure};
use e2e::kinds::GIT_RECEIVER;
use e2e::{Mark, eventually, web};
use serde_json::json;

use crate::fixture::{
    DELIVERIES, DROPPED, SHOP, add_receiver, add_shop, commit, counted, scenario, webhook_commit,
    woken,
};
use crate::hook::{Hook, push_body};

#[tokio::test]
async fn an_unknown_path_costs_no_request_and_no_body() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;
    let unknown = hook.at(format!("/git-push/{}", "0".repeat(64)));
    let digest = hook.path.trim_start_matches("/git-push/");

    let mark = Mark::now();
    assert_eq!(web::get(&hook.at("/other").url()).await?.status, 404);
    for url in [hook.url(), unknown.url()] {
        let reply = web::get(&url).await?;
        assert_eq!((reply.status, reply.header("allow")), (405, Some("POST")));
    }
    for stranger in [
        unknown.clone(),
        hook.at("/git-push/"),
        hook.at(format!("{}/", hook.path)),
        hook.at(format!("/git-push/{}", digest.to_uppercase())),
    ] {
        assert_eq!(stranger.announce("{}").await?.status().await?, 404);
    }

    let unsigned = hook.post(&[("X-GitHub-Event", "push")], "{}").await?;
    let stranger = unknown.github("push", "{}").await?;
    assert_eq!(
        (unsigned.status, unsigned.body),
        (stranger.status, stranger.body)
    );

    // The unsigned delivery's read of the token comes last, so any other would be logged by then.
    let requests = eventually("the token to be read", async || {
        let mut requests = scenario.requests_since(mark)?;
        requests.retain(|request| matches!(&*request.verb, "get" | "patch"));
        ensure!(!requests.is_empty());
        Ok(requests)
    })
    .await?;
    assert_eq!(requests.len(), 1, "{requests:?}");
    scenario.finish().await
}

#[tokio::test]
async fn each_authentic_delivery_gets_its_answer_and_outcome() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_shop(&scenario).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    let push = |reference| push_body(reference, &commit(1));
    let main = push("refs/heads/main");
    let nested = format!(
        r#"{{"x":{}{},{}"#,
        "[".repeat(50_000),
        "]".repeat(50_000),
        &main[1..]
    );
    let elsewhere = main.replace(SHOP, "https://git.example/acme/shop2");
    let no_url = json!({"ref": "refs/heads/main", "repository": {}}).to_string();
    for (event, body, status, outcome, count) in [
        ("ping", "{}", 202, "ignored", "1"),
        ("issues", "not JSON", 202, "ignored", "2"),
        ("push", "not JSON", 400, "invalid", "1"),
        ("push", "{}", 400, "invalid", "2"),
        ("push", &push("refs/heads/"), 400, "invalid", "3"),
        ("push", &nested, 400, "invalid", "4"),
        ("push", &no_url, 400, "invalid", "5"),
        ("push", &push("refs/tags/main"), 202, "ignored", "3"),
        ("push", &push("refs/notes/commits"), 202, "ignored", "4"),
        ("push", &elsewhere, 202, "unknown_repository", "1"),
        (
            "push",
            &push("refs/heads/other"),
            202,
            "unknown_branch",
            "1",
        ),
    ] {
        let reply = hook.github(event, body).await?;
        assert_eq!(reply.status, status, "{body:.80}");
        let cause = match outcome {
            "unknown_repository" => "woke nothing: no object that this receiver may wake names",
            "unknown_branch" => "follows refs/heads/other",
            "ignored" => "woke nothing: ",
            _ => " ",
        };
        assert!(reply.text().contains(cause), "{reply:?}");
        assert_eq!(
            counted(&operator, DELIVERIES, outcome).await?,
            count,
            "{body:.80}"
        );
    }
    assert_eq!(woken(&scenario).await?, [""; 0]);

    let with_query = hook.at(format!("{}?attempt=2", hook.path));
    assert_eq!(with_query.push(&commit(1)).await?, 202);
    assert_eq!(counted(&operator, DELIVERIES, "notified").await?, "1");
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(1));
    scenario.finish().await
}

#[tokio::test]
async fn size_is_checked_before_the_signature_and_that_before_the_content() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_shop(&scenario).await?;
    let operator = scenario
        .launch()
        .with_webhook()
        .arg("--max-body-size=1KiB")
        .start()
        .await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;
    let impostor = Hook {
        token: "wrong".into(),
        ..hook.clone()
    };
    let body = push_body("refs/heads/main", &commit(1));

    assert_eq!(
        impostor
            .announce(&format!("{body:1025}"))
            .await?
            .status()
            .await?,
        413
    );
    for (event, body) in [("ping", "{}"), ("push", "not JSON"), ("push", &body)] {
        assert_eq!(impostor.github(event, body).await?.status, 404);
    }
    assert_eq!(counted(&operator, DELIVERIES, "rejected").await?, "4");
    operator
        .wait_log("X-Hub-Signature-256 header does not match")
        .await?;

    let mut cut_short = hook.stall(&body).await?;
    cut_short.send(&body[..10]).await?;
    cut_short.end().await?;
    assert_eq!(cut_short.status().await?, 400);
    assert_eq!(counted(&operator, DROPPED, "incomplete").await?, "1");
    assert_eq!(woken(&scenario).await?, [""; 0]);

    assert_eq!(
        hook.github("push", &format!("{body:1024}")).await?.status,
        202
    );
    assert_eq!(woken(&scenario).await?, ["shop"]);
    scenario.finish().await
}

#[tokio::test]
async fn a_path_that_two_receivers_publish_is_served_by_neither() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_receiver(&scenario, "copy", "github").await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;
    Hook::ready(&scenario, &operator, "copy").await?;

    // A terminating receiver gets no reconcile, so nothing repairs its status.
    let hold = |finalizers| json!({"metadata": {"finalizers": finalizers}});
    scenario
        .patch(GIT_RECEIVER, "copy", hold(json!(["example.com/hold"])))
        .await?;
    scenario.delete(GIT_RECEIVER, "copy").await?;
    scenario
        .patch_status(GIT_RECEIVER, "copy", json!({"webhookPath": hook.path}))
        .await?;
    hook.push_until(&commit(1), 404).await?;

    scenario
        .patch(GIT_RECEIVER, "copy", hold(json!(null)))
        .await?;
    hook.push_until(&commit(1), 202).await?;
    scenario.finish().await
}

#[tokio::test]
async fn a_malformed_address_ends_the_process_and_is_named() -> Result<()> {
    let scenario = scenario().await?;
    let operator = scenario
        .launch()
        .arg("--receiver-bind-address=9292")
        .spawn()
        .await?;
    assert!(!operator.exited().await?.success());
    let logs = operator.logs();
    assert!(
        logs.contains("--receiver-bind-address") && logs.contains("host:port"),
        "{logs}"
    );
    scenario.finish().await
}
