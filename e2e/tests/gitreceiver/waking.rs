//! Which objects a push wakes, and what is written to them.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::kinds::{GIT_RECEIVER, GIT_REPO};
use e2e::proxy::{Fault, Proxy};
use e2e::{Crds, Mark, Object, Operator, Scenario, eventually, random_hex};
use futures::future::try_join_all;
use jiff::Timestamp;
use serde_json::json;

use crate::fixture::{
    DELIVERIES, GIT_REPOSITORY, SHOP, add_fleet, add_flux, add_receiver, add_shop, commit, counted,
    flux_crd, requested_at, restore, revoke, scenario, webhook_commit, woken,
};
use crate::hook::{Hook, push_body};

/// Waits until the audit log has at least this many patches of GitRepos, and counts them.
async fn fleet_patches(scenario: &Scenario, at_least: usize) -> Result<usize> {
    eventually("the patches to be in the audit log", async || {
        let writes = scenario.writes_since(Mark::START)?;
        let count = writes
            .iter()
            .filter(|write| write.resource == "gitrepos")
            .count();
        ensure!(count >= at_least, "{writes:?}");
        Ok(count)
    })
    .await
}

#[tokio::test]
async fn a_signed_github_push_wakes_a_gitrepo_with_an_ssh_url_once() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    let spec = json!({"repo": "git@github.com:acme/shop.git", "branch": "main", "paths": ["apps"]});
    add_fleet(&scenario, "shop", spec).await?;
    let before = scenario
        .patch_status(GIT_REPO, "shop", json!({"commit": commit(0)}))
        .await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    let body = json!({"ref": "refs/heads/main", "after": commit(1), "repository": {
        "clone_url": "https://github.com/acme/shop.git",
        "html_url": "https://github.com/acme/shop",
    }});
    assert_eq!(hook.github("push", &body.to_string()).await?.status, 202);

    let after = scenario.get(GIT_REPO, "shop").await?;
    assert_eq!(after["status"]["webhookCommit"], commit(1));
    assert_eq!(
        (&after["spec"], &after["status"]["commit"]),
        (&before["spec"], &before["status"]["commit"])
    );
    assert_eq!(fleet_patches(&scenario, 1).await?, 1);
    scenario.finish().await
}

#[tokio::test]
async fn only_the_followers_of_the_pushed_ref_are_woken() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    for (name, selector) in [
        ("flux-branch", json!({"branch": "main"})),
        ("flux-default", json!({})),
        ("flux-name", json!({"name": "refs/heads/main"})),
        ("flux-other-tag", json!({"tag": "v2.0.0"})),
        (
            "flux-pinned",
            json!({"branch": "main", "commit": commit(9)}),
        ),
        ("flux-semver", json!({"semver": "1.x"})),
        ("flux-tag", json!({"tag": "v1.0.0"})),
    ] {
        add_flux(&scenario, name, SHOP, selector).await?;
    }
    for (name, spec) in [
        ("fleet-branch", json!({"repo": SHOP, "branch": "main"})),
        ("fleet-default", json!({"repo": SHOP})),
        (
            "fleet-other-branch",
            json!({"repo": SHOP, "branch": "next"}),
        ),
        (
            "fleet-other-repo",
            json!({"repo": "https://git.example/acme/shop-2", "branch": "main"}),
        ),
        ("fleet-pinned", json!({"repo": SHOP, "revision": commit(9)})),
        ("fleet-tag", json!({"repo": SHOP, "revision": "v1.0.0"})),
    ] {
        add_fleet(&scenario, name, spec).await?;
    }
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    assert_eq!(hook.push(&commit(1)).await?, 202);
    assert_eq!(
        woken(&scenario).await?,
        ["flux-branch", "flux-name", "fleet-branch"]
    );

    let tag = push_body("refs/tags/v1.0.0", &commit(2));
    assert_eq!(hook.github("push", &tag).await?.status, 202);
    let all = [
        "flux-branch",
        "flux-name",
        "flux-semver",
        "flux-tag",
        "fleet-branch",
        "fleet-tag",
    ];
    assert_eq!(woken(&scenario).await?, all);
    assert_eq!(webhook_commit(&scenario, "fleet-branch").await?, commit(1));
    assert_eq!(webhook_commit(&scenario, "fleet-tag").await?, commit(2));
    scenario.finish().await
}

