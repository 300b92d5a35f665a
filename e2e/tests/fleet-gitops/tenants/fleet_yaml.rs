//! Restrictions and Policies bind what a repository says, as they bind the GitRepo.

use anyhow::Result;
use e2e::kinds::{BUNDLE, GIT_REPO};
use e2e::{Kind, Object};
use serde_json::{Value, json};

use super::refusals::{Deployed, restrict, wait_stalled};
use crate::fixture::{API_VERSION, Fleet};
use crate::restrictions::{RESTRICTION, rule};

const POLICY: Kind = Kind::new(API_VERSION, "Policy");

fn customized(field: &str, value: &str) -> Value {
    json!({"targetCustomizations": [{"name": "all", "clusterSelector": {}, field: value}]})
}

/// Under `rules`, fleet.yaml may hold `settings` for the value `limited`, and for no other.
async fn binds(rules: Value, spec: Value, settings: impl Fn(&str) -> Value) -> Result<()> {
    let fleet = Fleet::new().await?;
    let push = async |value| {
        let files = [
            ("web/fleet.yaml", &*settings(value).to_string()),
            ("web/app.yaml", "a: 1"),
            // A refusal holds back the whole commit.
            ("db/app.yaml", &format!("a: {value}")),
        ];
        fleet.repository.commit(&files).await
    };
    fleet.apply(rules).await?;
    fleet.native().start().await?;
    let allowed = push("limited").await?;
    let mut whole = json!({"paths": ["web", "db"]});
    json_patch::merge(&mut whole, &spec);
    fleet.add("app", whole).await?;
    let deployed = Deployed::at(&fleet, &allowed).await?;
    let stored = fleet.get(BUNDLE, "app-web").await?["spec"].to_string();
    assert!(stored.contains(r#":"limited""#), "{stored}");

    push("privileged").await?;
    deployed.wait_refused(&["privileged", "limited"]).await?;
    deployed.delete().await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_restriction_binds_the_account_of_a_target_customization() -> Result<()> {
    binds(
        rule(RESTRICTION, json!({"allowedServiceAccounts": ["limited"]})),
        json!({"serviceAccount": "limited"}),
        |account| customized("serviceAccount", account),
    )
    .await
}

#[tokio::test]
async fn a_policy_binds_the_account_of_a_target_customization() -> Result<()> {
    binds(
        rule(POLICY, json!({"allowedServiceAccounts": ["limited"]})),
        json!({"serviceAccount": "limited"}),
        |account| customized("serviceAccount", account),
    )
    .await
}

#[tokio::test]
async fn a_restriction_binds_the_account_that_the_gitrepo_leaves_to_the_repository() -> Result<()> {
    binds(
        rule(RESTRICTION, json!({"allowedServiceAccounts": ["limited"]})),
        json!({}),
        |account| json!({"serviceAccount": account}),
    )
    .await
}

#[tokio::test]
async fn a_restriction_binds_the_account_of_a_target() -> Result<()> {
    binds(
        rule(RESTRICTION, json!({"allowedServiceAccounts": ["limited"]})),
        json!({"serviceAccount": "limited"}),
        |account| json!({"targets": [{"clusterSelector": {}, "serviceAccount": account}]}),
    )
    .await
}

/// The GitRepo must then name its namespace, and that replaces all that the repository asks for.
#[tokio::test]
async fn no_setting_leads_out_of_the_allowed_namespaces() -> Result<()> {
    let fleet = Fleet::new().await?;
    restrict(&fleet, json!({"allowedTargetNamespaces": ["limited"]})).await?;
    let mut settings = customized("namespace", "privileged");
    settings["namespace"] = "privileged".into();
    let files = [("fleet.yaml", &*settings.to_string())];
    let commit = fleet.repository.commit(&files).await?;
    fleet.native().start().await?;
    let spec = json!({"targetNamespace": "limited"});
    fleet.add("app", spec).await?;
    let deployed = Deployed::at(&fleet, &commit).await?;
    let spec = fleet.get(BUNDLE, "app").await?["spec"].take();
    assert_eq!(spec["targets"][0]["name"], "all");
    for options in spec.items("/targets").iter().chain([&spec]) {
        assert_eq!(options["namespace"], "limited", "{spec:#}");
    }

    fleet.edit("app", json!({"targetNamespace": null})).await?;
    deployed.wait_refused(&["targetNamespace"]).await?;
    deployed.delete().await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_restriction_binds_what_a_job_would_build() -> Result<()> {
    let fleet = Fleet::new().await?;
    restrict(&fleet, json!({"allowedServiceAccounts": ["limited"]})).await?;
    let push = async |account| {
        let settings = customized("serviceAccount", account).to_string();
        fleet.repository.commit(&[("fleet.yaml", &settings)]).await
    };
    let allowed = push("limited").await?;
    fleet.launch().arg("--bundle-builder=job").start().await?;
    fleet.add("app", json!({})).await?;
    fleet.deploy("app", &allowed).await?;

    push("privileged").await?;
    wait_stalled(&fleet, "app", &["privileged", "limited"]).await?;
    fleet.stays_at_jobs(1).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_key_without_effect_is_built_and_named_in_an_event() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.native().start().await?;
    let files = [
        ("web/fleet.yaml", "lables: {a: b}"),
        ("web/app.yaml", "a: 1"),
    ];
    let commit = fleet.repository.commit(&files).await?;
    fleet.add("app", json!({"paths": ["web"]})).await?;
    Deployed::at(&fleet, &commit).await?;

    let warning = fleet
        .wait_event(GIT_REPO, "app", "BundleWarning")
        .await?
        .to_string();
    assert!(warning.contains("lables"), "{warning}");
    assert!(warning.contains("the nearest is labels"), "{warning}");
    fleet.finish().await
}

#[tokio::test]
async fn a_gitrepos_field_without_effect_is_named_in_an_event() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.native().start().await?;
    fleet
        .add("app", json!({"branch": "main", "revision": fleet.first}))
        .await?;
    let event = fleet.wait_event(GIT_REPO, "app", "FieldsIgnored").await?;
    assert!(
        event.text("/note").contains("branch, because revision"),
        "{event}"
    );
    fleet.wait_built("app", &fleet.first).await?;
    fleet.finish().await
}
