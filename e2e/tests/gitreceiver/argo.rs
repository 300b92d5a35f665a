//! Argo CD's objects. They are valid under its own CRDs too, which `--crds` puts in place.

use anyhow::Result;
use e2e::crds::stand_in;
use e2e::{Crds, Kind, Object, manual};
use serde_json::{Value, json};

use crate::fixture::{SHOP, add_receiver, commit, scenario};
use crate::hook::Hook;

const APPLICATION: Kind = Kind::new("argoproj.io/v1alpha1", "Application");
const APPLICATION_SET: Kind = Kind::new("argoproj.io/v1alpha1", "ApplicationSet");
const OTHER: &str = "https://git.example/acme/other.git";

fn source(url: &str, revision: &str) -> Value {
    json!({"repoURL": url, "targetRevision": revision, "path": "."})
}

fn objects() -> Vec<(Kind, &'static str, Value)> {
    let one = |name, revision| (APPLICATION, name, json!({"source": source(SHOP, revision)}));
    let git =
        |revision| json!({"git": {"repoURL": "git@git.example:acme/shop", "revision": revision}});
    let nested = json!({"matrix": {"generators": [{"clusters": {}}, {"merge": {"mergeKeys": ["a"], "generators": [git("topic")]}}]}});
    let hydrator = json!({"drySource": source(SHOP, "main"), "syncSource": {"targetBranch": "topic", "path": "a"}});
    vec![
        one("head", "HEAD"),
        one("full", "refs/heads/topic"),
        one("tag", "1.2.3"),
        one("older", "v1.0.0"),
        one("range", "1.2.x"),
        one("bounds", ">=1.0.0 <2.0.0"),
        one("pinned", "1234567890123456789012345678901234567890"),
        (
            APPLICATION,
            "several",
            json!({"sources": [source(OTHER, "main"), source(SHOP, "topic")]}),
        ),
        (APPLICATION, "hydrated", json!({"sourceHydrator": hydrator})),
        (APPLICATION_SET, "set", json!({"generators": [git("HEAD")]})),
        (APPLICATION_SET, "nested", json!({"generators": [nested]})),
    ]
}

#[tokio::test]
async fn a_push_refreshes_what_follows_it_and_the_answer_says_what() -> Result<()> {
    let scenario = scenario().await?;
    Crds::none()
        .with(stand_in(APPLICATION))
        .with(stand_in(APPLICATION_SET))
        .install(&scenario)
        .await?;
    manual::run(
        "gitreceiver.md#Argo CD",
        &scenario,
        scenario.scratch().path(),
        &[],
    )
    .await?;
    let common = json!({"project": "default", "destination": {}});
    for (kind, name, mut spec) in objects() {
        let template = json!({"template": {"metadata": {}, "spec": common}});
        json_patch::merge(
            &mut spec,
            if kind == APPLICATION {
                &common
            } else {
                &template
            },
        );
        scenario.apply(json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}, "spec": spec})).await?;
    }
    add_receiver(&scenario, "hook", "github").await?;
    let operator = scenario.launch().with_webhook().start().await?;
    let hook = Hook::ready(&scenario, &operator, "hook").await?;
    let annotation = async |kind, name, key: &str| {
        let object = scenario.get(kind, name).await?;
        anyhow::Ok(
            object
                .text(&format!("/metadata/annotations/argocd.argoproj.io~1{key}"))
                .to_owned(),
        )
    };

    for (reference, expected, hydrate) in [
        (
            "refs/heads/topic",
            "woke 4: Application full, Application hydrated, Application several, ApplicationSet nested",
            "",
        ),
        (
            "refs/tags/v1.2.3",
            "woke 3: Application bounds, Application range, Application tag",
            "",
        ),
        (
            "refs/heads/main",
            "woke 4: Application head, Application hydrated, Application shop, ApplicationSet set",
            "normal",
        ),
    ] {
        let push = json!({"ref": reference, "after": commit(1), "repository": {"clone_url": SHOP, "default_branch": "main"}});
        assert_eq!(
            hook.github("push", &push.to_string()).await?.text().trim(),
            expected
        );
        assert_eq!(
            annotation(APPLICATION, "hydrated", "hydrate").await?,
            hydrate
        );
    }
    assert_eq!(
        annotation(APPLICATION, "several", "refresh").await?,
        "normal"
    );
    assert_eq!(annotation(APPLICATION, "older", "refresh").await?, "");
    assert_eq!(
        annotation(APPLICATION_SET, "nested", "application-set-refresh").await?,
        "true"
    );
    scenario.finish().await
}