#[tokio::test]
async fn a_gitrepo_with_no_branch_follows_only_master() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_fleet(&scenario, "shop", json!({"repo": SHOP})).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    for (reference, pushed, handed) in [
        ("refs/heads/feature", commit(1), String::new()),
        ("refs/heads/master", commit(2), commit(2)),
        ("refs/heads/main", commit(3), commit(2)),
        ("refs/tags/master", commit(4), commit(2)),
    ] {
        let push = push_body(reference, &pushed);
        assert_eq!(hook.github("push", &push).await?.status, 202);
        assert_eq!(
            webhook_commit(&scenario, "shop").await?,
            handed,
            "{reference}"
        );
    }
    assert_eq!(counted(&operator, DELIVERIES, "unknown_branch").await?, "2");
    scenario.finish().await
}

#[tokio::test]
async fn an_older_push_that_arrives_later_wakes_again() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_flux(&scenario, "shop", SHOP, json!({"branch": "main"})).await?;
    add_shop(&scenario).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    for commit in [commit(2), commit(1)] {
        scenario
            .patch_status(GIT_REPO, "shop", json!({"lastWebhookTime": null}))
            .await?;
        let sent = Timestamp::now();
        assert_eq!(hook.push(&commit).await?, 202);

        let flux = scenario.get(GIT_REPOSITORY, "shop").await?;
        assert!(requested_at(&flux).parse::<Timestamp>()? > sent);
        assert_eq!(flux["metadata"]["annotations"]["example.com/owner"], "shop");
        let fleet = scenario.get(GIT_REPO, "shop").await?;
        assert_eq!(fleet["status"]["webhookCommit"], commit);
        let stamped: Timestamp = fleet.text("/status/lastWebhookTime").parse()?;
        assert!(stamped.as_second() >= sent.as_second());
    }
    scenario.finish().await
}

#[tokio::test]
async fn a_push_without_a_commit_wakes_flux_and_hands_fleet_nothing() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_flux(&scenario, "flux", SHOP, json!({"branch": "main"})).await?;
    add_shop(&scenario).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    for after in ["0".repeat(40).as_str(), "", "main"] {
        assert_eq!(hook.push(after).await?, 202);
    }
    assert_eq!(woken(&scenario).await?, ["flux"]);
    scenario.finish().await
}

#[tokio::test]
async fn other_namespaces_are_woken_only_with_the_cluster_scope() -> Result<()> {
    let scenario = scenario().await?;
    let neighbour = scenario.extra_namespace("neighbour").await?;
    // With the cluster scope, a shared URL would wake the targets of other tests.
    let url = format!("https://git.example/acme/{}", random_hex(8)?);
    let body = push_body("refs/heads/main", &commit(1)).replace(SHOP, &url);
    add_receiver(&scenario, "hook", "github").await?;
    add_receiver(&neighbour, "not-ours", "github").await?;
    add_fleet(&neighbour, "shop", json!({"repo": url, "branch": "main"})).await?;

    for (scope, expected) in [("namespace", String::new()), ("cluster", commit(1))] {
        let launch = scenario.launch().with_webhook();
        let operator = launch.arg(format!("--wake-scope={scope}")).start().await?;
        let hook = Hook::ready(&scenario, &operator, "hook").await?;
        assert_eq!(hook.github("push", &body).await?.status, 202);
        assert_eq!(webhook_commit(&neighbour, "shop").await?, expected);
        operator.stop().await?;
    }
    assert!(neighbour.get(GIT_RECEIVER, "not-ours").await?["status"].is_null());
    scenario.finish().await
}

