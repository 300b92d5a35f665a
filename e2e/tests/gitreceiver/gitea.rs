//! From `git push` to a woken object and its trace, with a real Git host and a real Jaeger.

use anyhow::{Context, Result, ensure};
use e2e::gitea::Gitea;
use e2e::kinds::GIT_REPO;
use e2e::{Jaeger, Protocol, eventually};
use serde_json::{Value, json};

use crate::fixture::{
    GIT_REPOSITORY, TOKEN, add_fleet, add_flux, add_receiver, requested_at, scenario,
    webhook_commit,
};
use crate::hook::Hook;

const SERVICE: &str = "gitreceiver-operator";

#[tokio::test]
async fn a_push_to_gitea_wakes_its_targets_and_is_traced() -> Result<()> {
    let (gitea, jaeger, scenario) = tokio::try_join!(Gitea::start(), Jaeger::start(), scenario())?;
    let (json, form) = (gitea.create("json").await?, gitea.create("form").await?);
    add_receiver(&scenario, "hook", "gitea").await?;
    add_fleet(
        &scenario,
        "main",
        json!({"repo": json.url(), "branch": "main"}),
    )
    .await?;
    add_fleet(
        &scenario,
        "tag",
        json!({"repo": json.url(), "revision": "v1"}),
    )
    .await?;
    add_flux(&scenario, "topic", &form.url(), json!({"branch": "topic"})).await?;
    let launch = scenario
        .launch()
        .with_webhook()
        .traced(&jaeger, Protocol::Grpc);
    let operator = launch.start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;

    for (repository, content_type) in [(&json, "json"), (&form, "form")] {
        repository
            .add_hook(&hook.url(), TOKEN, content_type)
            .await?;
        repository
            .git(&[
                "commit",
                "--allow-empty",
                "--message",
                &format!("Send {content_type} & more, 100% + é"),
            ])
            .await?;
        repository.git(&["push", "origin", "main"]).await?;
    }
    let commit = json.git(&["rev-parse", "HEAD"]).await?;
    let has_commit = |repo: &Value| repo["status"]["webhookCommit"] == commit;
    scenario.wait_for(GIT_REPO, "main", has_commit).await?;
    assert_eq!(webhook_commit(&scenario, "tag").await?, "");

    json.git(&["tag", "--annotate", "--message=Release", "v1"])
        .await?;
    json.git(&["push", "origin", "v1"]).await?;
    scenario.wait_for(GIT_REPO, "tag", has_commit).await?;

    let mut last_wake = String::new();
    for create_then_delete in ["main:topic", ":topic"] {
        form.git(&["push", "origin", create_then_delete]).await?;
        let is_woken = |repository: &Value| requested_at(repository) != last_wake;
        let repository = scenario.wait_for(GIT_REPOSITORY, "topic", is_woken).await?;
        last_wake = requested_at(&repository).to_owned();
    }

    // The branch and the tag each bring the commit, and the tag's delivery is the later one.
    let (trace, root) = eventually("both deliveries", async || {
        let traces = jaeger
            .traces_tagged(SERVICE, &[("vcs.ref.head.revision", &commit)])
            .await?;
        let all = traces
            .iter()
            .flat_map(|trace| trace.spans.iter().map(move |span| (trace, span)));
        let mut deliveries: Vec<_> = all.filter(|(_, span)| span.name == "delivery").collect();
        deliveries.sort_by_key(|(_, span)| span.time.start);
        let (trace, span) = *deliveries.get(1).context("there are fewer")?;
        ensure!(format!("{:0>32}", deliveries[0].0.id) == commit[..32]);
        Ok((trace.clone(), span.clone()))
    })
    .await?;
    let outline = format!("{trace:#?}");
    assert_eq!((&*root.name, root.tag("outcome")), ("delivery", "notified"));
    let steps: Vec<_> = trace
        .descendants(&root)
        .iter()
        .map(|span| &span.name)
        .collect();
    // An earlier delivery cached the token, so it is read again only after this one is verified.
    let expected = [
        "receive",
        "verify",
        "read",
        "GET secrets",
        "wake GitRepo",
        "PATCH gitrepos/status",
    ];
    assert_eq!(steps, expected, "{outline}");
    assert!(
        !outline.contains("git-push") && !outline.contains(TOKEN),
        "{outline}"
    );
    scenario.finish().await
}
