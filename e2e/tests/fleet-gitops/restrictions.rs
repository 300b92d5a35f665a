//! GitRepoRestrictions and Policies.

use anyhow::Result;
use e2e::kinds::GIT_REPO;
use e2e::{Kind, Object};
use serde_json::{Value, json};

use crate::fixture::{API_VERSION, Fleet};

const POLICY: Kind = Kind::new(API_VERSION, "Policy");
pub const RESTRICTION: Kind = Kind::new(API_VERSION, "GitRepoRestriction");

pub fn rule(kind: Kind, mut fields: Value) -> Value {
    fields["apiVersion"] = json!(kind.api_version);
    fields["kind"] = json!(kind.kind);
    fields["metadata"] = json!({"name": "rule"});
    fields
}

#[tokio::test]
async fn a_refused_gitrepo_is_not_polled_until_the_rules_change() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet
        .apply(rule(
            RESTRICTION,
            json!({"allowedRepoPatterns": ["/elsewhere/"]}),
        ))
        .await?;
    fleet.start().await?;
    fleet.add("app", json!({})).await?;

    let refused = fleet
        .wait_message(
            "app",
            "Accepted",
            "False",
            "not in allowed set [/elsewhere/]",
        )
        .await?;
    assert_eq!(refused.condition("Ready")["status"], "False");
    assert_eq!(
        fleet.wait_event(GIT_REPO, "app", "PolicyViolation").await?["action"],
        "ApplyGitRepoRestrictions"
    );
    assert_eq!(fleet.git.lookups(), 0);

    fleet
        .apply(rule(
            POLICY,
            json!({"gitRepo": {"allowedRepoPatterns": [".*/app\\.git"]}}),
        ))
        .await?;
    fleet.deploy("app", &fleet.first).await?;

    fleet.delete(POLICY, "rule").await?;
    fleet
        .wait_condition(GIT_REPO, "app", "Accepted", "False")
        .await?;
    fleet.push().await?;
    fleet.stays_at_jobs(1).await?;
    fleet.finish().await
}

#[tokio::test]
async fn defaults_are_written_to_the_spec_and_reach_the_only_job() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet
        .put_basic_auth("team-git", "ci", "team-password")
        .await?;
    fleet
        .apply(rule(
            RESTRICTION,
            json!({"defaultServiceAccount": "deployer"}),
        ))
        .await?;
    let git_repo =
        json!({"defaultServiceAccount": "ignored", "defaultClientSecretName": "team-git"});
    fleet
        .apply(rule(
            POLICY,
            json!({"requireServiceAccount": true, "gitRepo": git_repo}),
        ))
        .await?;
    fleet.start().await?;
    fleet.add("app", json!({})).await?;

    let job = fleet.deploy("app", &fleet.first).await?;
    assert!(crate::fixture::arguments(&job, "containers").contains("--service-account deployer"));
    let repo = fleet.get(GIT_REPO, "app").await?;
    assert_eq!(repo["spec"]["serviceAccount"], "deployer");
    assert_eq!(repo["spec"]["clientSecretName"], "team-git");
    assert_eq!(fleet.jobs_created()?, 1);
    fleet.finish().await
}