#[tokio::test]
async fn a_wake_that_cannot_be_stored_gets_503_and_spares_the_others() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_flux(&scenario, "flux", SHOP, json!({"branch": "main"})).await?;
    add_shop(&scenario).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    let rules = revoke(&scenario, "gitrepos/status").await?;
    hook.push_until(&commit(1), 503).await?;
    let sent = Timestamp::now();
    assert_eq!(hook.push(&commit(2)).await?, 503);
    let flux = scenario.get(GIT_REPOSITORY, "flux").await?;
    assert!(requested_at(&flux).parse::<Timestamp>()? > sent);

    restore(&scenario, rules).await?;
    hook.push_until(&commit(2), 202).await?;
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(2));
    scenario.finish().await
}

#[tokio::test]
async fn a_burst_is_coalesced() -> Result<()> {
    const BURST: usize = 40;
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_shop(&scenario).await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    let pushes = (1..BURST).map(async |number| hook.push_until(&commit(number), 202).await);
    try_join_all(pushes).await?;
    assert_eq!(hook.push(&commit(BURST)).await?, 202);

    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(BURST));
    assert_eq!(
        counted(&operator, DELIVERIES, "notified").await?,
        BURST.to_string()
    );
    let patches = fleet_patches(&scenario, 2).await?;
    assert!(patches <= BURST / 2, "{patches} patches");
    scenario.finish().await
}

#[tokio::test]
async fn the_last_push_to_arrive_behind_a_slow_write_is_the_one_stored() -> Result<()> {
    let scenario = scenario().await?;
    add_receiver(&scenario, "hook", "github").await?;
    add_shop(&scenario).await?;
    let proxy = Proxy::start(scenario.identity()).await?;
    let launch = scenario.launch().with_webhook();
    let operator = launch.kubeconfig(proxy.kubeconfig()).start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    let mut uploads = Vec::new();
    for number in 0..5 {
        let body = push_body("refs/heads/main", &commit(number));
        uploads.push((hook.stall(&body).await?, body));
    }
    let slow = Fault::Delay(Duration::from_secs(1));
    proxy.inject_first(1, slow, |request| {
        request.is_for("gitrepos") && request.is_work()
    });
    // The uploads end in another order than they began, all but the first behind the slow write.
    for number in [0, 2, 4, 3, 1] {
        let (upload, body) = &mut uploads[number];
        upload.send(body).await?;
        proxy.wait_faults(1).await?;
    }
    for (upload, _) in &mut uploads {
        assert_eq!(upload.status().await?, 202);
    }
    assert_eq!(webhook_commit(&scenario, "shop").await?, commit(4));
    scenario.finish().await
}

#[tokio::test]
async fn kinds_are_picked_up_when_their_crds_arrive() -> Result<()> {
    let scenario = Scenario::dedicated(
        Operator::GitReceiver,
        &Crds::shipped(Operator::GitReceiver)?,
    )
    .await?;
    let neighbour = scenario.extra_namespace("neighbour").await?;
    add_receiver(&scenario, "hook", "github").await?;
    let operator = scenario
        .launch()
        .unconfined()
        .with_webhook()
        .start()
        .await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;
    assert_eq!(hook.push(&commit(1)).await?, 202);
    assert_eq!(
        counted(&operator, DELIVERIES, "unknown_repository").await?,
        "1"
    );

    flux_crd()?
        .with_shipped(Operator::FleetGitops)?
        .install(&scenario)
        .await?;
    for api in [&neighbour, &scenario] {
        add_flux(api, "flux", SHOP, json!({"branch": "main"})).await?;
        add_shop(api).await?;
    }
    eventually("both kinds to be woken", async || {
        hook.push(&commit(2)).await?;
        ensure!(woken(&scenario).await? == ["flux", "shop"]);
        Ok(())
    })
    .await?;
    // This operator sees every namespace, and still wakes only its receiver's.
    assert_eq!(woken(&neighbour).await?, [""; 0]);
    scenario.finish().await
}
