//! Rotated, removed and suspect tokens.

use anyhow::{Result, ensure};
use e2e::kinds::{GIT_RECEIVER, SECRET};
use e2e::{Mark, Object, Operator, Scenario, Scratch, eventually};
use serde_json::json;

use crate::fixture::{
    TOKEN, add_receiver, add_shop, commit, receiver, scenario, wait_events, webhook_commit,
};
use crate::hook::Hook;

const ROTATED: &str = "another-s3cr3t";

#[tokio::test]
async fn a_delivery_that_finds_the_token_changed_refreshes_the_status() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_shop(&scenario).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let old = Hook::ready(&scenario, &operator, "hook").await?;

    scenario.put_secret("hook", &[("token", ROTATED)]).await?;
    assert_eq!(old.push(&commit(1)).await?, 404);
    assert_eq!(webhook_commit(&scenario, "shop").await?, "");
    let new = Hook::derived(&scenario, &operator, "hook", ROTATED);
    new.push_until(&commit(2), 202).await?;
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(2));
    wait_events(
        &scenario,
        "hook",
        &["Normal Succeeded", "Warning WebhookPathChanged"],
    )
    .await?;

    scenario.delete(SECRET, "hook").await?;
    assert_eq!(new.push(&commit(3)).await?, 404);
    scenario
        .wait_reason(GIT_RECEIVER, "hook", "Ready", "SecretNotFound")
        .await?;
    scenario.finish().await
}

/// The shipped manifests with the component added, as a user's kustomization would add it.
async fn scenario_that_may_watch_secrets() -> Result<Scenario> {
    let (operator, overlay) = (Operator::GitReceiver, Scratch::new()?);
    // kustomize takes only relative paths.
    let to_root = vec![".."; overlay.path().canonicalize()?.components().count()].join("/");
    let base = format!("{to_root}{}", operator.deploy_dir().display());
    let kustomization =
        json!({"resources": [base], "components": [format!("{base}/watch-secrets")]});
    overlay.write("kustomization.yaml", kustomization.to_string())?;
    let overlay = overlay.path().to_string_lossy();
    Scenario::builder(operator).overlay(&overlay).build().await
}

#[tokio::test]
async fn watched_tokens_are_cached_and_rotate_without_a_delivery() -> Result<()> {
    let scenario = scenario_that_may_watch_secrets().await?;
    let deployment = scenario
        .manifests()
        .iter()
        .find(|object| object["kind"] == "Deployment");
    let args = deployment
        .unwrap()
        .items("/spec/template/spec/containers/0/args");
    assert!(args.contains(&"--watch-secrets".into()), "{args:?}");

    add_receiver(&scenario, "hook", "github").await?;
    add_shop(&scenario).await?;
    let operator = scenario
        .launch()
        .with_webhook()
        .arg("--watch-secrets")
        .start()
        .await?;
    let old = Hook::ready(&scenario, &operator, "hook").await?;
    assert_eq!(old.push(&commit(0)).await?, 202);

    let mark = Mark::now();
    for number in 1..=10 {
        assert_eq!(old.push(&commit(number)).await?, 202);
    }
    let requests = eventually("the wakes to be in the audit log", async || {
        ensure!(
            scenario
                .writes_since(mark)?
                .iter()
                .filter(|write| write.resource == "gitrepos")
                .count()
                == 10
        );
        scenario.requests_since(mark)
    })
    .await?;
    // A reconcile that began at start-up may still read it.
    let reads = requests
        .iter()
        .filter(|request| request.resource == "secrets" && request.verb == "get");
    assert!(reads.count() <= 1, "{requests:?}");

    scenario.put_secret("hook", &[("token", ROTATED)]).await?;
    let new = Hook::derived(&scenario, &operator, "hook", ROTATED);
    new.push_until(&commit(11), 202).await?;
    assert_eq!(old.push(&commit(12)).await?, 404);
    scenario.finish().await
}

#[tokio::test]
async fn a_token_with_a_newline_is_used_as_it_is_with_a_warning() -> Result<()> {
    let scenario = scenario().await?;
    let token = format!("{TOKEN}\n");
    scenario.put_secret("hook", &[("token", &token)]).await?;
    scenario.apply(receiver("hook", "github")).await?;
    let operator = scenario.launch().with_webhook().start().await?;

    let trimmed = Hook::ready(&scenario, &operator, "hook").await?;
    let exact = Hook::derived(&scenario, &operator, "hook", &token);
    assert_eq!(trimmed.path, exact.path);
    assert_eq!(trimmed.push(&commit(1)).await?, 404);
    assert_eq!(exact.push(&commit(1)).await?, 202);
    wait_events(
        &scenario,
        "hook",
        &["Normal Succeeded", "Warning TokenSuspect"],
    )
    .await?;
    scenario.finish().await
}

#[tokio::test]
async fn with_a_previous_token_a_rotation_loses_no_delivery_on_any_replica() -> Result<()> {
    let scenario = scenario().await?;
    scenario
        .put_secret("shop-hook", &[("token", TOKEN)])
        .await?;
    let mut shop = receiver("shop", "github");
    shop["spec"]["secretRef"]["name"] = "shop-hook".into();
    scenario.apply(shop).await?;
    let launch = || scenario.launch().with_webhook().arg("--leader-elect");
    let (leader, standby) = (launch().start().await?, launch().start().await?);
    Hook::ready(&scenario, &standby, "shop").await?;
    let old = Hook::ready(&scenario, &leader, "shop").await?;
    assert_eq!(old.push(&commit(1)).await?, 202);

    let rotation = e2e::manual::run(
        "gitreceiver.md#Rotate a token",
        &scenario,
        scenario.scratch().path(),
        &[("NEW", ROTATED)],
    );
    let hooks =
        |token| [&leader, &standby].map(|replica| Hook::derived(&scenario, replica, "shop", token));
    let deliveries = async {
        for hook in hooks(TOKEN).iter().cycle().take(60) {
            assert_eq!(hook.push(&commit(2)).await?, 202);
        }
        anyhow::Ok(())
    };
    tokio::try_join!(rotation, deliveries)?;
    for (old, new) in hooks(TOKEN).into_iter().zip(hooks(ROTATED)) {
        new.push_until(&commit(3), 202).await?;
        for hook in [old.at(&new.path), new.at(&old.path), old] {
            assert_eq!(hook.push(&commit(3)).await?, 202);
        }
    }

    scenario
        .patch(
            SECRET,
            "shop-hook",
            json!({"data": {"previous-token": null}}),
        )
        .await?;
    for (old, new) in hooks(TOKEN).into_iter().zip(hooks(ROTATED)) {
        for hook in [old.at(&new.path), new.at(&old.path), old] {
            assert_eq!(hook.push(&commit(4)).await?, 404);
        }
        assert_eq!(new.push(&commit(4)).await?, 202);
    }
    scenario.finish().await
}
